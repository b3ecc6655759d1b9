//! The messages that are waiting for each queue.
//!
//! A queue has one request under way at a time, since Apache's broker may store those that overlap in any
//! order. What gathers meanwhile goes in the next.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::courier::{Courier, Request};
use super::outgoing::Outgoing;
use crate::{Error, Queue, Receipt, SendError};

const BATCH_BYTES: usize = 512 << 10;
/// Far fewer than make Apache's broker say that it is busy.
const DELAYED_IN_FLIGHT: usize = 128;

type Sent = Result<Receipt, SendError>;

struct Ticket(oneshot::Sender<Sent>);

impl Ticket {
    fn end(self, sent: Sent) {
        if let Err(Err(error)) = self.0.send(sent) {
            tracing::warn!(%error, "a send that nobody was waiting for has failed");
        }
    }
}

/// The lane sends nothing until this is dropped.
pub(super) struct Turn {
    _held: oneshot::Sender<Infallible>,
}

enum Waiting {
    Message(Outgoing, Ticket, OwnedSemaphorePermit),
    /// Somebody who makes a request of their own.
    Turn(oneshot::Sender<Result<Turn, SendError>>),
}

pub(super) struct Lanes {
    courier: Arc<Courier>,
    /// A queue is here for as long as a task is sending to it.
    waiting: Mutex<HashMap<Queue, VecDeque<Waiting>>>,
    delayed: Semaphore,
}

impl Lanes {
    pub fn new(courier: Arc<Courier>) -> Self {
        Self { courier, waiting: Mutex::default(), delayed: Semaphore::new(DELAYED_IN_FLIGHT) }
    }

    pub fn push(
        self: &Arc<Self>,
        queue: Queue,
        message: Outgoing,
        room: OwnedSemaphorePermit,
    ) -> oneshot::Receiver<Sent> {
        let (reply, replied) = oneshot::channel();
        let ticket = Ticket(reply);
        // No broker takes it in a batch, and its time decides its order.
        if message.is_delayed {
            let lanes = self.clone();
            tokio::spawn(async move {
                let _held = (room, lanes.delayed.acquire().await);
                ticket.end(lanes.courier.deliver_one(queue, &message).await);
            });
        } else {
            self.join(queue, Waiting::Message(message, ticket, room));
        }
        replied
    }

    /// Sends a request as it is. If it is pinned, that is after what is already waiting for its queue.
    pub async fn deliver(
        self: &Arc<Self>,
        queue: Queue,
        request: Request<'_>,
    ) -> Result<Vec<Receipt>, SendError> {
        let mut _turn = None;
        if request.messages[0].is_pinned {
            let (give, given) = oneshot::channel();
            self.join(queue.clone(), Waiting::Turn(give));
            _turn = Some(given.await.map_err(|_| Error::Invalid("the runtime has shut down"))??);
        }
        self.courier.deliver(queue, request).await
    }

    fn join(self: &Arc<Self>, queue: Queue, next: Waiting) {
        match self.waiting.lock().entry(queue) {
            Entry::Occupied(lane) => lane.into_mut().push_back(next),
            Entry::Vacant(lane) => {
                tokio::spawn(self.clone().drain(lane.key().clone()));
                lane.insert([next].into());
            }
        }
    }

    async fn drain(self: Arc<Self>, queue: Queue) {
        while let Some(first) = self.next_or_end(&queue) {
            match first {
                Waiting::Turn(give) => {
                    let (_held, released) = oneshot::channel();
                    drop(give.send(Ok(Turn { _held })));
                    let _ = released.await;
                }
                Waiting::Message(message, ticket, mut room) => {
                    let (messages, tickets) = self.gather(&queue, (message, ticket), &mut room);
                    self.send(&queue, &messages, tickets).await;
                }
            }
        }
    }

    fn next_or_end(&self, queue: &Queue) -> Option<Waiting> {
        let mut waiting = self.waiting.lock();
        waiting.get_mut(queue)?.pop_front().or_else(|| waiting.remove(queue).and(None))
    }

    fn gather(
        &self,
        queue: &Queue,
        (first, ticket): (Outgoing, Ticket),
        room: &mut OwnedSemaphorePermit,
    ) -> (Vec<Outgoing>, Vec<Ticket>) {
        let (mut bytes, mut messages, mut tickets) =
            (first.buffered_bytes(), vec![first], vec![ticket]);
        let mut waiting = self.waiting.lock();
        let Some(lane) = waiting.get_mut(queue) else { return (messages, tickets) };
        while let Some(Waiting::Message(next, ticket, own_room)) = lane.pop_front_if(|next| {
            matches!(next, Waiting::Message(next, ..) if bytes + next.buffered_bytes() <= BATCH_BYTES && next.can_go_with(&messages[0]))
        }) {
            bytes += next.buffered_bytes();
            messages.push(next);
            tickets.push(ticket);
            room.merge(own_room);
        }
        (messages, tickets)
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing], tickets: Vec<Ticket>) {
        let mut tickets = tickets.into_iter();
        let mut error = match self.courier.deliver(queue.clone(), Request::of(messages)).await {
            Ok(receipts) => {
                return receipts
                    .into_iter()
                    .zip(tickets)
                    .for_each(|(it, ticket)| ticket.end(Ok(it)));
            }
            Err(error) => error,
        };
        // One message must not fail those that only happened to go with it. Some topics take no batches at all.
        if messages.len() > 1 && error.cause.is_illegal() {
            for (message, ticket) in messages.iter().zip(&mut tickets) {
                let mut sent = self.courier.deliver_one(queue.clone(), message).await;
                if let Err(own) = &mut sent {
                    own.may_have_been_stored |= error.may_have_been_stored;
                    error.cause = own.cause.clone();
                }
                ticket.end(sent);
                if error.cause.is_passing() {
                    break;
                }
            }
        }
        if error.cause.is_passing() {
            self.fail_waiting(queue, &error.cause);
        }
        tickets.for_each(|ticket| ticket.end(Err(error.clone())));
    }

    /// After an outage has outlasted the retries. They would otherwise overtake what has failed, and each batch
    /// would wait as long again.
    fn fail_waiting(&self, queue: &Queue, cause: &Error) {
        let unsent = || SendError { cause: cause.clone(), may_have_been_stored: false };
        let lane = self.waiting.lock().get_mut(queue).map(std::mem::take);
        for waiting in lane.into_iter().flatten() {
            match waiting {
                Waiting::Message(_, ticket, _room) => ticket.end(Err(unsent())),
                Waiting::Turn(give) => drop(give.send(Err(unsent()))),
            }
        }
    }
}
