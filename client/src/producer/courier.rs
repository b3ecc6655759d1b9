//! Takes a send to a broker, and to another if that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kerolox_wire::code::request;
use kerolox_wire::names::{self, AUTO_CREATE_TOPIC};
use kerolox_wire::send::{SendReply, SendRequest};
use kerolox_wire::{Frame, FrameWriter, batch};
use parking_lot::Mutex;

use super::outgoing::Outgoing;
use crate::pool::Pool;
use crate::route::{NEW_TOPIC_QUEUES, Route};
use crate::{Client, Error, Queue, Receipt, SendError};

/// How long a broker is passed over, unless there is no other or it has since answered well.
const AVOIDED_AFTER_FAILURE: Duration = Duration::from_secs(30);
const AVOIDED_AFTER_DELAY: Duration = Duration::from_secs(5);
const SLOW: Duration = Duration::from_millis(550);
const ROUTE_POLL: Duration = Duration::from_millis(100);

/// One or more messages that are stored together or not at all.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub code: i32,
    pub messages: &'a [Outgoing],
}

impl<'a> Request<'a> {
    pub fn of(messages: &'a [Outgoing]) -> Self {
        let code = if messages.len() == 1 {
            request::SEND_MESSAGE_V2
        } else {
            request::SEND_BATCH_MESSAGE
        };
        Self { code, messages }
    }

    fn write(self, frame: FrameWriter, group: &str, queue: &Queue) {
        let (first, is_batch) = (&self.messages[0], self.messages.len() > 1);
        let header = SendRequest {
            producer_group: group.as_bytes(),
            topic: &queue.topic,
            default_topic: AUTO_CREATE_TOPIC.as_bytes(),
            default_queues: NEW_TOPIC_QUEUES as i32,
            queue_id: queue.id as i32,
            sys_flag: first.sys_flag,
            born_ms: first.born_ms as i64,
            properties: if is_batch { &[] } else { &first.properties },
            batch: is_batch,
            ..SendRequest::default()
        };
        if !is_batch {
            return header.write(frame).finish(&first.body);
        }
        let members = self.messages.iter().map(|it| batch::Member {
            flag: 0,
            body: &it.body,
            properties: &it.properties,
        });
        let out = header.write(frame).finish_header(members.clone().map(|it| it.length()).sum());
        members.for_each(|member| member.write(out));
    }

    fn read(self, reply: &Frame, queue: &Queue) -> Result<Vec<Receipt>, Error> {
        let recall_handle = reply.fields.optional_text("recallHandle")?;
        let SendReply { offset_ids, queue_id, first_offset } = SendReply::parse(reply.fields)?;
        let mut offset_ids = str::from_utf8(offset_ids).map_err(Error::bad_reply)?.split(',');
        let receipt = |(index, message): (usize, &Outgoing)| Receipt {
            id: message.id.clone(),
            queue: Queue { id: queue_id, ..queue.clone() },
            offset: first_offset.wrapping_add(index as u64),
            offset_id: offset_ids.next().unwrap_or_default().to_owned(),
            recall_handle: recall_handle.map(str::to_owned),
        };
        Ok(self.messages.iter().enumerate().map(receipt).collect())
    }
}

pub(super) struct Courier {
    pub client: Client,
    pub pool: Pool,
    pub group: String,
    retries: u32,
    /// By address, so that a broker's next master starts with a clean record.
    avoided_until: Mutex<HashMap<String, Instant>>,
}

impl Courier {
    pub fn new(client: Client, pool: Pool, group: String, retries: u32) -> Self {
        Self { client, pool, group, retries, avoided_until: Mutex::default() }
    }

    /// If no broker has a master, it waits a while for an election.
    pub async fn writable_route(&self, topic: &str) -> Result<Arc<Route>, Error> {
        let topic = self.client.namespace.wrap(topic);
        names::check_topic(&topic)?;
        let route = self.client.name_servers.route(&topic).await?;
        if !route.writable.is_empty() {
            return Ok(route);
        }
        Box::pin(
            self.wait_for_route(&topic, self.pool.access.timeout, |route| {
                !route.writable.is_empty()
            }),
        )
        .await
    }

