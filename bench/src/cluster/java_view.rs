//! What a failover is like for `java/SteadySender.java`, which has the client's default settings.

use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use super::failover::master_with_all_in_sync;
use crate::java_client::{JavaProgram, count_in};
use crate::trial::{Figure, Trial};

const PATIENCE: Duration = Duration::from_secs(120);

pub fn of_restarts(trial: &Trial) -> Result<Vec<Figure>> {
    let (trio, topic) = (trial.broker.trio()?, trial.topic("load")?.topic);
    let mut killed = 0;
    let gone = longest_wait(trial, &topic, |master| {
        killed = master;
        trio.signal(master, Signal::KILL)
    })?;
    trio.nodes.restart(killed)?;
    let restarted = |with| {
        longest_wait(trial, &topic, |master| {
            trio.signal(master, with).and_then(|()| trio.nodes.restart(master))
        })
    };
    Ok(vec![gone, restarted(Signal::KILL)?, restarted(Signal::TERM)?])
}

pub fn of_a_handover(trial: &Trial) -> Result<Vec<Figure>> {
    let (trio, topic) = (trial.broker.trio()?, trial.topic("load")?.topic);
    Ok(vec![longest_wait(trial, &topic, |master| trio.signal(master, Signal::USR1))?])
}

fn longest_wait(
    trial: &Trial,
    topic: &str,
    disturb: impl FnOnce(usize) -> Result<()>,
) -> Result<Figure> {
    let master = master_with_all_in_sync(trial)?;
    let sender = JavaProgram::start(trial, "SteadySender", &[topic.to_owned()])?;
    sender.process.wait_for_line("steady", PATIENCE)?;
    disturb(master)?;
    let line = sender.process.wait_for_line("steady again", PATIENCE)?;
    let seconds = count_in(&line, "longestMs=")? as f64 / 1e3;
    Ok(Figure { refused: count_in(&line, "failed=")?, ..Figure::plain(seconds) })
}
