//! Sending.
//!
//! A message is [`Outgoing`] once it has been checked. It joins its queue's lane, which sends whatever has
//! gathered in one request, and the courier takes each request to a broker, trying others if it must.

mod choice;
mod courier;
mod lanes;
mod outgoing;
mod requests;
mod transactions;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_PAD_INDIFFERENT;
use kerolox_wire::FrameWriter;
use kerolox_wire::code::request;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use choice::QueueChoice;
use courier::{Courier, Request};
use lanes::Lanes;
use outgoing::Outgoing;
use requests::Requests;
use transactions::Checking;
pub use transactions::{Transaction, Verdict};

use crate::connection::Question;
use crate::ids::client_id;
use crate::pool::Pool;
use crate::{Client, Compression, Delivery, Error, Message, Queue, SendError};

const DEFAULT_GROUP: &str = "kerolox-client";

/// Where one message was stored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// What [`Delivery::id`] will give.
    pub id: String,
    pub queue: Queue,
    /// A delayed or transactional message gets another when it is delivered.
    pub offset: u64,
    /// The broker's own id for it, which RocketMQ calls the offset message id.
    pub offset_id: String,
    /// For [`Producer::recall`], if it has a delay or a time.
    pub recall_handle: Option<String>,
}

#[must_use]
pub struct ProducerBuilder {
    client: Client,
    retries: u32,
    choice: QueueChoice,
    compression: Compression,
    buffer_bytes: u32,
    checking: Option<Checking>,
}

impl ProducerBuilder {
    pub(crate) fn new(client: Client) -> Self {
        let (choice, compression, checking) = Default::default();
        Self { client, retries: 2, choice, compression, buffer_bytes: 32 << 20, checking }
    }

    /// How many more times a send is tried, on another broker if there is one. The default is 2.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// For messages that are not [ordered by a key](Message::ordered_by).
    pub fn queue_choice(self, choice: QueueChoice) -> Self {
        Self { choice, ..self }
    }

    pub fn compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// How much may be unanswered before a send waits. The default is 32 MiB.
    pub fn buffer_bytes(self, bytes: u32) -> Self {
        Self { buffer_bytes: bytes.max(1), ..self }
    }

    /// Lets it [begin](Producer::begin) transactions on these topics.
    ///
    /// If a transaction is not ended, the broker later calls `check` in some producer of the same `group`,
    /// which must find out from the database what became of it.
    pub fn transactions<F>(
        self,
        group: &str,
        topics: &[&str],
        check: impl Fn(Delivery) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        Self { checking: Some(Checking::new(&self.client, group, topics, check)), ..self }
    }

    /// It must be called on a tokio runtime.
    pub fn build(self) -> Producer {
        let Self { client, retries, choice, compression, buffer_bytes, checking } = self;
        let group = checking.as_ref().map_or(DEFAULT_GROUP, |it| &it.group).to_owned();
        let (id, requests) = (client_id(), Arc::new(Requests::new(&client)));
        let heartbeat = json!({ "clientID": id, "producerDataSet": [{ "groupName": group }], "consumerDataSet": [] });
        let (checks, asked) = transactions::channel();
        let replies = requests.clone();
        let listener = Arc::new(move |question: Question| match question.code {
            request::PUSH_REPLY_MESSAGE_TO_CLIENT => replies.handle_reply(&question.frame).is_ok(),
            // One that finds no room is made again later.
            request::CHECK_TRANSACTION_STATE => checks.try_send(question).is_ok(),
            _ => false,
        });
        let pool = Pool::new(client.pool.access.clone(), &heartbeat, listener);
        let courier = Arc::new(Courier::new(client, pool, group, retries));
        let (stop, topics) =
            (CancellationToken::new(), checking.as_ref().map(|it| it.topics.clone()));
        if let Some(checking) = checking {
            tokio::spawn(
                stop.clone().run_until_cancelled_owned(checking.run(courier.clone(), asked)),
            );
        }
        Producer(Arc::new(Inner {
            id,
            lanes: Arc::new(Lanes::new(courier.clone())),
            courier,
            choice,
            compression,
            buffer: Arc::new(Semaphore::new(buffer_bytes as usize)),
            buffer_bytes,
            requests,
            transaction_topics: topics.unwrap_or_default(),
            _stop: stop.drop_guard(),
        }))
    }
}

/// Sends to any topic. Make one and share it: a clone is cheap.
///
/// Messages for one queue that gather while an earlier request is under way go together in the next, so it
/// batches under load and adds no delay without.
///
/// ```no_run
/// # use kerolox_client::{Client, Message};
/// # async fn example() -> Result<(), kerolox_client::SendError> {
/// let producer = Client::from_env().producer().build();
/// let mut pending = Vec::new();
/// for number in 0..10_000 {
///     pending.push(producer.enqueue(Message::new("orders", number.to_string())).await?);
/// }
/// for receipt in pending {
///     receipt.await?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Producer(Arc<Inner>);

