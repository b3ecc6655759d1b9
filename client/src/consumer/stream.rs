//! Consuming as a stream, with the caller deciding when to commit.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use foldhash::HashMap;
use futures_util::future::try_join_all;
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;

use super::claim::Claim;
use super::member::Member;
use super::{Consumer, Sink, pulling};
use crate::delivery::Sealed;
use crate::{Delivery, Error, Position, Queue};

const BUFFERED_MESSAGES: usize = 32;

struct Item {
    claim: Arc<Claim>,
    /// The claim's counts when this was read.
    seeks: u64,
    upsets: u64,
    message: Sealed,
}

/// Where the stream is in a queue, until that is committed.
struct Place {
    claim: Arc<Claim>,
    upsets: u64,
    offset: u64,
}

impl Place {
    fn new(claim: Arc<Claim>, offset: u64) -> Self {
        claim.uncommitted.send_modify(|count| *count += 1);
        Self { upsets: claim.upsets.load(Relaxed), claim, offset }
    }

    /// A lock is kept for this, even once its queue is being given up.
    fn may_be_committed(&self) -> bool {
        let claim = &self.claim;
        claim.upsets.load(Relaxed) == self.upsets
            && (!claim.ending.is_cancelled() || claim.needs_lock() && claim.is_trusted())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.claim.uncommitted.send_modify(|count| *count -= 1);
    }
}

impl Sink for mpsc::Sender<Item> {
    const FINISHES: bool = false;

    async fn take(&self, claim: &Arc<Claim>, message: Sealed) -> bool {
        let (seeks, upsets) = (claim.seeks_followed.load(Relaxed), claim.upsets.load(Relaxed));
        let item = Item { claim: claim.clone(), seeks, upsets, message };
        claim.wait_until_trusted().await && self.send(item).await.is_ok()
    }
}

/// The messages of this member's queues, each queue's in order. It never ends, and an error in it is for one
/// message that cannot be read.
///
/// ```no_run
/// # use kerolox_client::{Client, Filter};
/// # async fn example() -> Result<(), kerolox_client::Error> {
/// let client = Client::from_env();
/// let mut orders = client.consumer("audit").subscribe("orders", Filter::all()).stream().await?;
/// loop {
///     println!("{:?}", orders.receive().await?.body());
///     orders.commit().await?;
/// }
/// # }
/// ```
pub struct Deliveries {
    consumer: Consumer,
    items: mpsc::Receiver<Item>,
    places: HashMap<Queue, Place>,
}

impl Deliveries {
    pub(super) fn start(member: Arc<Member>) -> Self {
        let (sender, items) = mpsc::channel(BUFFERED_MESSAGES);
        let sink = Arc::new(sender);
        let consumer = Consumer::start(member, move |claim| pulling::run(claim, sink.clone()));
        Self { consumer, items, places: HashMap::default() }
    }

    /// The stream's next item. It can be cancelled without losing one.
    pub async fn receive(&mut self) -> Result<Delivery, Error> {
        self.next().await.unwrap_or(Err(Error::Invalid("the consumer's task has ended")))
    }

    /// Records that the group is done with everything that the stream has given. A queue that has since gone to
    /// another member is left out, and that member repeats what was not committed. An ordered stream
    /// keeps a queue's lock until this is called, for up to 30 s.
    pub async fn commit(&mut self) -> Result<(), Error> {
        self.places.retain(|_, place| place.may_be_committed());
        try_join_all(self.places.values().map(|place| place.claim.commit(place.offset))).await?;
        if let Some(offsets) = &self.consumer.member.local_offsets {
            offsets.save().await?;
        }
        self.places.clear();
        Ok(())
    }

    /// The queue's next message is then the one at that position, which the next commit records.
    pub async fn seek(&mut self, queue: &Queue, position: Position) -> Result<(), Error> {
        let claim =
            self.consumer.member.claim(queue).ok_or_else(|| Error::NotAssigned(queue.clone()))?;
        let offset = claim.source.offset_of(position).await?;
        claim.seek_to(offset);
        self.places.insert(queue.clone(), Place::new(claim, offset));
        Ok(())
    }

    /// The queues that it has now. There are none until its first rebalance, just after it starts.
    pub fn queues(&self) -> Vec<Queue> {
        self.consumer.queues()
    }

    /// Leaves the group. Only [`Deliveries::commit`] commits.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.places);
        self.consumer.stop().await
    }
}

impl Stream for Deliveries {
    type Item = Result<Delivery, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        while let Some(Item { claim, seeks, upsets, message }) =
            ready!(self.items.poll_recv(context))
        {
            let is_current = (claim.seek.borrow().0, claim.upsets.load(Relaxed)) == (seeks, upsets);
            let (queue, offset) = (message.delivery.queue(), message.delivery.offset);
            if !is_current || claim.ending.is_cancelled() {
                continue;
            } else if !claim.is_trusted() {
                // It is read again, if the lock comes back.
                claim.seek_to(offset);
                continue;
            }
            let next = offset.saturating_add(1);
            match self
                .places
                .get_mut(queue)
                .filter(|it| Arc::ptr_eq(&it.claim, &claim) && it.upsets == upsets)
            {
                Some(place) => place.offset = next,
                None => _ = self.places.insert(queue.clone(), Place::new(claim, next)),
            }
            return Poll::Ready(Some(message.open()));
        }
        Poll::Ready(None)
    }
}
