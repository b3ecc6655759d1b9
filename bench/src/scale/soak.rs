//! A long, steady load with retention running, over which nothing should grow.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_loadgen::{Delivered, Kind, Pace, Sent, Target, deliver_watched, read_back};

use super::background::{Background, check_none_refused};
use super::idle_priority::at_idle_priority;
use super::statistics::{change, milliseconds, p99, peak};
use crate::features::{DAY, check_waiting};
use crate::interruption::Interruption;
use crate::measure::{BODY_BYTES, PER_PULL};
use crate::trial::{Figure, Trial};
use crate::{store_files, usage};

const BUSY_PER_SECOND: u64 = 20_000;
const TRICKLE_PER_SECOND: u64 = 20;
const TIMERS_PER_SECOND: u64 = 5;
/// After so many age limits, the first segments have filled, died and been cleaned.
const SETTLING_AGE_LIMITS: u32 = 3;
/// The time after that has an early, a middle and a late part.
const PARTS: u32 = 3;
/// Short enough to catch the peaks of disk use.
const SAMPLING_INTERVAL: Duration = Duration::from_millis(500);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

pub fn soak(trial: &Trial) -> Result<Vec<Figure>> {
    let (age_limit, length) = (trial.effort.soak_age_limit, trial.effort.soak);
    let settling = age_limit * SETTLING_AGE_LIMITS;
    // A shorter part could miss the peak of disk use.
    let shortest = settling + age_limit * PARTS;
    ensure!(length >= shortest, "a soak takes at least {shortest:?}");
    let part = (length - settling) / PARTS;

    let (busy, trickle) = (trial.topic("busy")?, trial.topic("trickle")?);
    let timers = Target { recall_sampling: 1, ..trial.topic("timers")? };
    busy.limit_age(age_limit)?;
    let store = trial.broker.store();
    let mut soak = Soak {
        busy: Background::start(
            &busy,
            Pace::PerSecond(BUSY_PER_SECOND),
            |target, load, watcher| deliver_watched(target, load, PER_PULL, watcher),
        ),
        trickle: Background::sending(&trickle, TRICKLE_PER_SECOND, Kind::Plain),
        timers: Background::sending(&timers, TIMERS_PER_SECOND, Kind::Delayed(DAY)),
        kept_bytes: 0,
        started: Instant::now(),
        store: &store,
        process_id: trial.broker.process_id(),
        interruption: trial.interruption,
    };
    let (early, late) = at_idle_priority(|| {
        soak.watch_until(settling)?;
        let early = soak.watch_until(settling + part)?;
        // Now, before a broker that reclaims nothing has filled the disk.
        let cleaned_bytes = store_files::cleaned_bytes(&store_files::list(&store)?);
        ensure!(cleaned_bytes > 0, "no segment has been cleaned");
        soak.watch_until(length - part)?;
        Ok((early, soak.watch_until(length)?))
    })?;

    let (delivered, trickled, timed) =
        (soak.busy.stop()?, soak.trickle.stop()?, soak.timers.stop()?);
    let reports = [&delivered.sends, &delivered.deliveries, &trickled.report, &timed.report];
    reports.into_iter().try_for_each(check_none_refused)?;
    // So that what is found has come from the cleaned files.
    trial.broker.kill_and_restart()?;
    read_back(&trickle, PER_PULL, &trickled.receipt)?;
    check_waiting(&timers, &timed.receipt)?;
    eprintln!(
        "        {} messages were consumed, and {} messages and {} timers were kept",
        delivered.deliveries.messages, trickled.report.messages, timed.report.messages
    );
    Ok([
        change(early.peak_memory_mb, late.peak_memory_mb),
        change(early.peak_disk_mb, late.peak_disk_mb),
        change(early.p99_ms, late.p99_ms),
    ]
    .concat())
}

struct Soak<'a> {
    busy: Background<Delivered>,
    trickle: Background<Sent>,
    timers: Background<Sent>,
    /// The bodies of the trickle and the timers so far, by which the store is meant to grow.
    kept_bytes: u64,
    started: Instant,
    store: &'a Path,
    process_id: u32,
    interruption: &'a Interruption,
}

struct Sample {
    memory_mb: f64,
    disk_mb: f64,
    latencies_ms: Vec<f64>,
}

struct Summary {
    peak_memory_mb: f64,
    peak_disk_mb: f64,
    p99_ms: f64,
}

impl Summary {
    fn of(samples: &[Sample]) -> Result<Self> {
        Ok(Self {
            peak_memory_mb: peak(samples.iter().map(|it| it.memory_mb))?,
            peak_disk_mb: peak(samples.iter().map(|it| it.disk_mb))?,
            p99_ms: p99(samples.iter().flat_map(|it| it.latencies_ms.iter().copied()))?,
        })
    }
}

impl Soak<'_> {
    /// Sums up the time from now until the soak is so old.
    fn watch_until(&mut self, age: Duration) -> Result<Summary> {
        let mut samples = Vec::new();
        while self.started.elapsed() < age {
            let (shown, show_at) = (samples.len(), self.started.elapsed() + PROGRESS_INTERVAL);
            samples.push(self.next_sample()?);
            while self.started.elapsed() < show_at.min(age) {
                samples.push(self.next_sample()?);
            }
            let Summary { peak_memory_mb, peak_disk_mb, p99_ms } = Summary::of(&samples[shown..])?;
            eprintln!(
                "{:>4} s  memory {peak_memory_mb:.1} MB, disk {peak_disk_mb:.0} MB, p99 {p99_ms:.3} ms",
                self.started.elapsed().as_secs()
            );
        }
        Summary::of(&samples)
    }

    /// Waits out a stall, so that a sample always has latencies.
    fn next_sample(&mut self) -> Result<Sample> {
        let mut answers = Vec::new();
        while answers.is_empty() {
            self.interruption.sleep(SAMPLING_INTERVAL)?;
            answers = self.busy.take_answers()?;
        }
        let kept = self.trickle.take_answers()?.len() + self.timers.take_answers()?.len();
        self.kept_bytes += (kept * BODY_BYTES) as u64;
        Ok(Sample {
            memory_mb: usage::anonymous_mb(self.process_id)?,
            disk_mb: (usage::allocated_bytes(self.store)? as f64 - self.kept_bytes as f64) / 1e6,
            latencies_ms: answers.iter().map(|answer| milliseconds(answer.latency)).collect(),
        })
    }
}
