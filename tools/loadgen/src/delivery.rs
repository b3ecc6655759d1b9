//! A producer and a consumer in one loop, so that one clock times a message's whole trip.

use anyhow::Result;
use kerolox_wire::Frame;

use crate::consumer::Consumer;
use crate::driver::Workload;
use crate::producer::Producer;
use crate::{Delivered, Target};

/// The consumer has the first connections, so that its pulls go out before the first send.
pub struct Pipeline<'a> {
    consumer: Consumer<'a>,
    producer: Producer<'a>,
    sending: bool,
}

impl<'a> Pipeline<'a> {
    pub fn new(target: &'a Target, producer: Producer<'a>, messages_per_pull: u32) -> Result<Self> {
        let consumer = Consumer::of_live_run(target, messages_per_pull, &producer.receipt)?;
        Ok(Self { consumer, producer, sending: true })
    }

    pub fn finish(self) -> Result<Delivered> {
        let (sent, early) = (self.producer.finish(), self.consumer.early);
        Ok(Delivered {
            sends: sent.report,
            deliveries: self.consumer.finish(Some(&sent.receipt))?,
            early,
        })
    }

    /// The producer's own number for a connection, if it is one of the producer's.
    fn producer_connection(&self, connection: usize) -> Option<usize> {
        connection.checked_sub(self.consumer.connections())
    }
}

impl Workload for Pipeline<'_> {
    fn connections(&self) -> usize {
        self.consumer.connections() + self.producer.connections()
    }

    fn write_requests(&mut self, connection: usize, now: u64, out: &mut Vec<u8>) {
        match self.producer_connection(connection) {
            Some(connection) => self.producer.write_requests(connection, now, out),
            None => self.consumer.write_requests(connection, now, out),
        }
    }

    fn handle_reply(&mut self, connection: usize, now: u64, reply: &Frame) -> Result<()> {
        match self.producer_connection(connection) {
            Some(connection) => self.producer.handle_reply(connection, now, reply),
            None => self.consumer.handle_reply(connection, now, reply),
        }
    }

    fn next_due(&self, connection: usize) -> Option<u64> {
        self.producer.next_due(self.producer_connection(connection)?)
    }

    fn poll_finished(&mut self, now: u64) -> Result<bool> {
        if self.sending && self.producer.poll_finished(now)? {
            self.sending = false;
            self.consumer.stop_after(&self.producer.receipt, now);
        }
        Ok(!self.sending && self.consumer.poll_finished(now)?)
    }

    fn progress(&self) -> (u64, u64) {
        let (delivered, refused_pulls) = self.consumer.progress();
        (delivered, refused_pulls + self.producer.progress().1)
    }
}
