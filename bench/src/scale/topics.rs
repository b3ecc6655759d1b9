//! Very many topics: their creation, and a crash.

use std::time::Instant;

use anyhow::Result;
use kerolox_loadgen::{Target, Topics};

use super::statistics::{milliseconds, p99};
use crate::measure::{BODY_BYTES, idle_cpu_percent};
use crate::trial::{Figure, Trial};
use crate::usage;

/// As many as a producer asks for when its send creates the topic.
const QUEUES: u32 = 4;
const COMPARED_CREATIONS: usize = 1000;
const CREATIONS_PER_PROGRESS_LINE: usize = 10_000;

pub fn many_topics(trial: &Trial) -> Result<Vec<Figure>> {
    let pattern = Target::new(trial.broker.address().parse()?, trial.name);
    let mut topics = Topics::like(Target { queues: QUEUES, ..pattern })?;
    let creations_ms = create(trial, &mut topics)?;
    let (first, last) = (
        &creations_ms[..COMPARED_CREATIONS],
        &creations_ms[creations_ms.len() - COMPARED_CREATIONS..],
    );
    topics.send_to_each(BODY_BYTES)?;
    let before_kill_mb = usage::anonymous_mb(trial.broker.process_id())?;

    let ready = trial.broker.kill_and_restart()?;
    // At once, since a broker whose routes have yet to arrive is not ready.
    topics.check_routes(trial.broker.name_server_address().parse()?)?;
    topics.check_messages()?;
    let figures = [
        mean(first),
        p99(first.iter().copied())?,
        mean(last),
        p99(last.iter().copied())?,
        mean(last) / mean(first),
        ready.as_secs_f64(),
        usage::anonymous_mb(trial.broker.process_id())?.max(before_kill_mb),
        idle_cpu_percent(trial)?,
    ];
    Ok(figures.map(Figure::plain).into())
}

/// Returns the milliseconds that each took.
fn create(trial: &Trial, topics: &mut Topics) -> Result<Vec<f64>> {
    let mut creations_ms = Vec::new();
    for count in 1..=trial.effort.topics {
        let started = Instant::now();
        topics.create_another()?;
        creations_ms.push(milliseconds(started.elapsed()));
        trial.interruption.check()?;
        if count.is_multiple_of(CREATIONS_PER_PROGRESS_LINE) {
            let lately_ms = mean(&creations_ms[count - CREATIONS_PER_PROGRESS_LINE..]);
            eprintln!("        {count} topics, lately {lately_ms:.3} ms each");
        }
    }
    Ok(creations_ms)
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}
