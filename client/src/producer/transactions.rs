//! Messages that consumers see only if the sender's own transaction commits.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kerolox_wire::code::request;
use kerolox_wire::properties::{PGROUP, TRAN_MSG};
use kerolox_wire::record::{Record, sys_flag};
use kerolox_wire::{FrameWriter, names};
use tokio::sync::{Semaphore, mpsc};

use super::courier::Courier;
use crate::connection::Question;
use crate::delivery::{Origin, Parcel, Sealed};
use crate::{Client, Delivery, Error, Message, Producer, Queue, Receipt, SendError};

const WAITING_CHECKS: usize = 1_024;
const CONCURRENT_CHECKS: usize = 16;
/// How soon a broker that has restarted, or a new master, can ask.
const MEETING_INTERVAL: Duration = Duration::from_secs(3);

/// What became of a transaction that a broker asks about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Commit,
    Rollback,
    /// The broker asks again later, and after 15 times gives up.
    Unknown,
}

/// A message that is stored, and that no consumer sees yet. If this is dropped, or ending it fails, the
/// broker asks later.
#[must_use]
pub struct Transaction {
    courier: Arc<Courier>,
    receipt: Receipt,
}

impl Producer {
    /// Call it before the database transaction, and end it after. It needs
    /// [`ProducerBuilder::transactions`](crate::ProducerBuilder::transactions).
    pub async fn begin(&self, message: Message) -> Result<Transaction, SendError> {
        let courier = self.0.courier.clone();
        let topic = courier.client.namespace.wrap(&message.topic);
        if !self.0.transaction_topics.iter().any(|known| *known == topic) {
            return Err(Error::Invalid(
                "the producer was not built for transactions on that topic",
            )
            .into());
        } else if message.is_delayed {
            return Err(Error::Invalid("a transactional message cannot be delayed").into());
        }
        names::check_group(&courier.group).map_err(Error::from)?;
        let (queue, mut half) =
            self.prepare(message.with(TRAN_MSG, "true").with(PGROUP, &courier.group)).await?;
        half.sys_flag |= sys_flag::TRANSACTION_PREPARED;
        let _room = self.room_for(half.buffered_bytes()).await;
        Ok(Transaction { receipt: courier.deliver_one(queue, &half).await?, courier })
    }
}

impl Transaction {
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    pub async fn commit(self) -> Result<(), Error> {
        self.end(Verdict::Commit).await
    }

    pub async fn rollback(self) -> Result<(), Error> {
        self.end(Verdict::Rollback).await
    }

    async fn end(self, verdict: Verdict) -> Result<(), Error> {
        let Receipt { id, queue, offset, offset_id, .. } = &self.receipt;
        let digits = offset_id.get(offset_id.len().saturating_sub(16)..).unwrap_or_default();
        let handle = u64::from_str_radix(digits, 16).map_err(Error::bad_reply)?;
        let ending =
            Ending { topic: &queue.topic, id, offset: *offset, handle, verdict, was_asked: false };
        let write = |frame: FrameWriter| ending.write(frame, &self.courier.group);
        self.courier
            .call_master((&queue.topic, &queue.broker), request::END_TRANSACTION, write)
            .await
    }
}

struct Ending<'a> {
    topic: &'a str,
    id: &'a str,
    offset: u64,
    handle: u64,
    verdict: Verdict,
    was_asked: bool,
}

impl Ending<'_> {
    fn write(&self, frame: FrameWriter, group: &str) {
        let outcome = match self.verdict {
            Verdict::Commit => sys_flag::TRANSACTION_COMMITTED,
            Verdict::Rollback => sys_flag::TRANSACTION_ROLLED_BACK,
            Verdict::Unknown => 0,
        };
        frame
            .text("topic", self.topic)
            .text("producerGroup", group)
            .number("tranStateTableOffset", self.offset)
            .number("commitLogOffset", self.handle)
            .number("commitOrRollback", outcome)
            .boolean("fromTransactionCheck", self.was_asked)
            .text("msgId", self.id)
            .text("transactionId", self.id)
            .finish(&[]);
    }
}

pub(super) fn channel() -> (mpsc::Sender<Question>, mpsc::Receiver<Question>) {
    mpsc::channel(WAITING_CHECKS)
}

type Check = Arc<dyn Fn(Delivery) -> BoxFuture<'static, Verdict> + Send + Sync>;

/// Answers brokers' questions.
pub(super) struct Checking {
    pub group: String,
    pub topics: Vec<String>,
    check: Check,
}

impl Checking {
    pub fn new<F>(
        client: &Client,
        group: &str,
        topics: &[&str],
        check: impl Fn(Delivery) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        let wrap = |name: &str| client.namespace.wrap(name).into_owned();
        Self {
            group: wrap(group),
            topics: topics.iter().copied().map(wrap).collect(),
            check: Arc::new(move |half| check(half).boxed()),
        }
    }

    pub async fn run(self, courier: Arc<Courier>, mut asked: mpsc::Receiver<Question>) {
        let meeting = async {
            loop {
                for topic in &self.topics {
                    if let Ok(route) = courier.client.name_servers.renew(topic).await {
                        courier.meet_brokers(&route).await;
                    }
                }
                tokio::time::sleep(MEETING_INTERVAL).await;
            }
        };
        let answering = async {
            let turns = Arc::new(Semaphore::new(CONCURRENT_CHECKS));
            while let Some(question) = asked.recv().await {
                let (turn, courier, check) =
                    (turns.clone().acquire_owned().await, courier.clone(), self.check.clone());
                tokio::spawn(async move {
                    if let Err(error) = answer(&courier, &check, &question).await {
                        tracing::warn!(%error, "cannot answer for a transaction; the broker will ask again");
                    }
                    drop(turn);
                });
            }
        };
        tokio::join!(meeting, answering);
    }
}

async fn answer(courier: &Courier, check: &Check, question: &Question) -> Result<(), Error> {
    let (half, offset, handle) = question.frame.read(|frame| {
        let record =
            Record::parse(frame.body).ok_or_else(|| Error::bad_reply("a record is malformed"))?;
        let broker = frame.fields.optional_text("bname")?.unwrap_or_default().into();
        let queue = Queue {
            topic: String::from_utf8_lossy(record.topic).into(),
            broker,
            id: record.queue_id,
        };
        let origin = Arc::new(Origin { queue, namespace: courier.client.namespace.clone() });
        let half =
            Sealed::new(Arc::new(Parcel { origin, bytes: question.frame.0.clone() }), &record)
                .open()?;
        Ok((
            half,
            frame.fields.value("tranStateTableOffset")?,
            frame.fields.value("commitLogOffset")?,
        ))
    })?;
    let verdict = check(half.clone()).await;
    let ending = Ending {
        topic: &half.queue().topic,
        id: half.id().unwrap_or_default(),
        offset,
        handle,
        verdict,
        was_asked: true,
    };
    // Apache gives no reply to some of these.
    let connection = courier.pool.connect(&question.address).await?;
    connection.tell(request::END_TRANSACTION, |frame| ending.write(frame, &courier.group))
}
