//! Borrowing messages from whichever of a topic's queues has some, waiting on all of them at once.
//!
//! A host that has nothing for a group says so, and says when that may have changed. So a core asks
//! only the queues that might have something, and a wait costs the hosts nothing.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use kerolox_runtime::{Condition, Now};

use crate::host::{Lack, ShareKey};
use crate::message::QueueRequest;
use crate::{Borrow, Broker, Error, Extension, GroupId, Lent, MAX_WAIT_MS, PeerId, Place};

/// How often waiting borrowers look at the clock.
const DEADLINE_CHECK_MS: u64 = 100;
/// Even past its deadline, a borrower asks this many times while queues are loading or being skipped through.
const LATE_ROUNDS: u32 = 4;
/// For one share. Each filter has its own token, and an idle queue has no news to clear them.
const MAX_LACKS: usize = 64;

#[derive(Default)]
pub(super) struct Borrowing {
    /// With each `declined_token`, oldest first.
    lacking: RefCell<HashMap<ShareKey, VecDeque<(u64, Lack)>>>,
    waiting: RefCell<HashMap<GroupId, Rc<Condition>>>,
    check_ms: Cell<u64>,
    /// Moves the first queue that is asked, so that none is starved.
    turn: Cell<usize>,
}

impl Borrowing {
    pub fn handle_lacking(&self, key: ShareKey, lack: Option<(u64, Lack)>) {
        if let Some((borrowers, lack)) = lack {
            let mut lacking = self.lacking.borrow_mut();
            let lacks = lacking.entry(key).or_default();
            lacks.retain(|&(token, _)| token != borrowers);
            if lacks.len() == MAX_LACKS {
                lacks.pop_front();
            }
            lacks.push_back((borrowers, lack));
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

    fn lack(&self, key: ShareKey, declined_token: u64) -> Option<Lack> {
        let lacking = self.lacking.borrow();
        lacking
            .get(&key)?
            .iter()
            .find(|&&(token, _)| token == declined_token)
            .map(|&(_, lack)| lack)
    }

    /// `asked_ms` is what `check_ms` was when the borrower last asked. Borrowers of a crowded share
    /// evict each other's lacks, so they would spin if they asked more than once for each check.
    fn has_news(&self, key: ShareKey, declined_token: u64, asked_ms: u64) -> bool {
        let is_crowded =
            || self.lacking.borrow().get(&key).is_some_and(|lacks| lacks.len() == MAX_LACKS);
        self.lack(key, declined_token).is_none()
            && (self.check_ms.get() > asked_ms || !is_crowded())
    }
}

impl Broker {
    /// Leases messages from one of `places`, and returns its index. `None` if there were none in time,
    /// or the peer no longer `has_room` for any.
    pub async fn borrow(
        &self,
        peer: PeerId,
        places: &[Place],
        wait_ms: u64,
        terms: impl Fn(Place) -> Borrow,
        has_room: impl Fn() -> bool,
    ) -> Result<Option<(usize, Lent)>, Error> {
        let Some(Borrow { group, declined_token, .. }) = places.first().map(|&place| terms(place))
        else {
            return Ok(None);
        };
        let (state, deadline_ms) =
            (&self.borrowing, Now::read().steady_ms + wait_ms.min(MAX_WAIT_MS));
        let changes = state.waiting.borrow_mut().entry(group).or_default().clone();
        let lack = |place: &Place| state.lack((place.queue, group), declined_token);
        let gives_up =
            || self.stopping.get() || !self.peers.borrow().contains_key(&peer) || !has_room();
        let is_late = || Now::read().steady_ms >= deadline_ms;
        state.turn.update(|turn| turn.wrapping_add(1));
        let first = state.turn.get() % places.len();
        for round in (0..).take_while(|_| !gives_up()) {
            for index in (first..places.len()).chain(0..first) {
                // What the core has heard may be a moment old, and a caller that does not wait would miss out.
                if lack(&places[index]).is_none() || round == 0 && wait_ms == 0 {
                    let place = places[index];
                    let lent = self
                        .ask_queue(place, |reply| QueueRequest::Borrow(terms(place), reply))
                        .await?;
                    if !lent.messages.is_empty() {
                        return Ok(Some((index, lent)));
                    }
                }
            }
            let is_loading = || places.iter().any(|place| lack(place) == Some(Lack::Disk));
            let asked_ms = state.check_ms.get();
            let has_news = || {
                places
                    .iter()
                    .any(|place| state.has_news((place.queue, group), declined_token, asked_ms))
            };
            changes.until(|| has_news() || gives_up() || is_late() && !is_loading()).await;
            if is_late() && (round >= LATE_ROUNDS || !has_news()) {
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
        let request = |reply| QueueRequest::Acknowledge { group, offsets, in_order: false, reply };
        self.ask_queue(place, request).await.map(drop)
    }

    /// Like [`Broker::acknowledge`], but if an earlier message has to be lent again, this one follows it again.
    pub async fn acknowledge_in_order(
        &self,
        place: Place,
        group: GroupId,
        offset: u64,
    ) -> Result<(), Error> {
        let request = |reply| QueueRequest::Acknowledge {
            group,
            offsets: vec![offset],
            in_order: true,
            reply,
        };
        self.ask_queue(place, request).await.map(drop)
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

#[test]
fn only_the_newest_lacks_are_kept_and_an_evicted_borrower_does_not_spin() {
    let (state, key) = (Borrowing::default(), (kerolox_store::QueueId(0), GroupId(0)));
    (0..1_000).for_each(|token| state.handle_lacking(key, Some((token, Lack::Messages))));
    let kept = (0..1_000).filter(|&token| state.lack(key, token).is_some());
    assert!(kept.eq(1_000 - MAX_LACKS as u64..1_000));

    let has_news = |asked_ms| [0, 999].map(|token| state.has_news(key, token, asked_ms));
    assert_eq!(has_news(0), [false, false]);
    state.handle_tick(Now { wall_ms: 0, steady_ms: 0 });
    assert_eq!(has_news(0), [true, false]);
    state.handle_lacking(key, None);
    assert_eq!(has_news(state.check_ms.get()), [true, true]);
}
