//! A group whose work the broker divides. Each member learns of its share from its own heartbeats, and is given a
//! queue only once the last holder has said that it has let go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::division::divide;
use super::{Blob, Discord, Minutes, Offer, Seat, Stage};

/// Kafka's.
const SESSION_MS: u64 = 45_000;
/// So that a crowd of newcomers costs a few plans, and not one each.
const PLAN_INTERVAL_MS: u64 = 100;
const ITEM_BYTES: usize = 64;

/// A supply's id, and one of its queues.
pub type Item = (u64, u32);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Supply {
    pub name: Arc<str>,
    pub id: u64,
    pub queues: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    #[default]
    Even,
    /// Topics with as many queues are divided alike.
    Ranges,
    /// Every member has every queue, and they share its messages by leases.
    Together,
}

/// What a member says only when it changes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wish {
    pub topics: Arc<[Arc<str>]>,
    pub pattern: Arc<str>,
    pub method: Method,
    /// How long it may take to let go of a queue.
    pub rebalance_ms: u64,
    pub client_id: Arc<str>,
    pub host: Arc<str>,
}

#[derive(Default)]
pub struct Beat {
    /// Its generation is its epoch, which is 0 for a newcomer.
    pub seat: Seat,
    pub wish: Wish,
    /// What that comes to at present.
    pub supplies: Vec<Supply>,
    /// What it is reading, if that has changed.
    pub reads: Option<BTreeSet<Item>>,
}

#[derive(Debug)]
pub struct Allotted {
    pub epoch: i32,
    pub items: BTreeSet<Item>,
    pub is_changed: bool,
    /// Otherwise it should ask again soon.
    pub is_settled: bool,
}

#[derive(Default)]
pub(super) struct Allotment {
    epoch: i32,
    members: BTreeMap<Arc<str>, Member>,
    /// All that is held, or is being let go.
    taken: BTreeSet<Item>,
    is_outdated: bool,
    plan_ms: u64,
}

#[derive(Default)]
struct Member {
    instance: Option<Arc<str>>,
    /// Its process has stopped, and the next with that instance takes over its queues.
    is_away: bool,
    wish: Wish,
    supplies: Vec<Supply>,
    bytes: usize,
    epoch: i32,
    /// It has lost nothing since this epoch, so a request from then is as good as a new one.
    whole_since: i32,
    /// What it has, if the last reply was lost.
    previous_epoch: i32,
    due: BTreeSet<Item>,
    held: BTreeSet<Item>,
    /// With its deadline.
    releasing: Option<(BTreeSet<Item>, u64)>,
    heard_ms: u64,
}

impl Member {
    fn is_settled(&self) -> bool {
        self.releasing.is_none() && self.held == self.due
    }
}

impl Beat {
    pub(super) fn bytes(&self) -> usize {
        // Otherwise a queue has one holder, and is counted with its group.
        let copies = usize::from(self.wish.method == Method::Together);
        let supplies = self.supplies.iter().map(|it| 32 + copies * ITEM_BYTES * it.queues as usize);
        let names = self.wish.topics.iter().chain([&self.wish.pattern]).map(|it| 32 + it.len());
        1_024 + supplies.chain(names).sum::<usize>()
    }
}

impl Allotment {
    pub fn new(opens_ms: u64) -> Self {
        Self { epoch: 1, plan_ms: opens_ms, ..Self::default() }
    }

    pub fn is_vacant(&self) -> bool {
        self.members.is_empty()
    }

    pub fn bytes(&self) -> usize {
        ITEM_BYTES * self.taken.len() + self.members.values().map(|it| it.bytes).sum::<usize>()
    }

    pub fn growth(&self, beat: &Beat) -> usize {
        beat.bytes().saturating_sub(self.members.get(&beat.seat.member_id).map_or(0, |it| it.bytes))
    }

    pub fn wish_of(&self, member_id: &str) -> Option<Wish> {
        self.members.get(member_id).map(|it| it.wish.clone())
    }

