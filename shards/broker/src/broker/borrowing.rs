//! Borrowing messages from whichever of a topic's queues has some, waiting on all of them at once.
//!
//! A host that has nothing for a group says so, and says when that may have changed. So a core asks
//! only the queues that might have something, and a wait costs the hosts nothing.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use kerolox_runtime::{Condition, Now};

use crate::host::{Lack, ShareKey};
use crate::message::QueueRequest;
use crate::{Borrow, Broker, Error, Extension, GroupId, Lent, MAX_WAIT_MS, PeerId, Place};

/// How often waiting borrowers look at the clock.
const DEADLINE_CHECK_MS: u64 = 100;

#[derive(Default)]
pub(super) struct Borrowing {
    lacking: RefCell<HashMap<ShareKey, Lack>>,
    waiting: RefCell<HashMap<GroupId, Rc<Condition>>>,
    check_ms: Cell<u64>,
    /// Moves the first queue that is asked, so that none is starved.
    turn: Cell<usize>,
}

impl Borrowing {
    pub fn handle_lacking(&self, key: ShareKey, lack: Option<Lack>) {
        if let Some(lack) = lack {
            self.lacking.borrow_mut().insert(key, lack);
        } else {
            self.lacking.borrow_mut().remove(&key);
            self.waiting.borrow().get(&key.1).inspect(|group| group.changed());
        }
    }

    pub fn handle_tick(&self, now: Now) {
        if now.steady_ms >= self.check_ms.get() {
            self.check_ms.set(now.steady_ms + DEADLINE_CHECK_MS);
            self.waiting.borrow_mut().retain(|_, group| {
                group.changed();
                Rc::strong_count(group) > 1
            });
        }
    }

    fn lack(&self, place: Place, group: GroupId) -> Option<Lack> {
        self.lacking.borrow().get(&(place.queue, group)).copied()
    }
}

impl Broker {
    /// Leases messages from one of `places`, and returns its index. `None` if there were none in time.
    pub async fn borrow(
        &self,
        peer: PeerId,
        places: &[Place],
        wait_ms: u64,
        terms: impl Fn(Place) -> Borrow,
    ) -> Result<Option<(usize, Lent)>, Error> {
        let Some(group) = places.first().map(|&place| terms(place).group) else { return Ok(None) };
        let (state, deadline_ms) =
            (&self.borrowing, Now::read().steady_ms + wait_ms.min(MAX_WAIT_MS));
        let changes = state.waiting.borrow_mut().entry(group).or_default().clone();
        let is_worth_asking = |&index: &usize| state.lack(places[index], group).is_none();
        let has_gone = || self.stopping.get() || !self.peers.borrow().contains_key(&peer);
        let is_too_late = || {
            let loading = places.iter().any(|&place| state.lack(place, group) == Some(Lack::Disk));
            Now::read().steady_ms >= deadline_ms && !loading
        };
        // What the core has heard may be a moment old, and a caller that does not wait would miss out.
        let mut unasked = if wait_ms == 0 { places.len() } else { 0 };
        state.turn.update(|turn| turn.wrapping_add(1));
        let in_turn = |start: usize| {
            (0..places.len()).map(move |n| (start % places.len() + n) % places.len())
        };
        let first = state.turn.get();
        while !has_gone() {
            let next = in_turn(first)
                .nth(places.len() - unasked)
                .or_else(|| in_turn(first).find(is_worth_asking));
            unasked = unasked.saturating_sub(1);
            if let Some(index) = next {
                let place = places[index];
                let lent = self
                    .ask_queue(place, |reply| QueueRequest::Borrow(terms(place), reply))
                    .await?;
                if !lent.messages.is_empty() {
                    return Ok(Some((index, lent)));
                }
            } else {
                changes
                    .until(|| {
                        in_turn(first).any(|index| is_worth_asking(&index))
                            || has_gone()
                            || is_too_late()
                    })
                    .await;
            }
            if unasked == 0 && is_too_late() && !in_turn(first).any(|index| is_worth_asking(&index))
            {
                break;
            }
        }
        Ok(None)
    }

    /// Ends the leases for good, and returns once that is written.
    pub async fn acknowledge(
        &self,
        place: Place,
        group: GroupId,
        offsets: Vec<u64>,
    ) -> Result<(), Error> {
        self.ask_queue(place, |reply| QueueRequest::Acknowledge(group, offsets, reply))
            .await
            .map(drop)
    }

    /// Returns false if the lease has ended, or has passed to another borrower.
    pub async fn extend(
        &self,
        place: Place,
        group: GroupId,
        extension: Extension,
    ) -> Result<bool, Error> {
        self.ask_queue(place, |reply| QueueRequest::Extend(group, extension, reply)).await
    }
}
