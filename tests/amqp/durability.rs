//! What is left after a kill, a restart, a failover, retention and a full disk.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kerolox_harness::{Process, RawClient, Server, SmallDisk, eventually, run};
use kerolox_wire::code::response;

use crate::rig::{KEROLOX, PATIENCE, started, step};

const SYNC_FLUSH: &str = "flushDiskType=SYNC_FLUSH";
const ASYNC_FLUSH: &str = "flushDiskType=ASYNC_FLUSH";
/// These two are as in `steps.py`.
const TARGETS: &str = "first second third";
const MOVERS: u64 = 4;

/// Kills the broker once the step has printed `count` numbers, and returns all that it printed.
fn kill_during(server: &mut Server, arguments: &str, count: usize) -> Result<Vec<u64>> {
    let (client, mut numbers) = (Process::spawn(&mut step(server, arguments))?, Vec::new());
    while let Some(line) = client.next_line(PATIENCE)? {
        numbers.push(line.parse::<u64>()?);
        if numbers.len() == count {
            server.kill();
        }
    }
    ensure!(numbers.len() >= count, "`{arguments}` ended early: {}", server.log());
    Ok(numbers)
}

/// The numbers in each queue.
fn drain(server: &Server, queues: &str) -> Result<Vec<Vec<u64>>> {
    let mut drained = Vec::new();
    for line in run(&mut step(server, &format!("drain {queues}")))?.lines() {
        let numbers = line.split_whitespace().map(str::parse::<u64>);
        drained.push(numbers.collect::<Result<Vec<_>, _>>()?);
    }
    assert_eq!(drained.len(), queues.split(' ').count());
    Ok(drained)
}

/// Each round's numbers are above those of the round before.
fn kill_during_a_flood(server: &mut Server, round: u64) -> Result<Vec<u64>> {
    kill_during(server, &format!("flood {}", round * 1_000_000_000), 300)
}

fn assert_the_targets_have(server: &Server, confirmed: &[u64]) -> Result<()> {
    for stored in drain(server, TARGETS)? {
        assert!(stored.is_sorted_by(|a, b| a < b), "repeated or out of order: {stored:?}");
        let lost = Vec::from_iter(confirmed.iter().filter(|&it| stored.binary_search(it).is_err()));
        assert!(lost.is_empty(), "confirmed and lost: {lost:?}");
    }
    Ok(())
}

fn confirmed_messages_survive_kills(flush: &str) -> Result<()> {
    let (mut server, mut confirmed) = (started(&[flush])?, Vec::new());
    run(&mut step(&server, "declare_targets"))?;
    for round in 0..3 {
        confirmed.extend(kill_during_a_flood(&mut server, round)?);
        server.start()?;
    }
    assert_the_targets_have(&server, &confirmed)
}

#[test]
fn confirmed_messages_survive_kills_under_sync_flush() -> Result<()> {
    confirmed_messages_survive_kills(SYNC_FLUSH)
}

#[test]
fn confirmed_messages_survive_kills_under_async_flush() -> Result<()> {
    confirmed_messages_survive_kills(ASYNC_FLUSH)
}

#[test]
fn a_transaction_is_all_or_nothing_across_kills() -> Result<()> {
    let (mut server, mut committed) = (started(&[])?, Vec::new());
    run(&mut step(&server, "declare_targets"))?;
    run(&mut step(&server, "seed_source"))?;
    for round in 0..5 {
        committed.extend(kill_during(&mut server, "move", 20 + round)?);
        server.start()?;
    }
    // The source has the head of each chain, and the targets have all that came before those.
    let drained = drain(&server, &format!("source {TARGETS}"))?;
    let (heads, targets) = drained.split_first().context("no queues")?;
    let mut chains = Vec::from_iter(heads.iter().map(|head| head % MOVERS));
    chains.sort_unstable();
    assert!(chains.into_iter().eq(0..MOVERS), "the source has {heads:?}");
    let moved = BTreeSet::from_iter(
        heads.iter().flat_map(|&head| (head % MOVERS..head).step_by(MOVERS as usize)),
    );
    assert!(committed.iter().all(|it| moved.contains(it)), "{committed:?} against {heads:?}");
    for target in targets {
        let mut stored = target.clone();
        stored.sort_unstable();
        assert!(stored.iter().eq(&moved), "{stored:?} against {heads:?}");
    }
    Ok(())
}