struct Inner {
    id: String,
    courier: Arc<Courier>,
    lanes: Arc<Lanes>,
    choice: QueueChoice,
    compression: Compression,
    buffer: Arc<Semaphore>,
    buffer_bytes: u32,
    requests: Arc<Requests>,
    transaction_topics: Vec<String>,
    _stop: DropGuard,
}

/// A send that is under way. It goes on if this is dropped.
pub struct Pending(oneshot::Receiver<Result<Receipt, SendError>>);

impl Future for Pending {
    type Output = Result<Receipt, SendError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let abandoned = |_| {
            Err(SendError {
                cause: Error::Invalid("the runtime has shut down"),
                may_have_been_stored: true,
            })
        };
        Pin::new(&mut self.0).poll(context).map(|sent| sent.unwrap_or_else(abandoned))
    }
}

impl Producer {
    /// Returns once a broker has stored it. A topic that does not exist is created, if the brokers allow that.
    pub async fn send(&self, message: Message) -> Result<Receipt, SendError> {
        self.enqueue(message).await?.await
    }

    /// Waits only for room in the buffer, so that many sends can be under way at once.
    pub async fn enqueue(&self, message: Message) -> Result<Pending, SendError> {
        let (queue, outgoing) = self.prepare(message).await?;
        let room = self.room_for(outgoing.buffered_bytes()).await;
        Ok(Pending(self.0.lanes.push(queue, outgoing, room)))
    }

    /// Like [`Producer::enqueue`], for a message whose loss is only worth a line in the log.
    pub async fn send_one_way(&self, message: Message) -> Result<(), SendError> {
        self.enqueue(message).await.map(drop)
    }

    /// Stores all of them or none, one after another in one queue. They must have one topic and no delay, and any
    /// order keys must choose one queue. They are not compressed.
    pub async fn send_batch(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<Receipt>, SendError> {
        let messages = Vec::from_iter(messages);
        let Some(first) = messages.first() else { return Ok(Vec::new()) };
        if messages.iter().any(|message| message.topic != first.topic || message.is_delayed) {
            return Err(
                Error::Invalid("a batch's messages must have one topic and no delay").into()
            );
        }
        let (mut queue, mut is_pinned) = self.choose(first).await?;
        for message in messages[1..].iter().filter(|message| self.0.choice.pins(message)) {
            let (own, _) = self.choose(message).await?;
            if is_pinned && own != queue {
                return Err(Error::Invalid("a batch's messages belong in different queues").into());
            }
            (queue, is_pinned) = (own, true);
        }
        let check = |message| Outgoing::new(message, Compression::None, is_pinned);
        let messages = messages.into_iter().map(check).collect::<Result<Vec<_>, _>>()?;
        let _room = self.room_for(messages.iter().map(Outgoing::buffered_bytes).sum()).await;
        self.0.lanes.deliver(queue, Request::of(&messages)).await
    }

    /// Returns once every send that has been begun has ended, well or not.
    pub async fn flush(&self) {
        drop(self.room_for(usize::MAX).await);
    }

    /// Drops a message that is still waiting for its time. Apache's brokers need `recallMessageEnable=true`.
    pub async fn recall(&self, handle: &str) -> Result<(), Error> {
        let text =
            URL_SAFE_PAD_INDIFFERENT.decode(handle).ok().and_then(|it| String::from_utf8(it).ok());
        let words = Vec::from_iter(text.iter().flat_map(|text| text.split(' ')));
        let ["v1", topic, broker, ..] = words[..] else {
            return Err(Error::Invalid("that is not a recall handle"));
        };
        let courier = &self.0.courier;
        let write = |frame: FrameWriter| {
            frame
                .text("producerGroup", &courier.group)
                .text("topic", topic)
                .text("recallHandle", handle)
                .finish(&[])
        };
        courier.call_master((topic, broker), request::RECALL_MESSAGE, write).await
    }

    async fn prepare(&self, message: Message) -> Result<(Queue, Outgoing), SendError> {
        let (queue, is_pinned) = self.choose(&message).await?;
        Ok((queue, Outgoing::new(message, self.0.compression, is_pinned)?))
    }

    /// With whether a retry must keep to that queue.
    async fn choose(&self, message: &Message) -> Result<(Queue, bool), SendError> {
        let Inner { courier, choice, .. } = &*self.0;
        // Whatever becomes of the request for a route, no message has been sent.
        let unsent = |cause| SendError { cause, may_have_been_stored: false };
        let route = courier.writable_route(&message.topic).await.map_err(unsent)?;
        choice.choose(message, &route, courier).map_err(unsent)
    }

    async fn room_for(&self, bytes: usize) -> OwnedSemaphorePermit {
        let bytes = bytes.min(self.0.buffer_bytes as usize) as u32;
        self.0.buffer.clone().acquire_many_owned(bytes).await.expect("it is never closed")
    }
}
