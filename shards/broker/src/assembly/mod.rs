//! Groups whose members come to an agreement. In an assembly they divide the work among themselves: in each
//! generation every member joins, the leader is given what each has offered, and its plan is handed round. Offers and
//! shares are opaque here. In an allotment the broker divides it. A group is one or the other at a time.
//!
//! Nothing is stored. After a restart or a failover the members are strangers, and join again.

mod allotment;
mod division;
mod generation;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use allotment::Allotment;
pub use allotment::{Allotted, Beat, Item, Method, Supply, Wish};
use generation::Assembly;

use crate::message::{Outbox, Reply};
use crate::{Error, GroupId};

const MAX_BYTES: usize = 256 << 20;
const CHECK_INTERVAL_MS: u64 = 100;

pub type Blob = Arc<[u8]>;

/// Who a request is from.
#[derive(Debug, Clone, Default)]
pub struct Seat {
    /// Empty for a newcomer.
    pub member_id: Arc<str>,
    /// A name that outlasts the process. Coming back under it causes no rebalance, and shuts out the one before.
    pub instance: Option<Arc<str>>,
    pub generation: i32,
}

#[derive(Debug, Clone, Default)]
pub struct Offer {
    pub kind: Arc<str>,
    /// The ways of dividing the work that it knows, best first, each with what the leader is to know.
    pub strategies: Vec<(Arc<str>, Blob)>,
    pub topics: Vec<Arc<str>>,
    pub session_ms: u64,
    pub rebalance_ms: u64,
    pub client_id: Arc<str>,
    pub host: Arc<str>,
}

pub struct Join {
    pub seat: Seat,
    pub offer: Offer,
    /// For a newcomer.
    pub unused_id: Arc<str>,
    /// Whether a newcomer is to come again with its id, so that one that gives up leaves no member behind.
    pub confirms_id: bool,
}

#[derive(Debug)]
pub struct Joined {
    pub member_id: Arc<str>,
    pub generation: i32,
    pub strategy: Arc<str>,
    pub leader: Arc<str>,
    /// For the leader alone.
    pub offers: Vec<(Seat, Blob)>,
}

#[derive(Debug)]
pub struct Share {
    pub own: Blob,
    pub kind: Arc<str>,
    pub strategy: Arc<str>,
    /// Every member's.
    pub topics: Arc<[Arc<str>]>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Empty,
    Joining,
    Sharing,
    Stable,
}

#[derive(Default)]
pub struct Minutes {
    pub stage: Stage,
    pub strategy: Arc<str>,
    /// Each with its share.
    pub members: Vec<(Seat, Offer, Blob)>,
    /// These two are an allotment's. It has each member's queues, by topic.
    pub method: Option<Method>,
    pub allotted: Vec<Vec<(Supply, Vec<u32>)>>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Discord {
    #[error("that is not a member of the group")]
    Stranger,
    #[error("the group has moved on to another generation")]
    Stale,
    #[error("the member has lost queues since that epoch")]
    Behind,
    #[error("the group is rebalancing")]
    Rebalancing,
    #[error("a newer member has the same instance id")]
    Fenced,
    #[error("the group's members have no way of dividing the work in common")]
    Incompatible,
    #[error("join again as {0}")]
    NeedsId(Arc<str>),
}

pub(crate) enum Motion {
    Join(Box<Join>, Reply<Joined>),
    /// The leader's has each member's share.
    Share(Seat, Vec<(Arc<str>, Blob)>, Reply<Share>),
    Heartbeat(Seat, Reply<Arc<[Arc<str>]>>),
    /// Whether it may commit offsets. Anyone may while there are no members.
    MayCommit(Option<Seat>, Reply<()>),
    /// With whether its instance will come back.
    Leave(Seat, bool, Reply<()>),
    Beat(Box<Beat>, Reply<Allotted>),
    /// Makes strangers of them all.
    Dissolve,
}

#[derive(Default)]
pub(crate) struct Assemblies {
    by_group: BTreeMap<GroupId, Assembly>,
    allotments: BTreeMap<GroupId, Allotment>,
    /// As of the last check, and all that has been added since.
    bytes: usize,
    check_ms: u64,
    is_stopping: bool,
}

impl Assemblies {
    /// An assembly that this starts has no generation before `opens_ms`.
    pub fn handle_motion(
        &mut self,
        group: GroupId,
        motion: Motion,
        (now_ms, opens_ms): (u64, u64),
        out: &mut Outbox,
    ) {
        let added = match &motion {
            Motion::Join(join, _) => join.offer.bytes(),
            Motion::Share(_, shares, _) => shares.iter().map(|(_, share)| share.len()).sum(),
            Motion::Beat(beat, _) => {
                self.allotments.get(&group).map_or(beat.bytes(), |it| it.growth(beat))
            }
            _ => 0,
        };
        let is_full = (added > 0 && self.bytes + added > MAX_BYTES)
            .then_some(Error::TooMany { what: "bytes of group members", limit: MAX_BYTES });
        let refusal = self.is_stopping.then_some(Error::Stopping).or(is_full);
        self.bytes += if refusal.is_none() { added } else { 0 };
        if matches!(motion, Motion::Beat(..)) && !self.by_group.contains_key(&group) {
            self.allotments.entry(group).or_insert_with(|| Allotment::new(opens_ms));
        }
        if let Some(allotment) = self.allotments.get_mut(&group) {
            handle_in_allotment(allotment, (motion, refusal), now_ms, out);
            if allotment.is_vacant() {
                self.allotments.remove(&group);
            }
            return;
        }
        let assembly = self.by_group.entry(group).or_insert_with(|| Assembly::new(opens_ms));
        match (motion, refusal) {
            (Motion::Join(_, reply), Some(error)) => out.answer(reply, Err(error)),
            (Motion::Share(.., reply), Some(error)) => out.answer(reply, Err(error)),
            (Motion::Join(join, reply), None) => assembly.join(*join, reply, now_ms, out),
            (Motion::Share(seat, shares, reply), None) => {
                assembly.share(&seat, shares, reply, now_ms, out)
            }
            (Motion::Heartbeat(seat, reply), _) => {
                let heard = assembly.hear(&seat, Stage::Joining, now_ms).map_err(Error::from);
                out.answer(reply, heard.map(|()| assembly.topics.clone()));
            }
            (Motion::MayCommit(None, reply), _) => out.answer(
                reply,
                (assembly.stage == Stage::Empty).then_some(()).ok_or(Discord::Stranger.into()),
            ),
            (Motion::MayCommit(Some(seat), reply), _) => {
                out.answer(reply, assembly.hear(&seat, Stage::Sharing, now_ms).map_err(Error::from))
            }
            (Motion::Beat(_, reply), _) => out.answer(reply, Err(Discord::Incompatible.into())),
            (Motion::Leave(seat, _, reply), _) => {
                let left = assembly.leave(&seat, now_ms, out);
                out.answer(reply, left.map_err(Error::from));
            }
            (Motion::Dissolve, _) => assembly.dissolve(&Discord::Stranger.into(), out),
        }
        if assembly.is_vacant() {
            self.by_group.remove(&group);
        }
    }

