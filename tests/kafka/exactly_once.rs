//! Sequences and transactions, across crashes and a failover.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use kerolox_harness::{Process, Server, assert_mentions, eventually, run, temporary_directory};
use kerolox_loadgen::kafka::{Batch, Connection, Fields, Sequence, TRANSACTIONAL};
use serde_json::Value;

use crate::rig::{KEROLOX, bootstrap, connected, java, kerolox, started};

const PATIENCE: Duration = Duration::from_secs(150);

/// `upset` is called twice, each time once Streams has committed something that was sent after the last.
fn count_words(bootstrap: &str, mut upset: impl FnMut() -> Result<()>) -> Result<()> {
    let directory = temporary_directory()?;
    let stop = directory.path().join("stop");
    let mut program = Process::spawn(java("WordCount")?.arg(&stop).arg(bootstrap))?;
    for _ in 0..2 {
        let since_ms = UNIX_EPOCH.elapsed()?.as_millis();
        while program.wait_for_line("counted ", PATIENCE)?["counted ".len()..].parse::<u128>()?
            < since_ms
        {}
        upset()?;
    }
    std::fs::write(stop, "")?;
    ensure!(program.wait(PATIENCE)?.success(), "the counts are wrong");
    Ok(())
}

#[test]
fn streams_counts_each_word_once_while_the_broker_is_killed() -> Result<()> {
    let mut server = started(&[])?;
    count_words(&bootstrap(&server), || {
        server.kill();
        server.start()
    })
}

#[test]
fn streams_counts_each_word_once_through_failovers() -> Result<()> {
    let mut nodes = Server::replicas(&[KEROLOX], &["cores=1"])?;
    let addresses = Vec::from_iter(nodes.iter().map(|it| it.ports.kafka_address())).join(",");
    count_words(&format!("bootstrap.servers={addresses}"), || {
        eventually("all are in sync", || {
            Ok(nodes.iter().any(|it| it.in_sync_replicas() == Some(3)))
        })?;
        let master =
            nodes.iter().position(|it| it.in_sync_replicas() == Some(3)).context("no master")?;
        nodes[master].kill();
        eventually("another leads", || {
            Ok(nodes.iter().any(|it| it.in_sync_replicas() == Some(2)))
        })?;
        nodes[master].start()
    })
}

fn batch(sequence: Sequence, first: i32, attributes: i16) -> Vec<u8> {
    Batch { attributes, sequence: Sequence { first, ..sequence }, ..Batch::of([&b"m"[..]; 2]) }
        .encode()
}

#[test]
fn a_repeat_gets_its_first_offset_even_after_a_crash() -> Result<()> {
    let (mut server, mut connection) = connected(&[])?;
    let producer = connection.start_producer(None)?.context("no id")?;
    for first in (0..12).step_by(2) {
        assert_eq!(connection.produce("t", &batch(producer, first, 0))?, (0, first.into()));
    }
    // First from the log, and then from the snapshot that a clean stop writes.
    for is_clean in [false, true] {
        if is_clean {
            server.terminate().map(drop)?
        } else {
            server.kill()
        }
        server.start()?;
        let mut connection = Connection::open(&server.ports.kafka_address())?;
        for (first, expected) in [(2, (0, 2)), (10, (0, 10)), (0, (45, -1)), (14, (45, -1))] {
            assert_eq!(connection.produce("t", &batch(producer, first, 0))?, expected);
        }
        assert_eq!(connection.fetch("t", &[0], (0, 0))?[0].end, 12);
    }
    Ok(())
}

#[test]
fn a_transaction_takes_only_its_partitions_and_is_aborted_when_its_time_is_up() -> Result<()> {
    let (_server, mut connection) = connected(&[])?;
    let producer = connection.start_producer(Some(("id", 3_000)))?.context("no id")?;
    assert_eq!(connection.produce("t", &batch(producer, 0, TRANSACTIONAL))?, (48, -1));
    let adding = Fields::of(24, 1).text("id").i64(producer.producer_id).i16(producer.epoch);
    connection.call(adding.i32(1).text("t").i32(1).i32(0))?;
    assert_eq!(connection.produce("t", &batch(producer, 0, TRANSACTIONAL))?, (0, 0));
    let impostor = Sequence { epoch: i16::MAX, ..producer };
    assert_eq!(connection.produce("t", &batch(impostor, 0, 0))?, (48, -1));
    // It waits for the abort, and is woken by it.
    let fetched = connection.fetch("t", &[0], (50_000, 1))?.remove(0);
    assert_eq!((fetched.stable_end, fetched.batches), (3, vec![0..2, 2..3]));
    assert_eq!(connection.produce("t", &batch(producer, 2, TRANSACTIONAL))?, (47, -1));
    Ok(())
}

#[test]
fn a_late_request_to_end_a_transaction_does_not_end_the_next() -> Result<()> {
    let (server, mut abandoned) = connected(&[])?;
    let producer = abandoned.start_producer(Some(("id", 60_000)))?.context("no id")?;
    let request = |key| Fields::of(key, 1).text("id").i64(producer.producer_id).i16(producer.epoch);
    let add = || request(24).i32(1).text("t").i32(1).i32(0);
    let end = |connection: &mut Connection, commits: bool| {
        let mut reply = connection.call(request(26).raw(&[commits.into()]))?;
        reply.i32().and(reply.i16()).context("no code")
    };
    abandoned.call(add())?;
    // Its commit is held up, so the client repeats that on a new connection and goes on there.
    let mut current = Connection::open(&server.ports.kafka_address())?;
    assert_eq!(end(&mut current, true)?, 0);
    current.call(add())?;
    assert_eq!(end(&mut abandoned, true)?, 16);
    assert!(abandoned.reply().is_err());
    assert_eq!(end(&mut current, false)?, 0);
    Ok(())
}

#[test]
fn a_group_is_not_reset_while_a_transaction_could_undo_that() -> Result<()> {
    let (server, mut connection) = connected(&[])?;
    connection.produce("t", &Batch::of([&b"m"[..]; 3]).encode())?;
    let Sequence { producer_id, epoch, .. } =
        connection.start_producer(Some(("id", 60_000)))?.context("no id")?;
    connection.call(Fields::of(25, 1).text("id").i64(producer_id).i16(epoch).text("g"))?;
    let commit = Fields::of(28, 1).text("id").text("g").i64(producer_id).i16(epoch);
    connection.call(commit.i32(1).text("t").i32(1).i32(0).i64(2).text(""))?;

    let reset = || run(&mut kerolox(&server, "group reset g t --to earliest --yes"));
    let lag = || {
        let shown = run(&mut kerolox(&server, "group show g --json"))?;
        anyhow::Ok(serde_json::from_str::<Value>(&shown)?[0]["lag"].take())
    };
    assert_mentions(&reset().err().context("it was reset")?.to_string(), &["open transaction"]);
    connection.call(Fields::of(26, 1).text("id").i64(producer_id).i16(epoch).raw(&[1]))?;
    assert_eq!(lag()?, 1);
    reset()?;
    assert_eq!(lag()?, 3);
    Ok(())
}
