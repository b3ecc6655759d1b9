//! Queue locks, which a consumer takes before it consumes a queue in order.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;
use kerolox_broker::{Claimant, Error, MAX_QUEUES, Place};
use kerolox_wire::body::{self, LockReply, LockRequest, MessageQueue};
use kerolox_wire::{Frame, names};

use crate::json;
use crate::session::Session;
use kerolox_messaging::Allowance;
use kerolox_messaging::Refused;

/// About what a claim and its note take, besides their names.
const CLAIM_BYTES: usize = 512;

thread_local! {
    /// For the claims that have yet to be answered, which a stalled disk would let pile up.
    static CLAIMING: Rc<Allowance> = Allowance::new(64 << 20);
}

impl Session {
    pub async fn lock(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, LockRequest { consumer_group, client_id, queues }) = (frame.head, parse(frame)?);
        let group = self.messaging.group(&consumer_group).await?.id;
        self.ordered_groups.borrow_mut().insert(group);
        let (name, client_id) = (Arc::<str>::from(consumer_group), Arc::<str>::from(client_id));
        let queues = self.distinct_places(queues);
        let bytes = frame.length + queues.len() * (CLAIM_BYTES + name.len() + client_id.len());
        // The connection is not read meanwhile, which slows it and keeps its unlocks behind this.
        let share = CLAIMING.with(Rc::clone).take(bytes).await;
        self.later(head, async move |session| {
            let _share = share;
            let lock = async |(place, queue)| {
                let claimant = Claimant {
                    peer: session.peer,
                    group: name.clone(),
                    client_id: client_id.clone(),
                };
                let granted = session.messaging.broker.lock(place, claimant).await;
                granted.is_ok_and(|granted| granted).then_some(queue)
            };
            let locked =
                join_all(queues.into_iter().map(lock)).await.into_iter().flatten().collect();
            session.succeed_with(head, &body::encode(&LockReply { locked }))
        })
    }

    pub fn unlock(&self, frame: &Frame) -> Result<(), Refused> {
        let LockRequest { consumer_group, client_id, queues } = parse(frame)?;
        let (group, client_id) = (Arc::<str>::from(consumer_group), Arc::<str>::from(client_id));
        for (place, _) in self.distinct_places(queues) {
            self.messaging.broker.unlock(place, group.clone(), client_id.clone());
        }
        self.succeed(frame.head)
    }

    /// The queues that exist, each once.
    fn distinct_places(&self, queues: Vec<MessageQueue>) -> Vec<(Place, MessageQueue)> {
        let mut seen = HashSet::new();
        let placed = queues.into_iter().filter_map(|queue| {
            Some((self.messaging.place(&queue.topic, queue.queue_id as u32).ok()?, queue))
        });
        placed.filter(|(place, _)| seen.insert(place.queue)).collect()
    }
}

fn parse(frame: &Frame) -> Result<LockRequest, Refused> {
    let request: LockRequest = json::decode(frame)?;
    names::check_client_id(&request.client_id)?;
    if request.queues.len() > MAX_QUEUES as usize {
        Err(Error::TooManyQueues.into())
    } else {
        Ok(request)
    }
}
