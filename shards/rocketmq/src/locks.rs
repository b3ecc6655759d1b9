//! Queue locks, which a consumer takes before it consumes a queue in order.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;
use kerolox_broker::{Claimant, Error, MAX_QUEUES, Place};
use kerolox_wire::body::{self, LockReply, LockRequest, MessageQueue};
use kerolox_wire::{Frame, names};

use crate::json;
use crate::refused::Refused;
use crate::session::Session;

impl Session {
    pub async fn lock(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, LockRequest { consumer_group, client_id, queues }) = (frame.head, parse(frame)?);
        let group = self.group(&consumer_group).await?.id;
        self.ordered_groups.borrow_mut().insert(group);
        let (name, client_id) = (Arc::<str>::from(consumer_group), Arc::<str>::from(client_id));
        self.later(head, async move |session| {
            let lock = async |queue: MessageQueue| {
                let claimant = Claimant {
                    peer: session.peer,
                    group: name.clone(),
                    client_id: client_id.clone(),
                };
                let granted =
                    session.front.broker.lock(session.place_to_lock(&queue)?, claimant).await;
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
        for place in queues.iter().filter_map(|queue| self.place_to_lock(queue)) {
            self.front.broker.unlock(place, group.clone(), client_id.clone());
        }
        self.succeed(frame.head)
    }

    fn place_to_lock(&self, queue: &MessageQueue) -> Option<Place> {
        self.place_of(&queue.topic, queue.queue_id as u32).ok()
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
