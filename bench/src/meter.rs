//! Throughput per second of broker CPU, for work that goes on after its replies or is too brief to
//! time in one go.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kerolox_loadgen::Report;

use crate::trial::{Figure, Trial};

/// The kernel counts CPU time in hundredths of a second, so a run goes on until it has used this.
const LEAST_CPU_SECONDS: f64 = 0.4;

/// Adds up the measured parts of a run's rounds.
pub struct Meter<'a> {
    trial: &'a Trial<'a>,
    messages: u64,
    refused: u64,
    cpu_seconds: f64,
    seconds: f64,
}

impl<'a> Meter<'a> {
    fn new(trial: &'a Trial) -> Self {
        Self { trial, messages: 0, refused: 0, cpu_seconds: 0.0, seconds: 0.0 }
    }

    /// Charges the run with the time that `work` takes.
    pub fn time<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (cpu_before, started) = (self.trial.cpu_seconds()?, Instant::now());
        let outcome = work()?;
        self.seconds += started.elapsed().as_secs_f64();
        self.cpu_seconds += self.trial.cpu_seconds()? - cpu_before;
        Ok(outcome)
    }

    pub fn count(&mut self, report: &Report) -> Result<()> {
        ensure!(report.messages > 0, "every request was refused: {:?}", report.refusals);
        self.count_messages(report.messages);
        self.refused += report.refused();
        Ok(())
    }

    pub fn count_messages(&mut self, messages: u64) {
        self.messages += messages;
    }

    fn figure(&self) -> Figure {
        let messages = self.messages as f64;
        Figure {
            value: messages / self.cpu_seconds,
            cpu_us_per_message: Some(self.cpu_seconds * 1e6 / messages),
            wall_rate: Some(messages / self.seconds),
            refused: self.refused,
        }
    }
}

/// Repeats `round` to warm the broker up, then for each run, and returns the best run.
pub fn per_cpu_second(
    trial: &Trial,
    mut round: impl FnMut(&mut Meter) -> Result<()>,
) -> Result<Vec<Figure>> {
    let warm_at = Instant::now() + trial.feature_warm_up_time();
    while Instant::now() < warm_at {
        round(&mut Meter::new(trial))?;
    }
    let mut figures = Vec::new();
    for _ in 0..trial.effort.runs {
        trial.settle()?;
        let mut meter = Meter::new(trial);
        while meter.cpu_seconds < LEAST_CPU_SECONDS {
            round(&mut meter)?;
        }
        figures.push(meter.figure());
    }
    let best = figures.into_iter().max_by(|a, b| a.value.total_cmp(&b.value));
    Ok(vec![best.context("there were no runs")?])
}
