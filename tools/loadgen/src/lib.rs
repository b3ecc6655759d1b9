//! A load generator for any broker that speaks RocketMQ's protocol.
//!
//! Each workload, such as [`send`], [`read`] or [`deliver`], runs on the calling thread, over
//! non-blocking sockets, and allocates nothing per message, unless it signs. Whatever is read is verified, and a
//! wrong message ends the run with a [`Fault`].
//!
//! Times are nanoseconds since the start of the run, unless their name says otherwise.

pub mod amqp;
mod body;
mod connection;
mod consumer;
mod crowd;
mod delivery;
mod driver;
mod exchange;
pub mod grpc;
mod held;
pub mod kafka;
mod kind;
mod lone_send;
mod lookup;
mod membership;
mod pop;
mod producer;
mod progress;
mod report;
mod retry;
mod socket;
mod target;
mod template;
mod topics;
mod verify;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use body::MIN_BODY_BYTES;
pub use consumer::Listed;
pub use crowd::Crowd;
pub use held::recall_sample;
pub use kind::{Filter, Kind};
pub use lookup::look_up;
pub use membership::Member;
pub use pop::{Popped, pop};
pub use producer::{Answer, Limit, Load, Pace, Watcher};
pub use report::{Latency, Refusal, Report};
pub use retry::send_back;
pub use target::Target;
pub use topics::Topics;
pub use verify::{Fault, Receipt};

use connection::Disconnected;
use consumer::Consumer;
use delivery::Pipeline;
use driver::drive;
use producer::Producer;

const LISTED_PER_PULL: u32 = 32;

#[derive(Debug)]
pub struct Sent {
    /// Its latency is from a send's start, or its intended start, to the acknowledgement.
    pub report: Report,
    pub receipt: Receipt,
}

#[derive(Debug)]
pub struct Delivered {
    pub sends: Report,
    /// Its latency is from a send's intended start to the message's arrival at a consumer.
    pub deliveries: Report,
    /// Delayed messages that arrived before they were due.
    pub early: u64,
}

/// Sends one message a request, to each queue in turn, and waits for every reply.
pub fn send(target: &Target, load: &Load) -> Result<Sent> {
    send_as(target, load, Kind::Plain)
}

/// Like [`send`], for any kind of message.
pub fn send_as(target: &Target, load: &Load, kind: Kind) -> Result<Sent> {
    send_then(target, Producer::new(target, load, kind)?, |_| Ok(()))
}

/// Like [`send_as`], for a caller on another thread that follows the load and decides when it ends.
pub fn send_watched(target: &Target, load: &Load, kind: Kind, watcher: Watcher) -> Result<Sent> {
    send_then(target, Producer::new(target, load, kind)?.watched_by(watcher), |_| Ok(()))
}

/// Like [`send_watched`], to a broker that is going to be killed. Returns what it had acknowledged.
pub fn send_until_disconnected(target: &Target, load: &Load, watcher: Watcher) -> Result<Sent> {
    let mut producer = Producer::new(target, load, Kind::Plain)?.watched_by(watcher);
    match drive(target, &mut producer) {
        Err(error) if error.is::<Disconnected>() => Ok(producer.finish()),
        Err(error) => Err(error),
        Ok(_) => bail!("the load ended before its connections were lost"),
    }
}

/// Like [`send_as`], and waits until the messages are in their queues.
pub fn send_through(target: &Target, load: &Load, kind: Kind) -> Result<Sent> {
    send_then(target, Producer::new(target, load, kind)?, |receipt| {
        target.wait_until_holding(receipt.offsets().iter().map(|offsets| offsets.end).sum())
    })
}

/// The connections stay open during `then`, since the last commits may still be on their way.
fn send_then(
    target: &Target,
    mut producer: Producer,
    then: impl FnOnce(&Receipt) -> Result<()>,
) -> Result<Sent> {
    let mut connections = drive(target, &mut producer)?;
    connections.iter_mut().try_for_each(|connection| connection.flush_all(target.timeout))?;
    then(&producer.receipt)?;
    Ok(producer.finish())
}

/// Reads all that the topic holds, which must have come from [`send`] with as many queues.
/// The report's latency is that of a pull.
pub fn read(target: &Target, messages_per_pull: u32) -> Result<Report> {
    let mut consumer = Consumer::of_backlog(target, messages_per_pull, &target.offsets()?)?;
    drive(target, &mut consumer)?;
    consumer.finish(None)
}

/// Like [`read`] for the messages of one run, and checks that each one that was acknowledged is
/// there, at the offset that its acknowledgement gave.
pub fn read_back(target: &Target, messages_per_pull: u32, receipt: &Receipt) -> Result<Report> {
    let mut consumer = Consumer::of_backlog(target, messages_per_pull, receipt.offsets())?;
    drive(target, &mut consumer)?;
    consumer.finish(Some(receipt))
}

/// Like [`read`], and returns what names each message.
pub fn list(target: &Target) -> Result<Vec<Listed>> {
    let mut consumer = Consumer::of_backlog(target, LISTED_PER_PULL, &target.offsets()?)?;
    consumer.listed = Some(Vec::new());
    drive(target, &mut consumer)?;
    let listed = consumer.listed.take().unwrap_or_default();
    consumer.finish(None).map(|_| listed)
}

/// Reads a topic that holds one run of [`Kind::Filterable`] through the member's filter, and checks
/// that exactly the matching messages are returned.
pub fn read_filtered(
    target: &Target,
    messages_per_pull: u32,
    member: &Member,
    receipt: &Receipt,
) -> Result<Report> {
    let all = Consumer::of_backlog(target, messages_per_pull, receipt.offsets())?;
    let mut consumer = all.filtered(member, receipt.kind);
    drive(target, &mut consumer)?;
    let report = consumer.finish(None)?;
    let count = receipt.matches().saturating_sub(report.messages);
    ensure!(count == 0, Fault::Missing { count });
    Ok(report)
}

/// Sends while consumers long-poll every queue, on connections of their own.
pub fn deliver(target: &Target, load: &Load, messages_per_pull: u32) -> Result<Delivered> {
    run_pipeline(target, Producer::new(target, load, Kind::Plain)?, messages_per_pull)
}

/// Like [`deliver`], with the sends watched as in [`send_watched`].
pub fn deliver_watched(
    target: &Target,
    load: &Load,
    messages_per_pull: u32,
    watcher: Watcher,
) -> Result<Delivered> {
    let producer = Producer::new(target, load, Kind::Plain)?.watched_by(watcher);
    run_pipeline(target, producer, messages_per_pull)
}

/// Like [`deliver`] for delayed messages, whose latency is how late they were.
pub fn deliver_delayed(
    target: &Target,
    load: &Load,
    messages_per_pull: u32,
    delay: Duration,
) -> Result<Delivered> {
    run_pipeline(target, Producer::new(target, load, Kind::Delayed(delay))?, messages_per_pull)
}

fn run_pipeline(target: &Target, producer: Producer, messages_per_pull: u32) -> Result<Delivered> {
    let mut pipeline = Pipeline::new(target, producer, messages_per_pull)?;
    drive(target, &mut pipeline)?;
    pipeline.finish()
}
