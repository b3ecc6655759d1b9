//! The measurements. Each returns its figures in the order of its scenario's rows.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_loadgen::{
    Kind, Limit, Load, Pace, Receipt, Target, deliver, read_back, send, send_as,
};

use crate::java_client::{JavaProducer, JavaRun};
use crate::trial::{Figure, Run, Trial};
use crate::usage;

pub const BODY_BYTES: usize = 1024;
pub const IN_FLIGHT: usize = 1024;
pub const PER_PULL: u32 = 32;
const MEMORY_SAMPLING_INTERVAL: Duration = Duration::from_millis(10);

/// Gets a new JVM through the compilation of its send path, which everything else builds on.
pub fn first_warm_up(trial: &Trial) -> Result<()> {
    let load = trial.load(BODY_BYTES, Pace::InFlight(IN_FLIGHT), trial.effort.first_jvm_warm_up);
    send(&trial.topic("first-warm-up")?, &load).map(drop)
}

pub fn sends(trial: &Trial, body_bytes: usize, in_flight: usize) -> Result<Vec<Figure>> {
    sends_to(trial, &trial.topic("load")?, body_bytes, in_flight)
}

pub fn sends_to(
    trial: &Trial,
    target: &Target,
    body_bytes: usize,
    in_flight: usize,
) -> Result<Vec<Figure>> {
    let load = |duration| trial.load(body_bytes, Pace::InFlight(in_flight), duration);
    let runs = trial.warm_runs(|duration| Ok(send(target, &load(duration))?.report))?;
    Ok(vec![fastest(&runs)?])
}

pub fn backlog(trial: &Trial) -> Result<Vec<Figure>> {
    // The warm-up reads another topic, so that the first pass finds what the sends left behind.
    let (target, receipt) = fill(trial, "warm-up", trial.effort.backlog_messages / 10)?;
    trial.warm_by(|| read_back(&target, PER_PULL, &receipt))?;
    let (target, receipt) = fill(trial, "backlog", trial.effort.backlog_messages)?;
    let runs = trial.runs(|| read_back(&target, PER_PULL, &receipt))?;
    Ok(vec![fastest(&runs)?, runs[0].rate()])
}

pub fn delivery_latency(trial: &Trial, target: &Target, per_second: u64) -> Result<Vec<Figure>> {
    let runs = trial.warm_runs(|duration| {
        let load = trial.load(BODY_BYTES, Pace::PerSecond(per_second), duration);
        let mut delivered = deliver(target, &load, PER_PULL)?;
        // A broker that sheds load is not carrying the rate that the row names.
        delivered.deliveries.refusals.append(&mut delivered.sends.refusals);
        Ok(delivered.deliveries)
    })?;
    let best = lowest(&runs, |run| run.report.latency.p99_us)?;
    let latency = best.report.latency;
    Ok(vec![best.figure(latency.p99_us / 1e3), Figure::plain(latency.p50_us / 1e3)])
}

pub fn java_sends(trial: &Trial) -> Result<Vec<Figure>> {
    let topic = trial.topic("load")?.topic;
    let producer = JavaProducer::start(trial, &topic, BODY_BYTES, IN_FLIGHT)?;
    let runs = (0..trial.effort.runs).map(|_| producer.next_run(|| trial.cpu_seconds()));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let cpu_us = |run: &JavaRun| run.broker_cpu_seconds * 1e6 / run.acknowledged as f64;
    let best = lowest(&runs, cpu_us)?;
    let rate = Figure::plain(best.acknowledged as f64 / best.seconds);
    Ok(vec![Figure::plain(cpu_us(best)), Figure { refused: best.failed, ..rate }])
}

pub fn idle(trial: &Trial) -> Result<Vec<Figure>> {
    let cpu_percent = idle_cpu_percent(trial)?;
    let ready_ms = trial.broker.start_up_time().as_secs_f64() * 1e3;
    let memory_mb = usage::resident_mb(trial.broker.process_id())?;
    Ok([ready_ms, memory_mb, cpu_percent].map(Figure::plain).into())
}

