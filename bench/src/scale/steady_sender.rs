//! How much something slows a steady sender that has a topic to itself.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_loadgen::{Answer, Kind};

use super::background::{Background, check_none_refused};
use super::idle_priority::at_idle_priority;
use super::statistics::{change, median, milliseconds, p99, peak};
use crate::trial::{Figure, Trial};

const SENDS_PER_SECOND: u64 = 10_000;
/// For the sends that a disturbance has held up to be answered.
const LAST_ANSWERS: Duration = Duration::from_millis(100);

/// The sender's p99 in one round.
pub struct Slowdown {
    undisturbed_ms: f64,
    disturbed_ms: f64,
}

/// Runs the sender alone, and then beside `disturb`, which returns when it was really at work.
pub fn beside(
    trial: &Trial,
    disturb: impl FnOnce() -> Result<Range<Instant>> + Send,
) -> Result<Slowdown> {
    let target = trial.topic("steady")?;
    trial.settle()?;
    let (interruption, warm_up, alone) =
        (trial.interruption, trial.warm_up_time(), trial.effort.run);
    let mut sender = Background::sending(&target, SENDS_PER_SECOND, Kind::Plain);
    let (begun, disturbed, answers) = at_idle_priority(|| {
        // What was freed in setting up goes on stalling the machine for some seconds.
        interruption.sleep(warm_up + 2 * alone)?;
        let (begun, disturbed) = (Instant::now(), disturb()?);
        Ok((begun, disturbed.clone(), answers_up_to(disturbed.end, &mut sender)?))
    })?;
    check_none_refused(&sender.stop()?.report)?;

    // As long a window as the other, since a short one is more easily spoiled by one hiccup.
    let length = disturbed.end - disturbed.start;
    let undisturbed_ms = p99(latencies_ms(&answers, begun - length.min(alone)..begun))?;
    let slowest_ms = peak(latencies_ms(&answers, begun..disturbed.end))?;
    let disturbed_ms = p99(latencies_ms(&answers, disturbed))?;
    eprintln!(
        "        {}: p99 {undisturbed_ms:.3} ms, then {disturbed_ms:.3} ms for {length:.1?}; \
         slowest since the start of it {slowest_ms:.1} ms",
        trial.name
    );
    Ok(Slowdown { undisturbed_ms, disturbed_ms })
}

/// Waits for a send that was due well after `end`, so that a stall at the end is not left out.
fn answers_up_to<T: Send + 'static>(
    end: Instant,
    sender: &mut Background<T>,
) -> Result<Vec<Answer>> {
    let mut answers: Vec<Answer> = Vec::new();
    while answers.last().is_none_or(|last| last.due < end + LAST_ANSWERS) {
        std::thread::sleep(LAST_ANSWERS);
        answers.append(&mut sender.take_answers()?);
    }
    Ok(answers)
}

fn latencies_ms(answers: &[Answer], due: Range<Instant>) -> impl Iterator<Item = f64> {
    answers.iter().filter(move |it| due.contains(&it.due)).map(|it| milliseconds(it.latency))
}

/// Compares the medians of the rounds' two figures.
pub fn median_of_rounds(
    trial: &Trial,
    mut round: impl FnMut() -> Result<Slowdown>,
) -> Result<Vec<Figure>> {
    let rounds = (0..trial.effort.runs).map(|_| round()).collect::<Result<Vec<_>>>()?;
    let undisturbed_ms = median(rounds.iter().map(|it| it.undisturbed_ms))?;
    Ok(change(undisturbed_ms, median(rounds.iter().map(|it| it.disturbed_ms))?).into())
}