/// A step that stays connected once it has done its work.
fn staying(server: &Server, name: &str) -> Result<Process> {
    let client = Process::spawn(&mut step(server, name))?;
    client.wait_for_line("ready", PATIENCE)?;
    Ok(client)
}

#[test]
fn only_what_is_durable_and_unacknowledged_survives_a_clean_restart() -> Result<()> {
    let mut server = started(&[])?;
    let _client = staying(&server, "before_a_restart")?;
    assert!(server.terminate()?.success());
    server.start()?;
    run(&mut step(&server, "after_a_restart clean")).map(drop)
}

#[test]
fn topology_and_held_messages_survive_a_kill() -> Result<()> {
    let mut server = started(&[])?;
    let _client = staying(&server, "before_a_restart")?;
    server.kill();
    server.start()?;
    run(&mut step(&server, "after_a_restart killed")).map(drop)
}

#[test]
fn durable_queues_fail_over() -> Result<()> {
    let mut nodes = Server::replicas(&[KEROLOX], &["cores=1"])?;
    run(&mut step(&nodes[0], "declare_targets"))?;
    let mut confirmed = kill_during_a_flood(&mut nodes[0], 0)?;

    let leads = |node: &Server| node.in_sync_replicas() == Some(2);
    eventually("another leads", || Ok(nodes.iter().any(leads)))?;
    let master = nodes.iter_mut().find(|it| leads(it)).context("no master")?;
    eventually("it serves", || Ok(run(&mut step(master, "round_trip")).is_ok()))?;
    // The exchange and its bindings have come along too.
    let publisher = Process::spawn(&mut step(master, "flood 1000000000"))?;
    confirmed.push(publisher.next_line(PATIENCE)?.context("nothing was confirmed")?.parse()?);
    drop(publisher);
    assert_the_targets_have(master, &confirmed)
}

/// Fills a few segments with a topic's messages, and returns once those have expired.
fn let_retention_pass(server: &Server, topic: &str) -> Result<()> {
    let mut client = RawClient::connect(&server.ports.broker_address())?;
    for _ in 0..40 {
        client.send(topic, 0, "", &[0; 10_000]);
        client.reply()?.success()?;
    }
    eventually("the topic's messages expire", || {
        client.pull(topic, 0, 39, |_| {});
        Ok(client.reply()?.head.code == response::PULL_OFFSET_MOVED)
    })
}

#[test]
fn unacknowledged_messages_outlive_retention() -> Result<()> {
    let mut server =
        started(&["cores=1", "fileReservedTime=1s", "mappedFileSizeCommitLog=131072"])?;
    let holder = staying(&server, "hold")?;
    // Twice, so that the first round's segments have had time to go.
    let_retention_pass(&server, "early")?;
    let_retention_pass(&server, "late")?;
    drop(holder);
    run(&mut step(&server, "find_what_was_held first"))?;
    server.kill();
    server.start()?;
    run(&mut step(&server, "find_what_was_held second")).map(drop)
}

#[test]
fn a_full_disk_blocks_publishers_until_there_is_room() -> Result<()> {
    let disk = SmallDisk::new(64 << 20)?;
    disk.fill_leaving(24 << 20)?;
    let mut server = Server::new(&[KEROLOX], &["cores=2"])?;
    server.keep_store_in(disk.path());
    server.start()?;
    let mut publisher = Process::spawn(&mut step(&server, "fill_the_disk"))?;
    publisher.wait_for_line("blocked", PATIENCE)?;
    disk.remove_filler()?;
    assert!(publisher.wait(PATIENCE)?.success());
    Ok(())
}

#[test]
fn acknowledged_messages_free_their_disk_behind_one_that_is_not() -> Result<()> {
    let disk = SmallDisk::new(64 << 20)?;
    let mut server = Server::new(&[KEROLOX], &["cores=1", "diskReserveBytes=16777216"])?;
    server.keep_store_in(disk.path());
    server.start()?;
    let mut client = Process::spawn(&mut step(&server, "pass_more_than_the_disk_holds"))?;
    assert!(client.wait(PATIENCE)?.success());
    Ok(())
}
