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
    /// How many seeks its queue's task had followed when it read this.
    seeks: u64,
    message: Sealed,
}

impl Sink for mpsc::Sender<Item> {
    const FINISHES: bool = false;

    async fn take(&self, claim: &Arc<Claim>, message: Sealed) -> bool {
        let item =
            Item { claim: claim.clone(), seeks: claim.seeks_followed.load(Relaxed), message };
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
    /// For each queue that has moved since the last commit, where it now is.
    positions: HashMap<Queue, (Arc<Claim>, u64)>,
}

impl Deliveries {
    pub(super) fn start(member: Arc<Member>) -> Self {
        let (sender, items) = mpsc::channel(BUFFERED_MESSAGES);
        let sink = Arc::new(sender);
        let consumer = Consumer::start(member, move |claim| pulling::run(claim, sink.clone()));
        Self { consumer, items, positions: HashMap::default() }
    }

    /// The stream's next item. It can be cancelled without losing one.
    pub async fn receive(&mut self) -> Result<Delivery, Error> {
        self.next().await.unwrap_or(Err(Error::Invalid("the consumer's task has ended")))
    }

    /// Records that the group is done with everything that the stream has given. A queue that has since gone to
    /// another member is left out, and that member repeats what was not committed.
    pub async fn commit(&mut self) -> Result<(), Error> {
        self.positions.retain(|_, (claim, _)| !claim.ending.is_cancelled());
        let own = self.positions.values().filter(|(claim, _)| claim.is_trusted());
        try_join_all(own.map(|(claim, offset)| claim.commit(*offset))).await?;
        if let Some(offsets) = &self.consumer.member.local_offsets {
            offsets.save().await?;
        }
        self.positions.retain(|_, (claim, _)| !claim.is_trusted());
        Ok(())
    }

    /// The queue's next message is then the one at that position, which the next commit records.
    pub async fn seek(&mut self, queue: &Queue, position: Position) -> Result<(), Error> {
        let claim =
            self.consumer.member.claim(queue).ok_or_else(|| Error::NotAssigned(queue.clone()))?;
        let offset = claim.source.offset_of(position).await?;
        claim.seek.send_modify(|(count, to)| (*count, *to) = (*count + 1, offset));
        self.positions.insert(queue.clone(), (claim, offset));
        Ok(())
    }

    /// The queues that it has now. There are none until its first rebalance, just after it starts.
    pub fn queues(&self) -> Vec<Queue> {
        self.consumer.queues()
    }

    /// Leaves the group. Only [`Deliveries::commit`] commits.
    pub async fn stop(self) -> Result<(), Error> {
        self.consumer.stop().await
    }
}

impl Stream for Deliveries {
    type Item = Result<Delivery, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        while let Some(Item { claim, seeks, message }) = ready!(self.items.poll_recv(context)) {
            if !claim.ending.is_cancelled() && claim.seek.borrow().0 == seeks {
                let next = (claim, message.delivery.offset.saturating_add(1));
                match self.positions.get_mut(message.delivery.queue()) {
                    Some(position) => *position = next,
                    None => _ = self.positions.insert(message.delivery.queue().clone(), next),
                }
                return Poll::Ready(Some(message.open()));
            }
        }
        Poll::Ready(None)
    }
}
