//! The messages that are waiting for each queue.
//!
//! A queue has one request under way at a time, since Apache's broker may store those that overlap in any
//! order. What gathers meanwhile goes in the next.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use kerolox_wire::code::response;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::courier::{Courier, Request};
use super::outgoing::Outgoing;
use crate::{Queue, Receipt, SendError, lock};

const BATCH_BYTES: usize = 512 << 10;

type Sent = Result<Receipt, SendError>;

struct Ticket {
    reply: oneshot::Sender<Sent>,
    _room: OwnedSemaphorePermit,
}

impl Ticket {
    fn end(self, sent: Sent) {
        if let Err(Err(error)) = self.reply.send(sent) {
            tracing::warn!(%error, "a send that nobody was waiting for has failed");
        }
    }
}

pub(super) struct Lanes {
    courier: Arc<Courier>,
    /// A queue is here for as long as a task is sending to it.
    waiting: Mutex<HashMap<Queue, VecDeque<(Outgoing, Ticket)>>>,
}

impl Lanes {
    pub fn new(courier: Arc<Courier>) -> Self {
        Self { courier, waiting: Mutex::default() }
    }

    pub fn push(
        self: &Arc<Self>,
        queue: Queue,
        message: Outgoing,
        room: OwnedSemaphorePermit,
    ) -> oneshot::Receiver<Sent> {
        let (reply, replied) = oneshot::channel();
        let ticket = Ticket { reply, _room: room };
        // No broker takes it in a batch, and its time decides its order.
        if message.is_delayed {
            let lanes = self.clone();
            tokio::spawn(
                async move { ticket.end(lanes.courier.deliver_one(queue, &message).await) },
            );
            return replied;
        }
        match lock(&self.waiting).entry(queue) {
            Entry::Occupied(lane) => lane.into_mut().push_back((message, ticket)),
            Entry::Vacant(lane) => {
                tokio::spawn(self.clone().drain(lane.key().clone()));
                lane.insert([(message, ticket)].into());
            }
        }
        replied
    }

    async fn drain(self: Arc<Self>, queue: Queue) {
        while let Some((messages, tickets)) = self.next_batch(&queue) {
            match self.courier.deliver(queue.clone(), Request::of(&messages)).await {
                Ok(receipts) => {
                    tickets.into_iter().zip(receipts).for_each(|(ticket, it)| ticket.end(Ok(it)))
                }
                // One message must not fail those that only happened to go with it.
                Err(error)
                    if messages.len() > 1
                        && error.cause.code() == Some(response::MESSAGE_ILLEGAL)
                        && !error.may_have_been_stored =>
                {
                    for (message, ticket) in messages.iter().zip(tickets) {
                        ticket.end(self.courier.deliver_one(queue.clone(), message).await);
                    }
                }
                Err(error) => tickets.into_iter().for_each(|ticket| ticket.end(Err(error.clone()))),
            }
        }
    }

    fn next_batch(&self, queue: &Queue) -> Option<(Vec<Outgoing>, Vec<Ticket>)> {
        let mut waiting = lock(&self.waiting);
        let lane = waiting.get_mut(queue)?;
        let Some((first, _)) = lane.front() else {
            waiting.remove(queue);
            return None;
        };
        let mut bytes = 0;
        let fits = |(next, _): &&(Outgoing, _)| {
            bytes += next.buffered_bytes();
            bytes <= BATCH_BYTES && next.can_go_with(first)
        };
        let count = lane.iter().take_while(fits).count();
        Some(lane.drain(..count.max(1)).unzip())
    }
}