    pub fn handle_tick(&mut self, now_ms: u64, out: &mut Outbox) {
        if now_ms >= self.check_ms {
            self.check_ms = now_ms + CHECK_INTERVAL_MS;
            self.by_group.values_mut().for_each(|assembly| assembly.handle_tick(now_ms, out));
            self.by_group.retain(|_, assembly| !assembly.is_vacant());
            self.allotments.values_mut().for_each(|allotment| allotment.handle_tick(now_ms));
            self.allotments.retain(|_, allotment| !allotment.is_vacant());
            let allotted = self.allotments.values().map(Allotment::bytes);
            self.bytes = self.by_group.values().map(Assembly::bytes).chain(allotted).sum();
        }
    }

    /// A leader notices only when it next happens to look, and an instance that has come back does not look.
    pub fn handle_more_queues(&mut self, topic: &Arc<str>, now_ms: u64, out: &mut Outbox) {
        let readers = self
            .by_group
            .values_mut()
            .filter(|it| it.stage == Stage::Stable && it.topics.contains(topic));
        readers.for_each(|assembly| assembly.rebalance(now_ms, out));
    }

    pub fn begin_stopping(&mut self, out: &mut Outbox) {
        self.is_stopping = true;
        std::mem::take(&mut self.by_group)
            .values_mut()
            .for_each(|it| it.dissolve(&Error::Stopping, out));
    }

    pub fn has(&self, group: GroupId) -> bool {
        self.by_group.contains_key(&group) || self.allotments.contains_key(&group)
    }

    pub fn check_seat(&self, group: GroupId, seat: &Seat) -> Result<(), Discord> {
        match self.allotments.get(&group) {
            Some(allotment) => allotment
                .check_epoch(seat)
                .map_err(|it| if it == Discord::Behind { Discord::Stale } else { it }),
            None => self.by_group.get(&group).ok_or(Discord::Stranger)?.check_generation(seat),
        }
    }

    pub fn wish_of(&self, group: GroupId, member_id: &str) -> Option<Wish> {
        self.allotments.get(&group)?.wish_of(member_id)
    }

    pub fn minutes(&self, group: GroupId, with_members: bool) -> Minutes {
        let allotted = || self.allotments.get(&group).map(|it| it.minutes(with_members));
        self.by_group
            .get(&group)
            .map(|it| it.minutes(with_members))
            .or_else(allotted)
            .unwrap_or_default()
    }
}

fn handle_in_allotment(
    allotment: &mut Allotment,
    (motion, refusal): (Motion, Option<Error>),
    now_ms: u64,
    out: &mut Outbox,
) {
    let stranger = Error::from(Discord::Stranger);
    match motion {
        Motion::Beat(beat, reply) => {
            out.answer(reply, refusal.map_or_else(|| Ok(allotment.hear(*beat, now_ms)?), Err))
        }
        Motion::MayCommit(Some(seat), reply) => {
            out.answer(reply, allotment.check_epoch(&seat).map_err(Error::from))
        }
        Motion::Leave(seat, will_return, reply) => {
            out.answer(reply, allotment.leave(&seat, will_return).map_err(Error::from))
        }
        Motion::Dissolve => *allotment = Allotment::default(),
        Motion::Join(_, reply) => out.answer(reply, Err(Discord::Incompatible.into())),
        Motion::MayCommit(None, reply) => out.answer(reply, Err(stranger)),
        Motion::Share(.., reply) => out.answer(reply, Err(stranger)),
        Motion::Heartbeat(_, reply) => out.answer(reply, Err(stranger)),
    }
}

impl Offer {
    fn bytes(&self) -> usize {
        let names =
            self.topics.iter().chain([&self.kind, &self.client_id]).map(|name| 32 + name.len());
        512 + names
            .chain(self.strategies.iter().map(|(name, blob)| 64 + name.len() + blob.len()))
            .sum::<usize>()
    }

    fn for_strategy(&self, strategy: &str) -> Option<&Blob> {
        self.strategies.iter().find(|(name, _)| **name == *strategy).map(|(_, blob)| blob)
    }
}
