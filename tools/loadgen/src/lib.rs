//! A load generator for any broker that speaks RocketMQ's protocol.
//!
//! [`send`], [`read`], [`read_back`] and [`deliver`] each run on the calling thread, over
//! non-blocking sockets, and allocate nothing per message. Whatever is read is verified, and a
//! wrong message ends the run with a [`Fault`].
//!
//! Times are nanoseconds since the start of the run, unless their name says otherwise.

mod body;
mod connection;
mod consumer;
mod delivery;
mod driver;
mod producer;
mod progress;
mod report;
mod target;
mod template;
mod verify;

use anyhow::Result;

pub use body::MIN_BODY_BYTES;
pub use producer::{Limit, Load, Pace};
pub use report::{Latency, Refusal, Report};
pub use target::Target;
pub use verify::{Fault, Receipt};

use consumer::Consumer;
use delivery::Pipeline;
use driver::drive;
use producer::Producer;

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
}

/// Sends one message a request, to each queue in turn, and waits for every reply.
pub fn send(target: &Target, load: &Load) -> Result<Sent> {
    let mut producer = Producer::new(target, load)?;
    drive(target, &mut producer)?;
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

/// Sends while consumers long-poll every queue, on connections of their own.
pub fn deliver(target: &Target, load: &Load, messages_per_pull: u32) -> Result<Delivered> {
    let mut pipeline = Pipeline::new(target, load, messages_per_pull)?;
    drive(target, &mut pipeline)?;
    pipeline.finish()
}
