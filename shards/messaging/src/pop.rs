//! Consumers that share queues, and acknowledge each message.
//!
//! A message that is not acknowledged comes back from its own queue. There is no copy.

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_broker::{
    Borrow, Error, Extension, Filter, GroupId, Lent, Limits, MAX_WAIT_MS, PeerId, Place, Start,
    Topic,
};
use kerolox_runtime::Now;
use kerolox_runtime::net::Part;

use crate::filter::{self, RequestFilter};
use crate::{Messaging, Refused};

/// In one reply. They are Apache's, which applications have been tuned to.
pub const MAX_RECORDS: u32 = 32;
pub const MAX_BYTES: u32 = 256 << 10;
/// How long a message that only another member wants is kept from being lent again.
const SET_ASIDE_MS: u64 = 200;
/// Sets a token apart from those that are times.
const DECLINED: u64 = 1 << 63;

pub struct Pop {
    pub peer: PeerId,
    pub group: GroupId,
    pub group_name: String,
    pub topic: Arc<Topic>,
    /// Among its readable ones.
    pub queues: Range<usize>,
    /// The group's retry topic, for a client that does not read it itself. All of that is wanted.
    pub retries: Option<Arc<Topic>>,
    pub filter: RequestFilter,
    /// From [`Pop::declined_token`].
    pub declined_token: u64,
    pub records: u32,
    pub duration_ms: u64,
    pub ordered: bool,
    pub from_start: bool,
    pub wait_ms: u64,
}

/// From one queue.
pub struct Popped {
    pub place: Place,
    pub queue_id: usize,
    pub is_retry: bool,
    /// When they were lent, by the date.
    pub token: u64,
    pub messages: Vec<Leased>,
}

pub struct Leased {
    pub offset: u64,
    /// This one included.
    pub deliveries: u32,
    pub record: Part,
}

impl Pop {
    /// It is the same for members whose filters are written the same.
    pub fn declined_token(filter: impl Hash) -> u64 {
        DECLINED | BuildHasherDefault::<DefaultHasher>::new().hash_one(filter)
    }
}

impl Messaging {
    /// `None` if nothing came in time. It waits only while `check_room` passes.
    pub async fn pop(
        &self,
        pop: &Pop,
        check_room: impl Fn() -> Result<(), Refused>,
    ) -> Result<Option<Popped>, Refused> {
        let deadline_ms = Now::read().steady_ms + pop.wait_ms.min(MAX_WAIT_MS);
        let interest = self.broker.catalog().interest(pop.group, &pop.topic.name);
        let own = &pop.topic.readable_places()[pop.queues.clone()];
        let retries = pop.retries.as_deref().map_or(&[][..], Topic::readable_places);
        let both = (!retries.is_empty()).then(|| [own, retries].concat());
        let places = both.as_deref().unwrap_or(own);
        // Set as each queue is asked, which may be long after the request came.
        let token = Cell::new(0);
        let terms = |place| {
            token.set(Now::read().wall_ms);
            let is_retry = retries.contains(&place);
            let wanted = if is_retry { Filter::default() } else { self.wanted_by_group(pop) };
            let turn = filter::turn_limits(&wanted);
            let from_start = pop.from_start
                || is_retry
                || interest.is_some_and(|interest| interest.predates(place));
            Borrow {
                group: pop.group,
                filter: wanted.indexed().cloned().unwrap_or_default(),
                limits: Limits {
                    records: pop.records.min(MAX_RECORDS).min(turn.records),
                    bytes: turn.bytes.min(MAX_BYTES as usize),
                },
                token: token.get(),
                declined_token: pop.declined_token,
                duration_ms: pop.duration_ms,
                ordered: pop.ordered,
                start: if from_start { Start::First } else { Start::LastUnlessYoung },
            }
        };
        for round in 0.. {
            let wait_ms = deadline_ms.saturating_sub(Now::read().steady_ms);
            if wait_ms == 0 && round > places.len() {
                break;
            }
            check_room()?;
            let has_room = || check_room().is_ok();
            let Some((index, lent)) =
                self.broker.borrow(pop.peer, places, wait_ms, terms, has_room).await?
            else {
                break;
            };
            let (place, is_retry, token) = (places[index], index >= own.len(), token.get());
            let queue_id = if is_retry { index - own.len() } else { pop.queues.start + index };
            let mut popped = Popped { place, queue_id, is_retry, token, messages: Vec::new() };
            self.sort_out(pop, &lent, &mut popped).await?;
            if !popped.messages.is_empty() {
                return Ok(Some(popped));
            }
        }
        Ok(None)
    }

    /// The group has one cursor, which must pass nothing that any of its members now wants.
    fn wanted_by_group(&self, pop: &Pop) -> Filter {
        let mut all = Filter::clone(&pop.filter);
        let held = self.broker.subscription(&pop.group_name, &pop.topic.name);
        held.iter().flat_map(|held| &held.filter).for_each(|held| all.include(held));
        all
    }

    /// Keeps what the member wants, sets aside what only others do, and acknowledges the rest.
    async fn sort_out(&self, pop: &Pop, lent: &Lent, popped: &mut Popped) -> Result<(), Error> {
        let (mut for_others, mut unwanted) = (Vec::new(), Vec::new());
        let of_group = self.wanted_by_group(pop);
        let records = lent.parts.iter().flat_map(filter::records);
        for ((record, part), &(offset, deliveries)) in records.zip(&lent.messages) {
            if popped.is_retry || filter::accepts(&pop.filter, &record) {
                popped.messages.push(Leased { offset, deliveries, record: part() });
            } else if filter::accepts(&of_group, &record) {
                for_others.push(Extension {
                    offset,
                    old_token: popped.token,
                    new_token: pop.declined_token,
                    duration_ms: SET_ASIDE_MS,
                    untried: true,
                });
            } else {
                unwanted.push(offset);
            }
        }
        let set_aside = |extension| self.broker.extend(popped.place, pop.group, extension);
        try_join_all(for_others.into_iter().map(set_aside)).await?;
        if !unwanted.is_empty() {
            self.broker.acknowledge(popped.place, pop.group, unwanted).await?;
        }
        Ok(())
    }
}
