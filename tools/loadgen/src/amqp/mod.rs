//! Load over AMQP 0-9-1: persistent messages through one durable queue. It fails unless each is confirmed once,
//! and is delivered once, whole and in order.

mod confirms;
mod connection;

use std::thread;
use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, basic, confirm, queue};
use amq_protocol::types::{AMQPValue, FieldTable};
use anyhow::{Context, Result, bail, ensure};

use crate::body::{Bodies, Stamp};
use confirms::Confirms;
use connection::{Connection, encode, method};

#[derive(Clone, Copy)]
pub enum QueueKind {
    Classic,
    Quorum,
    /// Classic, with this `x-message-ttl`.
    Expiring(Duration),
}

#[derive(Clone, Copy)]
pub struct Flow {
    /// At least [`MIN_BODY_BYTES`](crate::MIN_BODY_BYTES), and less than a frame's 128 KiB.
    pub body_bytes: usize,
    /// The most messages that wait for a confirm.
    pub window: u16,
    pub prefetch: u16,
}

/// A new queue, with a publisher and a consumer.
pub struct Queue {
    name: String,
    flow: Flow,
    publisher: Side,
    confirms: Confirms,
    consumer: Side,
}

/// Each has its own connection, since RabbitMQ holds a publisher back by not reading from it.
struct Side {
    connection: Connection,
    bodies: Bodies,
    /// Of the message to publish or to receive.
    next: Stamp,
}

impl Queue {
    pub fn declare(address: &str, name: &str, kind: QueueKind, flow: Flow) -> Result<Self> {
        let next = Stamp { run: fastrand::u64(..), sequence: 0, started: 0 };
        let side = |connection| Side { connection, bodies: Bodies::default(), next };
        let [publisher, consumer] = connect(address, flow)?.map(side);
        let mut this = Self {
            name: name.to_owned(),
            flow,
            publisher,
            confirms: Confirms::default(),
            consumer,
        };
        let (mut arguments, mut queue_type) = (FieldTable::default(), "classic");
        match kind {
            QueueKind::Classic => {}
            QueueKind::Quorum => queue_type = "quorum",
            QueueKind::Expiring(after) => {
                let ms = AMQPValue::LongLongInt(after.as_millis().try_into()?);
                arguments.insert("x-message-ttl".into(), ms);
            }
        }
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(queue_type.into()));
        this.check_depth(queue::Declare { durable: true, arguments, ..Default::default() })?;
        Ok(this)
    }

    /// To a broker that has restarted, which must still have every message that was not consumed.
    pub fn reconnect(&mut self, address: &str) -> Result<()> {
        [self.publisher.connection, self.consumer.connection] = connect(address, self.flow)?;
        self.confirms = Confirms::default();
        self.check_depth(queue::Declare { passive: true, ..Default::default() })
    }

    /// Returns once all are confirmed.
    pub fn publish(&mut self, count: u64) -> Result<()> {
        self.publisher.publish(&self.name, self.flow, &mut self.confirms, count)
    }

    /// Acknowledges each message by itself. If the queue has more than `count`, it also takes those that the broker
    /// has sent by then.
    pub fn consume(&mut self, count: u64) -> Result<()> {
        self.consumer.consume(&self.name, count)
    }

    pub fn drain(&mut self) -> Result<()> {
        self.consume(self.depth())
    }

    /// Publishes and consumes at the same time.
    pub fn relay(&mut self, count: u64) -> Result<()> {
        let Self { name, flow, publisher, confirms, consumer } = self;
        thread::scope(|scope| {
            let consuming = scope.spawn(|| consumer.consume(name, count));
            publisher.publish(name, *flow, confirms, count)?;
            consuming.join().expect("the consumer does not panic")
        })
    }

    /// Fails if the broker has lost a message, or an acknowledgement.
    pub fn delete(mut self) -> Result<()> {
        self.consumer.connection.close_channel()?;
        let queue = self.name.as_str().into();
        let delete = queue::AMQPMethod::Delete(queue::Delete { queue, ..Default::default() });
        self.expect_depth_from(delete)
    }

    fn depth(&self) -> u64 {
        self.publisher.next.sequence - self.consumer.next.sequence
    }

    fn check_depth(&mut self, declare: queue::Declare) -> Result<()> {
        let queue = self.name.as_str().into();
        self.expect_depth_from(queue::AMQPMethod::Declare(queue::Declare { queue, ..declare }))
    }

    fn expect_depth_from(&mut self, request: queue::AMQPMethod) -> Result<()> {
        let expected = self.depth();
        let found = match self.publisher.connection.call(AMQPClass::Queue(request))? {
            method!(Queue, queue::DeclareOk { message_count, .. })
            | method!(Queue, queue::DeleteOk { message_count }) => u64::from(message_count),
            other => bail!("expected a queue's depth, and got {other:?}"),
        };
        ensure!(found == expected, "{} has {found} messages, and not {expected}", self.name);
        Ok(())
    }
}

/// The publisher's connection, then the consumer's.
fn connect(address: &str, flow: Flow) -> Result<[Connection; 2]> {
    let (mut publisher, mut consumer) = (Connection::open(address)?, Connection::open(address)?);
    publisher.call(method!(Confirm, confirm::Select { nowait: false }))?;
    consumer.call(method!(Basic, basic::Qos { prefetch_count: flow.prefetch, global: false }))?;
    Ok([publisher, consumer])
}

impl Side {
    fn publish(
        &mut self,
        queue: &str,
        Flow { body_bytes, window, .. }: Flow,
        confirms: &mut Confirms,
        count: u64,
    ) -> Result<()> {
        let publish = encode(&method!(
            Basic,
            basic::Publish { routing_key: queue.into(), ..Default::default() }
        ))?;
        let end = self.next.sequence + count;
        while self.next.sequence < end || confirms.awaited() > 0 {
            if self.next.sequence < end && confirms.awaited() < window.into() {
                let body = |out: &mut _| self.bodies.write(self.next, body_bytes, out);
                self.connection.send_content(&publish, body_bytes, body);
                self.next.sequence += 1;
                confirms.expect_another();
                continue;
            }
            match self.connection.method()? {
                method!(Basic, basic::Ack { delivery_tag, multiple }) => {
                    confirms.confirm(delivery_tag, multiple)?
                }
                other => bail!("expected a confirm, and got {other:?}"),
            }
        }
        Ok(())
    }

    fn consume(&mut self, queue: &str, count: u64) -> Result<()> {
        const TAG: &str = "loadgen";
        let end = self.next.sequence + count;
        self.connection.call(method!(
            Basic,
            basic::Consume { queue: queue.into(), consumer_tag: TAG.into(), ..Default::default() }
        ))?;
        loop {
            // The answer to this also shows that the broker has got as far as the last acknowledgement.
            if self.next.sequence == end {
                let cancel =
                    method!(Basic, basic::Cancel { consumer_tag: TAG.into(), nowait: false });
                self.connection.send(&cancel)?;
            }
            match self.connection.method()? {
                method!(Basic, basic::Deliver { delivery_tag, .. }) => self.take(delivery_tag)?,
                method!(Basic, basic::CancelOk { .. }) => return Ok(()),
                other => bail!("expected a delivery, and got {other:?}"),
            }
        }
    }

    fn take(&mut self, delivery_tag: u64) -> Result<()> {
        let stamp = self.bodies.check(self.connection.body()?).context("a body is damaged")?;
        ensure!(stamp == self.next, "expected the message {:?}, and got {stamp:?}", self.next);
        self.next.sequence += 1;
        self.connection.send(&method!(Basic, basic::Ack { delivery_tag, multiple: false }))
    }
}
