//! The requests that read one queue and keep a group's place in it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use kerolox_wire::code::{request, response};
use kerolox_wire::pull::{PullReply, PullRequest, WANTS_MORE_FIELD};
use kerolox_wire::{FrameWriter, Refusal, record};

use crate::connection::Received;
use crate::delivery::{Origin, Parcel, Sealed};
use crate::name_servers::NameServers;
use crate::pool::Pool;
use crate::{Error, Filter, Queue, epoch_ms};

/// How long a broker may hold a request while it has no message.
pub(crate) const LONG_POLL: Duration = Duration::from_secs(15);
/// A long poll that comes back with nothing sooner has not been held, and must not be repeated without a pause.
pub(crate) const AT_ONCE: Duration = Duration::from_millis(100);
/// Apache's broker gives 32 at the most, on its default settings.
const MESSAGES_PER_PULL: u32 = 256;
const BYTES_PER_PULL: u32 = 256 << 10;

/// A place in a queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Position {
    /// The oldest message that is still kept.
    #[default]
    Beginning,
    /// After the newest.
    End,
    /// The first message that was stored at or after this time.
    Time(SystemTime),
    Offset(u64),
}

pub(crate) struct Source {
    pub name_servers: Arc<NameServers>,
    pub pool: Arc<Pool>,
    pub origin: Arc<Origin>,
    pub group: Arc<str>,
    pub filter: Arc<Filter>,
}

#[derive(Clone, Copy)]
pub(crate) struct Pull {
    pub offset: u64,
    /// The broker id to ask.
    pub replica: u64,
    pub wait: Duration,
}

pub(crate) struct Pulled {
    pub reply: PullReply,
    /// The offset is not in the queue, or the group has been reset.
    pub has_moved: bool,
    pub messages: Vec<Sealed>,
}

impl Source {
    pub fn queue(&self) -> &Queue {
        &self.origin.queue
    }

    pub async fn pull(&self, Pull { offset, replica, wait }: Pull) -> Result<Pulled, Error> {
        let (queue, filter) = (self.queue(), &*self.filter);
        let route = self.name_servers.route(&queue.topic).await?;
        let address = route.replica(&queue.broker, replica)?;
        let request = PullRequest {
            group: &self.group,
            topic: &queue.topic,
            queue_id: queue.id,
            offset: offset as i64,
            max_messages: MESSAGES_PER_PULL,
            max_bytes: Some(BYTES_PER_PULL),
            commit_offset: None,
            wait_ms: wait.as_millis() as u64,
            expression: Some(&filter.expression),
            expression_type: filter.kind,
            subscription_version: 0,
        };
        let write =
            |frame: FrameWriter| request.write(frame).boolean(WANTS_MORE_FIELD, true).finish(&[]);
        let asked = Instant::now();
        let received = self.pool.poll(address, request::PULL_MESSAGE, wait, write).await?;
        let is_from_master = route.master(&queue.broker).is_ok_and(|master| master == address);
        let pulled = received.read(|reply| {
            use response::{PULL_NOT_FOUND, PULL_OFFSET_MOVED, PULL_RETRY_IMMEDIATELY, SUCCESS};
            // A slave may only be behind, or may keep less.
            let has_moved = reply.head.code == PULL_OFFSET_MOVED && is_from_master;
            if !has_moved
                && ![SUCCESS, PULL_NOT_FOUND, PULL_RETRY_IMMEDIATELY].contains(&reply.head.code)
            {
                return Err(Refusal::from_reply(reply).into());
            }
            let parcel =
                Arc::new(Parcel { origin: self.origin.clone(), bytes: received.0.clone() });
            let mut messages = Vec::new();
            for record in record::iter(reply.body) {
                let record = record.ok_or_else(|| Error::bad_reply("a record is malformed"))?;
                if filter.lets_through(record.properties) {
                    messages.push(Sealed::new(parcel.clone(), &record));
                }
            }
            Ok(Pulled { reply: PullReply::parse(reply.fields)?, has_moved, messages })
        })?;
        if pulled.reply.next_offset == offset && !wait.is_zero() && asked.elapsed() < AT_ONCE {
            tokio::time::sleep(AT_ONCE).await;
        }
        Ok(pulled)
    }

    pub async fn stored_offset(&self) -> Result<Option<u64>, Error> {
        let write = |frame: FrameWriter| frame.boolean("setZeroIfNotFound", false).finish(&[]);
        match self.ask_offset(request::QUERY_CONSUMER_OFFSET, write).await {
            Err(error) if error.code() == Some(response::QUERY_NOT_FOUND) => Ok(None),
            offset => offset.map(Some),
        }
    }

    pub async fn offset_of(&self, position: Position) -> Result<u64, Error> {
        let (code, time) = match position {
            Position::Offset(offset) => return Ok(offset),
            Position::Beginning => (request::GET_MIN_OFFSET, 0),
            Position::End => (request::GET_MAX_OFFSET, 0),
            Position::Time(time) => (request::SEARCH_OFFSET_BY_TIMESTAMP, epoch_ms(time)),
        };
        self.ask_offset(code, |frame| frame.number("timestamp", time).finish(&[])).await
    }

    pub async fn commit(&self, offset: u64) -> Result<(), Error> {
        let write =
            |frame: FrameWriter| self.name_queue(frame).number("commitOffset", offset).finish(&[]);
        self.call_master(request::UPDATE_CONSUMER_OFFSET, write).await?.success(|_| Ok(()))
    }

    pub async fn call_master(
        &self,
        code: i32,
        write: impl FnOnce(FrameWriter),
    ) -> Result<Received, Error> {
        let route = self.name_servers.route(&self.queue().topic).await?;
        self.pool.call(route.master(&self.queue().broker)?, code, write).await
    }

    async fn ask_offset(&self, code: i32, finish: impl FnOnce(FrameWriter)) -> Result<u64, Error> {
        let route = self.name_servers.route(&self.queue().topic).await?;
        let address = route.replica(&self.queue().broker, 0)?;
        let received =
            self.pool.call(address, code, |frame| finish(self.name_queue(frame))).await?;
        received.success(|reply| Ok(reply.fields.value("offset")?))
    }

    fn name_queue<'out>(&self, frame: FrameWriter<'out>) -> FrameWriter<'out> {
        let Queue { topic, id, .. } = self.queue();
        frame.text("consumerGroup", &self.group).text("topic", topic).number("queueId", *id)
    }
}
