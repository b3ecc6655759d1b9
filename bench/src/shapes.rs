//! Sizes, queues, senders and readers other than the usual ones, with both brokers durable.

use std::process::Command;

use anyhow::{Result, ensure};
use kerolox_harness::{repository, run};
use kerolox_loadgen::{Limit, Load, Pace, Target, read_back, send};

use crate::brokers::{Flush, Setup};
use crate::measure::{self, BODY_BYTES, IN_FLIGHT, PER_PULL, fastest, sends};
use crate::scenarios::{Goal, NO_SLOWER, Scenario, against_apache, cost, rate, scenario};
use crate::trial::{Figure, Trial};
use crate::{store_files, usage};

const DURABLE: &[Setup] = &against_apache(1, Flush::Sync, Flush::Sync);
const SMALL: Goal = Goal::TimesBetter(8.0);
const MEDIUM: Goal = Goal::TimesBetter(5.0);
const LARGE: Goal = Goal::TimesBetter(3.0);
const BLOCKING: Goal = Goal::TimesBetter(2.0);
const GROUPS: usize = 100;
/// Up to 1 KiB each, and fewer of larger ones. It is several times what Kerolox keeps in memory.
const COLD_MESSAGES: u64 = 500_000;

macro_rules! shape {
    ($name:literal, $label:literal, $goal:expr, $measure:expr) => {
        scenario(($name, DURABLE), &[rate($label, $goal)], $measure)
    };
}

pub const SCENARIOS: &[Scenario] = &[
    shape!("size-100", "100 B sends, 1,024 in flight", SMALL, |it| sends(it, 100, IN_FLIGHT)),
    shape!("size-1k", "1 KiB sends, 1,024 in flight", SMALL, |it| sends(it, 1 << 10, IN_FLIGHT)),
    shape!("size-8k", "8 KiB sends, 256 in flight", MEDIUM, |it| sends(it, 8 << 10, 256)),
    shape!("size-64k", "64 KiB sends, 64 in flight", MEDIUM, |it| sends(it, 64 << 10, 64)),
    shape!("size-500k", "500 KiB sends, 16 in flight", LARGE, |it| sends(it, 500 << 10, 16)),
    shape!("size-4m", "4 MiB sends, 8 in flight", LARGE, |it| sends(it, 4 << 20, 8)),
    shape!("senders-16", "16 blocking 1 KiB senders", NO_SLOWER, |it| blocking(it, 16)),
    shape!("senders-300", "300 blocking 1 KiB senders", BLOCKING, |it| blocking(it, 300)),
    shape!("senders-3000", "3,000 blocking 1 KiB senders", BLOCKING, |it| blocking(it, 3_000)),
    shape!("groups", "100 groups reading one 1 KiB backlog", NO_SLOWER, shared_backlog),
    scenario(
        ("groups-live", DURABLE),
        &[
            cost("100 groups following 100 sends a second, p99", "ms", NO_SLOWER),
            cost("… p50", "ms", NO_SLOWER),
        ],
        |it| measure::delivery_latency(it, &it.topic_like("load", with_groups)?, 100),
    ),
    shape!("cold-100", "Reading a 100 B backlog from the disk", NO_SLOWER, |it| cold(it, 100)),
    shape!("cold-1k", "Reading a 1 KiB backlog from the disk", NO_SLOWER, |it| cold(it, 1 << 10)),
    shape!("cold-64k", "Reading a 64 KiB backlog from the disk", NO_SLOWER, |it| cold(
        it,
        64 << 10
    )),
    shape!("queues-1", "1 KiB sends to 1 queue", SMALL, |it| spread(it, 1)),
    // Last, since Apache has work to do for each queue from then on.
    shape!("queues-500", "1 KiB sends to 500 queues", SMALL, |it| spread(it, 500)),
    shape!("queues-10000", "1 KiB sends to 10,000 queues", SMALL, |it| spread(it, 10_000)),
];

/// Each has a connection of its own.
fn blocking(trial: &Trial, senders: usize) -> Result<Vec<Figure>> {
    let target = trial.topic_like("load", |usual| Target { connections: senders, ..usual })?;
    measure::sends_to(trial, &target, BODY_BYTES, senders)
}

fn spread(trial: &Trial, queues: u32) -> Result<Vec<Figure>> {
    let target = trial.topic_like("load", |usual| Target { queues, ..usual })?;
    measure::sends_to(trial, &target, BODY_BYTES, IN_FLIGHT)
}

fn with_groups(usual: Target) -> Target {
    Target { groups: GROUPS, connections: 1, ..usual }
}

fn shared_backlog(trial: &Trial) -> Result<Vec<Figure>> {
    let (target, receipt) = measure::fill(trial, "backlog", trial.effort.backlog_messages / 50)?;
    let target = with_groups(target);
    trial.warm_by(|| read_back(&target, PER_PULL, &receipt))?;
    Ok(vec![fastest(&trial.runs(|| read_back(&target, PER_PULL, &receipt))?)?])
}

fn cold(trial: &Trial, body_bytes: usize) -> Result<Vec<Figure>> {
    let backlog = |purpose: &str, share: u64| {
        let messages = COLD_MESSAGES / share / body_bytes.div_ceil(1024) as u64;
        let (target, pace) = (trial.topic(purpose)?, Pace::InFlight(IN_FLIGHT / 4));
        let sent = send(&target, &Load { body_bytes, pace, limit: Limit::sends(messages) })?;
        target.wait_until_holding(sent.report.messages).map(|()| (target, sent.receipt))
    };
    let (target, receipt) = backlog("warm-up", 10)?;
    trial.warm_by(|| read_back(&target, PER_PULL, &receipt))?;
    let (target, receipt) = backlog("backlog", 1)?;
    let disk_bytes = || usage::disk_read_bytes(trial.broker.process_id());
    let runs = trial.runs_after(
        || evict(trial),
        || {
            let (before, report) = (disk_bytes()?, read_back(&target, PER_PULL, &receipt)?);
            // Kerolox keeps its newest blocks in memory of its own.
            ensure!(disk_bytes()? - before >= report.body_bytes / 2, "the backlog was in memory");
            Ok(report)
        },
    )?;
    Ok(vec![fastest(&runs)?])
}

/// Takes the store out of the page cache, with the pages that the broker has mapped.
fn evict(trial: &Trial) -> Result<()> {
    let store = trial.broker.store().canonicalize()?;
    trial.outlast_verification();
    store_files::drop_from_page_cache(&store)?;
    run(Command::new("java")
        .arg("--enable-native-access=ALL-UNNAMED")
        .arg(repository().join("bench/java/PageOut.java"))
        .arg(trial.broker.process_id().to_string())
        .arg(&store))?;
    store_files::drop_from_page_cache(&store)
}
