//! A queue for as long as it is one member's, and what that member can ask about it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use kerolox_wire::FrameWriter;
use kerolox_wire::code::request;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Mode;
use super::member::Member;
use crate::delivery::Origin;
use crate::source::Source;
use crate::{Delivery, Error, Filter, Position, Queue};

/// A broker keeps a lock for 60 s, and Java's clients trust one for this long.
const LOCK_TRUSTED: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(500);
/// The delay level that sends a message to the dead letters.
pub(super) const DEAD: i32 = -1;

pub(super) struct Claim {
    pub member: Arc<Member>,
    pub source: Source,
    pub ending: CancellationToken,
    /// If it needs a lock, until when that is trusted. There is no time while it does not have it.
    locked_until: Option<watch::Sender<Option<Instant>>>,
    /// How many times a stream has sought, and where to last.
    pub seek: watch::Sender<(u64, u64)>,
    /// How many of those the queue's task has followed.
    pub seeks_followed: AtomicU64,
    /// How many times the broker has moved its offset or taken its lock, which voids all that was read before.
    pub upsets: AtomicU64,
    /// How many of a stream's places in it have yet to be committed.
    pub uncommitted: watch::Sender<usize>,
}

impl Claim {
    pub fn new(member: Arc<Member>, queue: Queue, filter: Arc<Filter>) -> Self {
        let Member { client, settings, pool, stopping, .. } = &*member;
        let source = Source {
            name_servers: client.name_servers.clone(),
            pool: pool.clone(),
            origin: Arc::new(Origin { queue, namespace: client.namespace.clone() }),
            group: settings.group.clone(),
            filter,
        };
        let needs_lock = settings.mode == Mode::Ordered && !settings.is_broadcast;
        let locked_until = needs_lock.then(|| watch::Sender::new(None));
        Self {
            source,
            ending: stopping.child_token(),
            locked_until,
            seek: watch::Sender::default(),
            seeks_followed: 0.into(),
            upsets: 0.into(),
            uncommitted: watch::Sender::default(),
            member,
        }
    }

    pub fn queue(&self) -> &Queue {
        self.source.queue()
    }

    /// After a request has failed, and before it is made again.
    pub async fn recover_from(&self, error: &Error) {
        tracing::warn!(queue = %self.queue(), %error, "trying on");
        tokio::time::sleep(RETRY).await;
        let _ = self.source.name_servers.doubt(&self.queue().topic).await;
        // A broker that has restarted has forgotten the group's members, and one that is gone has no queues.
        if let Error::Connect { .. } | Error::NoAnswer { .. } = error {
            self.member.notice.notify_one();
        }
    }

    pub async fn insist<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> T {
        loop {
            match attempt().await {
                Ok(answer) => return answer,
                Err(error) => self.recover_from(&error).await,
            }
        }
    }

    pub async fn stored_offset(&self) -> Result<Option<u64>, Error> {
        match &self.member.local_offsets {
            Some(offsets) => Ok(offsets.get(self.queue())),
            None => self.source.stored_offset().await,
        }
    }

    /// Where the group is, or is to start.
    pub async fn starting_offset(&self) -> Result<u64, Error> {
        let start = self.member.start_in(&self.queue().topic);
        self.source.offset_of(self.stored_offset().await?.map_or(start, Position::Offset)).await
    }

    pub async fn commit_the_end(&self) -> Result<(), Error> {
        self.commit(self.source.offset_of(Position::End).await?).await
    }

    pub async fn commit(&self, offset: u64) -> Result<(), Error> {
        match &self.member.local_offsets {
            Some(offsets) => offsets.set(self.queue(), offset),
            None => self.source.commit(offset).await?,
        }
        Ok(())
    }

    /// Takes or renews the lock, if it needs one. Returns false if another member has it.
    pub async fn lock(&self) -> Result<bool, Error> {
        let Some(locked_until) = &self.locked_until else { return Ok(true) };
        let asked = Instant::now();
        let is_granted =
            self.ask_for_lock(request::LOCK_BATCH_MQ).await?["lockOKMQSet"].get(0).is_some();
        locked_until.send_replace(is_granted.then_some(asked + LOCK_TRUSTED));
        Ok(is_granted)
    }

    /// Even if it does not know of having it, since a request may have been cut short. A broker checks whose it is.
    pub async fn unlock(&self) -> Result<(), Error> {
        if let Some(locked_until) = &self.locked_until {
            locked_until.send_replace(None);
            self.ask_for_lock(request::UNLOCK_BATCH_MQ).await?;
        }
        Ok(())
    }

    pub fn seek_to(&self, offset: u64) {
        self.seek.send_modify(|(count, to)| (*count, *to) = (*count + 1, offset));
    }

    pub fn needs_lock(&self) -> bool {
        self.locked_until.is_some()
    }

    /// Whether no other member can be at work on the queue, as far as that is promised.
    pub fn is_trusted(&self) -> bool {
        self.locked_until.as_ref().is_none_or(|until| *until.borrow() > Some(Instant::now()))
    }

    /// Returns false if the queue is being given up, or another member has its lock.
    pub async fn wait_until_trusted(&self) -> bool {
        if let Some(until) = self.locked_until.as_ref().filter(|_| !self.is_trusted()) {
            let mut renewals = until.subscribe();
            let is_decided =
                |until: &Option<Instant>| until.is_none_or(|until| until > Instant::now());
            Box::pin(
                self.ending
                    .run_until_cancelled(async { drop(renewals.wait_for(is_decided).await) }),
            )
            .await;
        }
        !self.ending.is_cancelled() && self.is_trusted()
    }

    async fn ask_for_lock(&self, code: i32) -> Result<serde_json::Value, Error> {
        let Queue { topic, broker, id } = self.queue();
        let queue = json!({ "topic": topic, "brokerName": broker, "queueId": id });
        let body = json!({ "consumerGroup": self.source.group, "clientId": self.member.id, "mqSet": [queue] });
        let reply = self
            .source
            .call_master(code, |frame| frame.finish(body.to_string().as_bytes()))
            .await?;
        reply.success(|reply| {
            if reply.body.is_empty() {
                Ok(json!({}))
            } else {
                serde_json::from_slice(reply.body).map_err(Error::bad_reply)
            }
        })
    }

    /// Has the broker copy a message to the group's retry topic after a delay level, or to its dead letters.
    pub async fn send_back(&self, message: &Delivery, level: i32) -> Result<(), Error> {
        let write = |frame: FrameWriter| {
            frame
                .text("group", &self.source.group)
                .number("offset", message.handle)
                .number("delayLevel", level)
                .text("originMsgId", message.id().unwrap_or_default())
                .text("originTopic", &self.queue().topic)
                // The count is this client's to keep.
                .number("maxReconsumeTimes", i32::MAX)
                .finish(&[]);
        };
        self.source.call_master(request::CONSUMER_SEND_MSG_BACK, write).await?.success(|_| Ok(()))
    }
}