    pub fn hear(&mut self, beat: Beat, now_ms: u64) -> Result<Allotted, Discord> {
        let (bytes, Beat { seat, wish, supplies, reads }) = (beat.bytes(), beat);
        let is_together = wish.method == Method::Together;
        if self
            .members
            .values()
            .next()
            .is_some_and(|it| (it.wish.method == Method::Together) != is_together)
        {
            return Err(Discord::Incompatible);
        }
        if seat.generation == 0 {
            self.seat(&seat)?;
        } else {
            let member = self.member(&seat)?;
            let has_missed_a_reply = seat.generation == member.previous_epoch
                && reads.as_ref().map_or(is_together, |it| it.is_subset(&member.held));
            if seat.generation != member.epoch && !has_missed_a_reply {
                return Err(Discord::Stale);
            }
        }
        let member = self.members.entry(seat.member_id.clone()).or_default();
        self.is_outdated |= member.supplies != supplies || member.wish.method != wish.method;
        (member.wish, member.supplies, member.bytes, member.heard_ms) =
            (wish, supplies, bytes, now_ms);
        if self.is_outdated && now_ms >= self.plan_ms {
            self.plan(now_ms);
        }
        let reads = reads.or_else(|| (seat.generation == 0).then(BTreeSet::new));
        let mut allotted = self.reconcile(&seat.member_id, reads, now_ms);
        allotted.is_changed |= allotted.epoch != seat.generation;
        Ok(allotted)
    }

    /// One that comes again keeps what it has.
    fn seat(&mut self, seat: &Seat) -> Result<(), Discord> {
        let namesake = self
            .members
            .iter()
            .find(|(_, it)| it.instance.is_some() && it.instance == seat.instance);
        let old_id = match namesake {
            Some((id, it)) if *id != seat.member_id && !it.is_away => return Err(Discord::Fenced),
            Some((id, _))
                if *id != seat.member_id && self.members.contains_key(&seat.member_id) =>
            {
                return Err(Discord::Fenced);
            }
            Some((id, _)) => id.clone(),
            None => seat.member_id.clone(),
        };
        let old = self.members.remove(&old_id).unwrap_or_default();
        let member = Member { instance: seat.instance.clone(), is_away: false, ..old };
        self.members.insert(seat.member_id.clone(), member);
        Ok(())
    }

    fn plan(&mut self, now_ms: u64) {
        let votes = |method| self.members.values().filter(|it| it.wish.method == method).count();
        let methods = [Method::Together, Method::Ranges, Method::Even];
        let method = methods.into_iter().max_by_key(|&it| votes(it)).unwrap_or_default();
        // An instance's id changes with its process, and its range must not.
        let mut members = Vec::from_iter(self.members.values_mut());
        members.sort_by(|a, b| a.instance.cmp(&b.instance));
        let shares =
            divide(method, &Vec::from_iter(members.iter().map(|it| (&it.supplies[..], &it.due))));
        members.into_iter().zip(shares).for_each(|(member, share)| member.due = share);
        (self.epoch, self.is_outdated) = (self.epoch.saturating_add(1), false);
        self.plan_ms = now_ms + PLAN_INTERVAL_MS;
    }