pub fn idle_cpu_percent(trial: &Trial) -> Result<f64> {
    trial.settle()?;
    Ok(trial.cpu_share(trial.effort.run)? * 100.0)
}

/// Fills a backlog, then reads it over and over beside sends at full speed.
pub fn peak_memory(trial: &Trial) -> Result<Vec<Figure>> {
    let (backlog, busy) = (trial.topic("backlog")?, trial.topic("load")?);
    let filling = backlog_load(trial.effort.backlog_messages);
    let sending = trial.load(BODY_BYTES, Pace::InFlight(IN_FLIGHT), trial.effort.run);
    let full_load = || {
        let receipt = send(&backlog, &filling)?.receipt;
        thread::scope(|scope| {
            let sender = scope.spawn(|| send(&busy, &sending));
            while !sender.is_finished() {
                read_back(&backlog, PER_PULL, &receipt)?;
            }
            sender.join().expect("a panic aborts")
        })
    };
    let (sent, peak_mb) = peak_during(trial, full_load)?;
    Ok(vec![Figure { refused: sent.report.refused(), ..Figure::plain(peak_mb) }])
}

/// What `load` returns, and the broker's peak of anonymous megabytes meanwhile.
pub fn peak_during<T: Send>(
    trial: &Trial,
    load: impl FnOnce() -> Result<T> + Send,
) -> Result<(T, f64)> {
    thread::scope(|scope| {
        let load = scope.spawn(load);
        let mut peak_mb = 0.0;
        while !load.is_finished() {
            peak_mb = usage::anonymous_mb(trial.broker.process_id())?.max(peak_mb);
            thread::sleep(MEMORY_SAMPLING_INTERVAL);
        }
        Ok((load.join().expect("a panic aborts")?, peak_mb))
    })
}

/// How much the store grows. Brokers allocate ahead in steps, so it takes many messages to tell.
pub fn disk_space(trial: &Trial, body_bytes: usize) -> Result<Vec<Figure>> {
    let target = trial.topic("load")?;
    let allocated = || trial.settle().and_then(|()| usage::allocated_bytes(&trial.broker.store()));
    let limit = Limit::sends(trial.effort.backlog_messages / 10);
    let before = allocated()?;
    let report = send(&target, &Load { body_bytes, pace: Pace::InFlight(1), limit })?.report;
    ensure!(report.messages > 0, "every send was refused: {:?}", report.refusals);
    let after = allocated()?;
    // Less growth than the bodies alone means that they went into space allocated earlier.
    let growth = after.checked_sub(before).filter(|&growth| growth >= report.body_bytes);
    let per_message = growth.unwrap_or(after) as f64 / report.messages as f64;
    Ok(vec![Figure { refused: report.refused(), ..Figure::plain(per_message) }])
}

pub fn backlog_load(messages: u64) -> Load {
    Load { body_bytes: BODY_BYTES, pace: Pace::InFlight(IN_FLIGHT), limit: Limit::sends(messages) }
}

pub fn fill(trial: &Trial, purpose: &str, messages: u64) -> Result<(Target, Receipt)> {
    fill_with(trial, purpose, messages, Kind::Plain)
}

pub fn fill_with(
    trial: &Trial,
    purpose: &str,
    messages: u64,
    kind: Kind,
) -> Result<(Target, Receipt)> {
    let target = trial.topic(purpose)?;
    let sent = send_as(&target, &backlog_load(messages), kind)?;
    ensure!(sent.report.refused() == 0, "the backlog is short: {:?}", sent.report.refusals);
    // Apache indexes a message some time after it has acknowledged it.
    target.wait_until_holding(messages)?;
    Ok((target, sent.receipt))
}

pub fn fastest(runs: &[Run]) -> Result<Figure> {
    Ok(lowest(runs, |run| -run.report.messages_per_second)?.rate())
}

pub fn lowest<T>(runs: &[T], cost: impl Fn(&T) -> f64) -> Result<&T> {
    runs.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).context("there were no runs")
}