    /// The first from `turn` on whose broker is not being avoided.
    pub fn sound_queue<'a>(&self, route: &'a Route, turn: usize) -> Option<&'a Queue> {
        let queues = &route.writable;
        let first = queues.get(turn.checked_rem(queues.len())?)?;
        if self.is_sound(route, first) {
            return Some(first);
        }
        // Evenly, and not all to the queue that follows that broker's.
        let sound = Vec::from_iter(queues.iter().filter(|queue| self.is_sound(route, queue)));
        fastrand::choice(sound)
    }

    fn is_sound(&self, route: &Route, queue: &Queue) -> bool {
        let mut avoided = self.avoided_until.lock();
        if !avoided.is_empty() {
            let now = Instant::now();
            avoided.retain(|_, until| *until > now);
        }
        route.master(&queue.broker).is_ok_and(|address| !avoided.contains_key(address))
    }

    pub async fn deliver_one(
        &self,
        queue: Queue,
        message: &Outgoing,
    ) -> Result<Receipt, SendError> {
        Ok(self.deliver(queue, Request::of(std::slice::from_ref(message))).await?.remove(0))
    }

    pub async fn deliver(
        &self,
        mut queue: Queue,
        request: Request<'_>,
    ) -> Result<Vec<Receipt>, SendError> {
        let is_pinned = request.messages[0].is_pinned;
        let (mut retries, mut may_have_been_stored) = (0, false);
        loop {
            let cause = match self.attempt(&mut queue, is_pinned, request).await {
                Ok(receipts) => return Ok(receipts),
                Err(cause) => cause,
            };
            may_have_been_stored |= cause.may_have_stored();
            if retries == self.retries || !cause.is_passing() {
                return Err(SendError { cause, may_have_been_stored });
            }
            retries += 1;
            tracing::warn!(%queue, error = %cause, "a send has failed; trying again");
            // At once if there is somewhere else to go. Otherwise there is time for a restart or an election.
            let has_a_way = |route: &Route| {
                if is_pinned {
                    self.is_sound(route, &queue)
                } else {
                    self.sound_queue(route, 0).is_some()
                }
            };
            let patience = self.pool.access.timeout / 2 * retries.min(2);
            let _ = Box::pin(self.wait_for_route(&queue.topic, patience, has_a_way)).await;
        }
    }

    async fn attempt(
        &self,
        queue: &mut Queue,
        is_pinned: bool,
        request: Request<'_>,
    ) -> Result<Vec<Receipt>, Error> {
        let route = self.client.name_servers.route(&queue.topic).await?;
        if !is_pinned
            && !self.is_sound(&route, queue)
            && let Some(other) = self.sound_queue(&route, fastrand::usize(..))
        {
            queue.clone_from(other);
        }
        let (address, started) = (route.master(&queue.broker)?, Instant::now());
        let reply = self
            .pool
            .call(address, request.code, |frame| request.write(frame, &self.group, queue))
            .await;
        let receipts = reply.and_then(|reply| reply.success(|reply| request.read(reply, queue)));
        let (now, mut avoided) = (Instant::now(), self.avoided_until.lock());
        match &receipts {
            Err(error) if error.is_passing() => {
                avoided.insert(address.to_owned(), now + AVOIDED_AFTER_FAILURE)
            }
            _ if now - started >= SLOW => {
                avoided.insert(address.to_owned(), now + AVOIDED_AFTER_DELAY)
            }
            _ => avoided.remove(address),
        };
        receipts
    }

    /// Returns the last route, whether or not it is the one that was hoped for.
    async fn wait_for_route(
        &self,
        topic: &str,
        patience: Duration,
        is_good: impl Fn(&Route) -> bool,
    ) -> Result<Arc<Route>, Error> {
        let deadline = Instant::now() + patience;
        loop {
            let route = self.client.name_servers.doubt(topic).await?;
            if is_good(&route) || Instant::now() >= deadline {
                return Ok(route);
            }
            tokio::time::sleep(ROUTE_POLL).await;
        }
    }

    pub async fn call_master(
        &self,
        (topic, broker): (&str, &str),
        code: i32,
        write: impl FnOnce(FrameWriter),
    ) -> Result<(), Error> {
        let route = self.client.name_servers.route(topic).await?;
        self.pool.call(route.master(broker)?, code, write).await?.success(|_| Ok(()))
    }

    /// So that any of the topic's brokers can call on this producer. One that is down cannot anyway.
    pub async fn meet_brokers(&self, route: &Route) {
        futures_util::future::join_all(route.servers().map(|address| self.pool.connect(address)))
            .await;
    }
}
