//! The loads over the other protocols. Each takes messages from a producer to a consumer, in rounds as those in
//! [`crate::loads`] do.

use anyhow::{Context, Result, ensure};
use kerolox_harness::{RawClient, Server};
use kerolox_loadgen::amqp::{Flow, Queue, QueueKind};
use kerolox_loadgen::grpc::Pair;
use kerolox_loadgen::kafka::{Batch, Connection, Fields};
use kerolox_wire::code::request;

use crate::loads::SENDS_PER_ROUND;

const BODY_BYTES: usize = 1024;

/// Runs so many rounds, and returns how many messages they moved.
pub type Rounds = Box<dyn FnMut(u32) -> Result<u32>>;

pub struct Passage {
    pub name: &'static str,
    /// Is not counted.
    pub connect: fn(&Server) -> Result<Rounds>,
    pub rounds: u32,
    /// Callgrind adds some for each second that passes, which outnumber a slow load's own.
    pub counts_system_calls: bool,
}

pub const ALL: &[Passage] = &[
    Passage { name: "AMQP messages", connect: amqp, rounds: 16, counts_system_calls: true },
    Passage { name: "gRPC messages", connect: grpc, rounds: 2, counts_system_calls: false },
    Passage { name: "Kafka messages", connect: kafka, rounds: 32, counts_system_calls: true },
];

/// Publishes with confirms, then consumes with an acknowledgement for each message.
fn amqp(server: &Server) -> Result<Rounds> {
    let (address, window) = (server.ports.amqp_address(), SENDS_PER_ROUND as u16);
    let flow = Flow { body_bytes: BODY_BYTES, window, prefetch: window };
    let mut queue = Queue::declare(&address, "gate.amqp", QueueKind::Classic, flow)?;
    Ok(Box::new(move |rounds| {
        (0..rounds).try_for_each(|_| queue.publish(SENDS_PER_ROUND.into()))?;
        queue.drain().map(|()| rounds * SENDS_PER_ROUND)
    }))
}

/// Each message has a call that sends it and one that acknowledges it.
fn grpc(server: &Server) -> Result<Rounds> {
    const TOPIC: &str = "gate-grpc";
    // Few, since h2 is not optimised in this build.
    const PER_ROUND: usize = 8;
    let topic = [("topic", TOPIC), ("readQueueNums", "1"), ("writeQueueNums", "1"), ("perm", "6")];
    let mut admin = RawClient::connect(&server.ports.broker_address())?;
    admin.call(request::UPDATE_AND_CREATE_TOPIC, &topic, b"")?.success()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let address = server.ports.grpc_address().parse()?;
    let pair = runtime.block_on(Pair::start(address, TOPIC, BODY_BYTES))?;
    Ok(Box::new(move |rounds| {
        runtime.block_on(async {
            for _ in 0..rounds {
                pair.send(PER_ROUND as u64, PER_ROUND).await?;
            }
            Ok(pair.consume(1).await?.try_into()?)
        })
    }))
}

/// An idempotent produce with a batch for each partition, then a fetch of them all.
fn kafka(server: &Server) -> Result<Rounds> {
    const TOPIC: &str = "gate.kafka";
    const PARTITIONS: usize = 4;
    const RECORDS: usize = SENDS_PER_ROUND as usize / PARTITIONS;
    let mut connection = Connection::open(&server.ports.kafka_address())?;
    let code = connection.create_topic(TOPIC, PARTITIONS as i32, &[])?;
    ensure!(code == 0, "cannot create {TOPIC}: error {code}");
    let mut batch = Batch::of([&[b'x'; BODY_BYTES][..]; RECORDS]);
    batch.sequence = connection.start_producer(None)?.context("there is no producer id")?;
    Ok(Box::new(move |rounds| {
        for _ in 0..rounds {
            let (bytes, start) = (batch.encode(), i64::from(batch.sequence.first));
            let batches = Vec::from_iter((0..PARTITIONS as i32).map(|index| (index, &bytes[..])));
            connection.write(&Fields::produce(TOPIC, -1, &batches).frame())?;
            ensure!(connection.produced()? == [(0, start); PARTITIONS], "a produce has failed");
            batch.sequence.first += batch.count;
            for fetched in connection.fetch(TOPIC, &[start; PARTITIONS], (0, 0))? {
                let sent = start..batch.sequence.first.into();
                ensure!(fetched.batches == [sent], "a fetch returned {fetched:?}");
            }
        }
        Ok(rounds * SENDS_PER_ROUND)
    }))
}
