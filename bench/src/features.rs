//! The measurements of messaging features. Preparing a round and reading its results back are
//! outside the time that it is charged with.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_loadgen::{
    Filter, Kind, Limit, Load, MIN_BODY_BYTES, Member, Pace, Receipt, Report, Target,
    deliver_delayed, list, look_up, pop, read, read_back, read_filtered, recall_sample, send_as,
    send_back, send_through,
};

use crate::brokers::Product;
use crate::measure::{BODY_BYTES, PER_PULL, backlog_load, fill, fill_with, lowest, peak_during};
use crate::meter::per_cpu_second;
use crate::trial::{Figure, Trial};
use crate::usage;

pub const DELAY: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const TIMERS_PER_SECOND: u64 = 2000;

/// Sends that reach their queues some time after they are acknowledged.
pub fn held_sends(trial: &Trial, kind: Kind) -> Result<Vec<Figure>> {
    let (target, load) = (trial.topic("load")?, backlog_load(trial.effort.round_messages));
    per_cpu_second(trial, |meter| {
        let sent = meter.time(|| send_through(&target, &load, kind))?;
        read_back(&target, PER_PULL, &sent.receipt)?;
        meter.count(&sent.report)
    })
}

pub fn retries(trial: &Trial) -> Result<Vec<Figure>> {
    let (target, _) = fill(trial, "backlog", trial.effort.round_messages)?;
    let stored = list(&target)?;
    per_cpu_second(trial, |meter| {
        let member = Member::join(&target, Filter::Tag)?;
        let report = meter.time(|| send_back(&target, &member, &stored))?;
        let copies = read(&member.retry_topic(&target), PER_PULL)?.messages;
        ensure!(copies == report.messages, "{} retries left {copies} copies", report.messages);
        meter.count(&report)
    })
}

pub fn pops(trial: &Trial) -> Result<Vec<Figure>> {
    let (target, receipt) = fill(trial, "backlog", trial.effort.round_messages)?;
    let mut last = None;
    let figures = per_cpu_second(trial, |meter| {
        let popped = meter.time(|| pop(&target, &receipt))?;
        meter.count(&last.insert(popped).report)
    })?;
    if last.context("there were no runs")?.anything_returns(&target)? {
        // Only Kerolox promises that this does not happen.
        ensure!(trial.product != Product::Kerolox, "an acknowledged message came back");
        eprintln!("An acknowledged message came back from {:?}", trial.product);
    }
    Ok(figures)
}

/// Counts the messages scanned, of which one in `one_in` is returned.
pub fn filtered_reads(trial: &Trial, filter: Filter, one_in: u64) -> Result<Vec<Figure>> {
    let kind = Kind::Filterable { one_in };
    let (target, receipt) = fill_with(trial, "backlog", trial.effort.searched_messages, kind)?;
    let member = Member::join(&target, filter)?;
    per_cpu_second(trial, |meter| {
        let matches = meter.time(|| read_filtered(&target, PER_PULL, &member, &receipt))?;
        meter.count(&Report { messages: receipt.messages(), ..matches })
    })
}

pub fn lookups(trial: &Trial) -> Result<Vec<Figure>> {
    let (target, _) = fill(trial, "backlog", trial.effort.searched_messages)?;
    let stored = list(&target)?;
    per_cpu_second(trial, |meter| {
        let report = meter.time(|| look_up(&target, &stored, trial.effort.round_messages))?;
        meter.count(&report)
    })
}

pub fn timer_lateness(trial: &Trial) -> Result<Vec<Figure>> {
    let target = trial.topic("load")?;
    let load = trial.load(BODY_BYTES, Pace::PerSecond(TIMERS_PER_SECOND), trial.effort.run / 2);
    let run = |_| trial.settle().and_then(|()| deliver_delayed(&target, &load, PER_PULL, DELAY));
    let runs = (0..trial.effort.runs).map(run).collect::<Result<Vec<_>>>()?;
    let best = lowest(&runs, |run| run.deliveries.latency.p99_us)?;
    ensure!(best.deliveries.messages > 0, "every send was refused: {:?}", best.sends.refusals);
    let p99 = Figure::plain(best.deliveries.latency.p99_us / 1e3);
    let early: u64 = runs.iter().map(|run| run.early).sum();
    Ok(vec![Figure { refused: best.sends.refused(), ..p99 }, Figure::plain(early as f64)])
}

pub fn pending_timers(trial: &Trial) -> Result<Vec<Figure>> {
    let target = trial.topic("load")?;
    let limit = Limit::sends(trial.effort.pending_timers);
    let load = Load { body_bytes: MIN_BODY_BYTES, limit, ..backlog_load(0) };
    let (sent, sending_mb) = peak_during(trial, || send_as(&target, &load, Kind::Delayed(DAY)))?;
    ensure!(sent.report.refused() == 0, "timers were refused: {:?}", sent.report.refusals);

    let ready = trial.broker.kill_and_restart()?;
    check_waiting(&target, &sent.receipt)?;
    let recovering_mb = usage::peak_anonymous_mb(trial.broker.process_id())?;
    Ok([sending_mb.max(recovering_mb), ready.as_secs_f64()].map(Figure::plain).into())
}

/// Checks that the timers whose handles were kept are still waiting, by recalling them.
pub fn check_waiting(target: &Target, timers: &Receipt) -> Result<()> {
    ensure!(recall_sample(target, timers)? > 0, "no timer could be checked");
    ensure!(
        target.offsets()?.iter().all(|held| held.end == 0),
        "timers were delivered a day early"
    );
    Ok(())
}
