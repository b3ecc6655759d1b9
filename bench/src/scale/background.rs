//! A load that runs on a thread of its own until it is stopped or dropped.

use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kerolox_loadgen::{
    Answer, Kind, Limit, Load, Pace, Report, Sent, Target, Watcher, send_watched,
};

use crate::measure::BODY_BYTES;

pub struct Background<T> {
    answers: Receiver<Answer>,
    /// Gone once its failure has been reported.
    thread: Option<JoinHandle<Result<T>>>,
}

impl<T: Send + 'static> Background<T> {
    pub fn start(
        target: &Target,
        pace: Pace,
        workload: impl FnOnce(&Target, &Load, Watcher) -> Result<T> + Send + 'static,
    ) -> Self {
        // It shares the load's CPU with whatever it is the background to.
        let target = Target { spins: false, ..target.clone() };
        let load = Load { body_bytes: BODY_BYTES, pace, limit: Limit::duration(Duration::MAX) };
        let (watcher, answers) = channel();
        Self { answers, thread: Some(thread::spawn(move || workload(&target, &load, watcher))) }
    }

    /// Those that have come since the last call.
    pub fn take_answers(&mut self) -> Result<Vec<Answer>> {
        if let Some(ended) = self.thread.take_if(|thread| thread.is_finished()) {
            ended.join().expect("a panic aborts")?;
            bail!("the broker dropped the load's connections");
        }
        Ok(self.answers.try_iter().collect())
    }

    /// Stops sending, and waits for the replies that are owed.
    pub fn stop(self) -> Result<T> {
        drop(self.answers);
        self.thread.expect("a failure ends the trial").join().expect("a panic aborts")
    }
}

impl Background<Sent> {
    pub fn sending(target: &Target, per_second: u64, kind: Kind) -> Self {
        Self::start(target, Pace::PerSecond(per_second), move |target, load, watcher| {
            send_watched(target, load, kind, watcher)
        })
    }
}

/// A broker that sheds load is not carrying the rate that a row names.
pub fn check_none_refused(report: &Report) -> Result<()> {
    ensure!(report.refused() == 0, "requests were refused: {:?}", report.refusals);
    Ok(())
}