    fn reconcile(&mut self, id: &str, reads: Option<BTreeSet<Item>>, now_ms: u64) -> Allotted {
        let member = self.members.get_mut(id).expect("it has been seated");
        let (before, mut is_changed) = (member.held.len(), false);
        if member.wish.method == Method::Together {
            is_changed = member.held != member.due;
            member.held.clone_from(&member.due);
        }
        // Twice, since it may never have heard of what it is to let go of next.
        for _ in 0..2 {
            if member.releasing.is_none() && !member.held.is_subset(&member.due) {
                let extra = member.held.extract_if(.., |item| !member.due.contains(item)).collect();
                member.releasing = Some((extra, now_ms + member.wish.rebalance_ms));
                is_changed = true;
            }
            let has_let_go = |(items, _): &mut (BTreeSet<_>, _)| {
                reads.as_ref().is_some_and(|it| it.is_disjoint(items))
            };
            if let Some((items, _)) = member.releasing.take_if(has_let_go) {
                items.iter().for_each(|item| _ = self.taken.remove(item));
                // Whatever it does under an older epoch may concern what is now another's.
                self.epoch = self.epoch.saturating_add((self.epoch == member.epoch).into());
                member.whole_since = self.epoch;
            }
        }
        if member.releasing.is_none() && member.wish.method != Method::Together {
            member.held.extend(member.due.iter().filter(|&&item| self.taken.insert(item)));
        }
        is_changed |= member.held.len() != before;
        let has_lost = member.epoch < member.whole_since;
        if (member.releasing.is_none() || has_lost) && member.epoch != self.epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, self.epoch);
        }
        let is_settled = !self.is_outdated && member.is_settled();
        Allotted { epoch: member.epoch, items: member.held.clone(), is_changed, is_settled }
    }

    fn member(&self, seat: &Seat) -> Result<&Member, Discord> {
        self.members.get(&seat.member_id).filter(|it| !it.is_away).ok_or(Discord::Stranger)
    }

    pub fn check_epoch(&self, seat: &Seat) -> Result<(), Discord> {
        let member = self.member(seat)?;
        (member.whole_since..=member.epoch)
            .contains(&seat.generation)
            .then_some(())
            .ok_or(Discord::Behind)
    }

    /// An instance that `will_return` keeps its queues until its session ends. An operator names only the instance.
    pub fn leave(&mut self, seat: &Seat, will_return: bool) -> Result<(), Discord> {
        let is_meant = |id: &Arc<str>, it: &Member| match seat.member_id.is_empty() {
            true => it.instance.is_some() && it.instance == seat.instance,
            false => *id == seat.member_id,
        };
        let found = self.members.iter_mut().find(|(id, it)| is_meant(id, it));
        match found.ok_or(Discord::Stranger)? {
            (_, member) if will_return && member.instance.is_some() => member.is_away = true,
            _ => self.expel(is_meant),
        }
        Ok(())
    }

    pub fn handle_tick(&mut self, now_ms: u64) {
        self.expel(|_, it| {
            now_ms >= it.heard_ms + SESSION_MS
                || it.releasing.as_ref().is_some_and(|it| now_ms >= it.1)
        });
    }

    fn expel(&mut self, chosen: impl Fn(&Arc<str>, &Member) -> bool) {
        for (_, member) in self.members.extract_if(.., |id, member| chosen(id, member)) {
            let items = member.releasing.iter().flat_map(|it| &it.0).chain(&member.held);
            items.for_each(|item| _ = self.taken.remove(item));
            self.is_outdated = true;
        }
    }

    /// Without `with_members` it has only the first.
    pub fn minutes(&self, with_members: bool) -> Minutes {
        let is_stable = !self.is_outdated && self.members.values().all(Member::is_settled);
        let mut minutes = Minutes {
            stage: if is_stable { Stage::Stable } else { Stage::Sharing },
            ..Minutes::default()
        };
        for (id, member) in self.members.iter().take(if with_members { usize::MAX } else { 1 }) {
            let Wish { client_id, host, method, .. } = member.wish.clone();
            let topics = member.supplies.iter().map(|it| it.name.clone()).collect();
            let seat = Seat {
                member_id: id.clone(),
                instance: member.instance.clone(),
                generation: member.epoch,
            };
            minutes.members.push((
                seat,
                Offer { topics, client_id, host, ..Offer::default() },
                Blob::default(),
            ));
            let queues = |it: &Supply| {
                (
                    it.clone(),
                    member.held.range((it.id, 0)..=(it.id, u32::MAX)).map(|it| it.1).collect(),
                )
            };
            minutes.allotted.push(member.supplies.iter().map(queues).collect());
            minutes.method = Some(method);
        }
        minutes
    }
}

#[cfg(test)]
mod tests;
