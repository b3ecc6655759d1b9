//! How long a broker is without a master.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_harness::{Cut, RawClient, Trio, eventually};
use kerolox_loadgen::{Kind, Pace, Target, send};
use rustix::process::Signal;

use crate::brokers::Product;
use crate::measure::{BODY_BYTES, IN_FLIGHT};
use crate::scale::background::{Background, check_none_refused};
use crate::scale::statistics::peak;
use crate::trial::{Figure, Trial};

/// What three JVMs on two CPUs can carry.
const SENDS_PER_SECOND: u64 = 2_000;
const LOAD_BEFORE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(2);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Partition,
}

pub fn after_each_fault(trial: &Trial) -> Result<Vec<Figure>> {
    slowest_of_each(trial, false)
}

pub fn of_the_vote_leader(trial: &Trial) -> Result<Vec<Figure>> {
    slowest_of_each(trial, true)
}

fn slowest_of_each(trial: &Trial, leads_voters: bool) -> Result<Vec<Figure>> {
    let topic = trial.topic("load")?.topic;
    let slowest = |fault| {
        let round = |_| fail_over(trial, (fault, choose_master(trial, leads_voters)?), &topic);
        let seconds = (0..trial.effort.runs).map(round).collect::<Result<Vec<_>>>()?;
        eprintln!("        {}: {fault:?}: {seconds:.3?} s", trial.name);
        peak(seconds).map(Figure::plain)
    };
    [Fault::Kill, Fault::Freeze, Fault::Partition].into_iter().map(slowest).collect()
}

/// Now and then one of Apache's replicas stays out of the set, until it is restarted.
pub fn master_with_all_in_sync(trial: &Trial) -> Result<usize> {
    let trio = trial.broker.trio()?;
    for _ in 0..if trial.product == Product::Apache { 3 } else { 0 } {
        if let Ok(master) = trio.wait_until_all_are_in_sync() {
            return Ok(master);
        }
        eprintln!("        {}: restarting Apache's brokers, which are not in sync", trial.name);
        (0..3).try_for_each(|node| {
            trio.signal(node, Signal::TERM).and_then(|()| trio.nodes.restart(node))
        })?;
    }
    trio.wait_until_all_are_in_sync()
}

/// Restarts whoever leads the voters, until that is the master or is not, as asked.
fn choose_master(trial: &Trial, leads_voters: bool) -> Result<usize> {
    let trio = trial.broker.trio()?;
    loop {
        let master = master_with_all_in_sync(trial)?;
        let leader = trio.nodes.vote_leader();
        let Some(leader) = leader.filter(|&leader| (leader == master) != leads_voters) else {
            return Ok(master);
        };
        trio.signal(leader, Signal::KILL)?;
        // For the others to choose another.
        sleep(Duration::from_secs(1));
        trio.nodes.restart(leader)?;
    }
}

/// Returns the seconds that it took.
fn fail_over(trial: &Trial, (fault, old): (Fault, usize), topic: &str) -> Result<f64> {
    let trio = trial.broker.trio()?;
    let target = Target::new(trio.nodes.address(old).parse()?, topic);
    let mut load = Background::sending(&target, SENDS_PER_SECOND, Kind::Plain);
    eventually("the master takes sends", || Ok(!load.take_answers()?.is_empty()))?;
    trial.interruption.sleep(LOAD_BEFORE)?;

    if let Fault::Partition = fault {
        trio.network.cut(old, Cut::Everybody)?;
    }
    let started = Instant::now();
    match fault {
        Fault::Kill => trio.signal(old, Signal::KILL)?,
        Fault::Freeze => trio.signal(old, Signal::STOP)?,
        Fault::Partition => {}
    }
    drop(load);
    while let Err(error) = send_to_a_new_master(trio, old, topic) {
        ensure!(started.elapsed() < PATIENCE, "no failover after {fault:?}: {error}");
        sleep(POLL);
    }
    let seconds = started.elapsed().as_secs_f64();
    // Apache's old master does not always rejoin by itself.
    trio.signal(old, Signal::KILL)?;
    trio.network.heal()?;
    trio.nodes.restart(old).map(|()| seconds)
}

fn send_to_a_new_master(trio: &Trio, old: usize, topic: &str) -> Result<()> {
    let master = trio.master_as_seen_without(old)?;
    ensure!(master != old, "the old master is still in the routes");
    let mut client = RawClient::connect(&trio.nodes.address(master))?;
    client.send(topic, 0, "", b"probe");
    client.reply()?.success().map(drop)
}

pub fn under_load(trial: &Trial) -> Result<Vec<Figure>> {
    let target = trial.topic("load")?;
    let elections = || trial.broker.log().matches("serving as the master").count();
    let before = elections();
    for (body_bytes, in_flight) in [(BODY_BYTES, IN_FLIGHT), (128, 16 * IN_FLIGHT), (1 << 20, 64)] {
        let load = trial.load(body_bytes, Pace::InFlight(in_flight), 3 * trial.effort.run);
        check_none_refused(&send(&target, &load)?.report)?;
    }
    Ok(vec![Figure::plain((elections() - before) as f64)])
}
