//! One group's way from one generation to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Blob, Discord, Join, Joined, Minutes, Offer, Seat, Share, Stage};
use crate::Error;
use crate::message::{Outbox, Reply};

const INVITATION_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Assembly {
    pub stage: Stage,
    generation: i32,
    strategy: Arc<str>,
    leader: Arc<str>,
    pub topics: Arc<[Arc<str>]>,
    members: BTreeMap<Arc<str>, Member>,
    /// Member ids, by instance.
    instances: BTreeMap<Arc<str>, Arc<str>>,
    /// The ids that newcomers are to come again with, and until when.
    invited: BTreeMap<Arc<str>, u64>,
    opens_ms: u64,
    /// When the stage goes on without those who are late.
    deadline_ms: u64,
}

#[derive(Default)]
struct Member {
    instance: Option<Arc<str>>,
    offer: Offer,
    offer_bytes: usize,
    share: Blob,
    heard_ms: u64,
    joining: Option<Reply<Joined>>,
    sharing: Option<Reply<Share>>,
}

impl Member {
    fn turn_away(&mut self, error: &Error, out: &mut Outbox) {
        out.answer_if_asked(self.joining.take(), Err(error.clone()));
        out.answer_if_asked(self.sharing.take(), Err(error.clone()));
    }
}

impl Assembly {
    pub fn new(opens_ms: u64) -> Self {
        Self { opens_ms, ..Self::default() }
    }

    pub fn is_vacant(&self) -> bool {
        self.members.is_empty() && self.invited.is_empty()
    }

    pub fn bytes(&self) -> usize {
        let members = self.members.values().map(|it| it.offer_bytes + it.share.len());
        members.sum::<usize>() + self.invited.len() * INVITATION_BYTES
    }

    pub fn join(&mut self, join: Join, reply: Reply<Joined>, now_ms: u64, out: &mut Outbox) {
        let (id, changes_nothing) = match self.seat(&join, now_ms, out) {
            Ok(seated) => seated,
            Err(discord) => return out.answer(reply, Err(discord.into())),
        };
        let member = self.members.entry(id.clone()).or_default();
        (member.offer_bytes, member.offer, member.heard_ms) =
            (join.offer.bytes(), join.offer, now_ms);
        member.instance = member.instance.take().or(join.seat.instance);
        self.instances.extend(member.instance.clone().map(|instance| (instance, id.clone())));
        if changes_nothing {
            return out.answer(reply, Ok(self.joined(&id)));
        }
        out.answer_if_asked(member.joining.replace(reply), Err(Discord::Rebalancing.into()));
        self.rebalance(now_ms, out);
    }

    /// Its id, and whether the generation can go on.
    fn seat(
        &mut self,
        join: &Join,
        now_ms: u64,
        out: &mut Outbox,
    ) -> Result<(Arc<str>, bool), Discord> {
        let Join { seat, offer, unused_id, confirms_id } = join;
        let namesake = seat.instance.as_ref().and_then(|it| self.instances.get(it)).cloned();
        let own = namesake.as_ref().unwrap_or(&seat.member_id);
        let others = || self.members.iter().filter(|(id, _)| *id != own).map(|(_, it)| &it.offer);
        let is_shared =
            |name| others().all(|it| it.kind == offer.kind && it.for_strategy(name).is_some());
        if offer.kind.is_empty() || !offer.strategies.iter().any(|(name, _)| is_shared(name)) {
            return Err(Discord::Incompatible);
        }
        if !seat.member_id.is_empty() {
            if namesake.is_none() && self.invited.remove(&seat.member_id).is_some() {
                return Ok((seat.member_id.clone(), false));
            }
            let is_same = self.member(seat)?.offer.strategies == offer.strategies;
            // A leader joins again when it has seen that the plan must change.
            let is_content = self.stage == Stage::Sharing
                || self.stage == Stage::Stable && seat.member_id != self.leader;
            return Ok((seat.member_id.clone(), is_same && is_content));
        }
        if let Some(mut old) = namesake.and_then(|id| self.members.remove(&id)) {
            old.turn_away(&Discord::Fenced.into(), out);
            // The leader keeps its old id, so that its successor makes no plan that nobody would be given.
            let is_same =
                old.offer.topics == offer.topics && offer.for_strategy(&self.strategy).is_some();
            self.members.insert(unused_id.clone(), old);
            return Ok((unused_id.clone(), is_same && self.stage == Stage::Stable));
        }
        if *confirms_id && seat.instance.is_none() {
            self.invited.insert(unused_id.clone(), now_ms + offer.session_ms);
            return Err(Discord::NeedsId(unused_id.clone()));
        }
        Ok((unused_id.clone(), false))
    }

    pub fn share(
        &mut self,
        seat: &Seat,
        shares: Vec<(Arc<str>, Blob)>,
        reply: Reply<Share>,
        now_ms: u64,
        out: &mut Outbox,
    ) {
        if let Err(discord) = self.hear(seat, Stage::Joining, now_ms) {
            return out.answer(reply, Err(discord.into()));
        }
        let member = self.members.get_mut(&seat.member_id).expect("it has been heard");
        out.answer_if_asked(member.sharing.replace(reply), Err(Discord::Rebalancing.into()));
        if self.stage == Stage::Sharing && seat.member_id == self.leader {
            let mut shares = BTreeMap::from_iter(shares);
            self.members
                .iter_mut()
                .for_each(|(id, it)| it.share = shares.remove(id).unwrap_or_default());
            self.stage = Stage::Stable;
        }
        for member in self.members.values_mut().filter(|_| self.stage == Stage::Stable) {
            let Some(reply) = member.sharing.take() else { continue };
            member.heard_ms = now_ms;
            let (own, kind) = (member.share.clone(), member.offer.kind.clone());
            out.answer(
                reply,
                Ok(Share {
                    own,
                    kind,
                    strategy: self.strategy.clone(),
                    topics: self.topics.clone(),
                }),
            );
        }
    }

    /// Notes that the member is alive, and refuses it during the `busy` stage.
    pub fn hear(&mut self, seat: &Seat, busy: Stage, now_ms: u64) -> Result<(), Discord> {
        self.check_generation(seat)?;
        self.members.entry(seat.member_id.clone()).and_modify(|member| member.heard_ms = now_ms);
        if self.stage == busy { Err(Discord::Rebalancing) } else { Ok(()) }
    }

    pub fn check_generation(&self, seat: &Seat) -> Result<(), Discord> {
        self.member(seat)?;
        (seat.generation == self.generation).then_some(()).ok_or(Discord::Stale)
    }

    fn member(&self, seat: &Seat) -> Result<&Member, Discord> {
        match seat.instance.as_ref().and_then(|instance| self.instances.get(instance)) {
            Some(id) if *id != seat.member_id => Err(Discord::Fenced),
            _ => self.members.get(&seat.member_id).ok_or(Discord::Stranger),
        }
    }

    /// An operator names only the instance.
    pub fn leave(&mut self, seat: &Seat, now_ms: u64, out: &mut Outbox) -> Result<(), Discord> {
        let by_instance = seat.instance.as_ref().filter(|_| seat.member_id.is_empty());
        let id = match by_instance {
            Some(instance) => self.instances.get(instance).ok_or(Discord::Stranger)?.clone(),
            None if self.invited.remove(&seat.member_id).is_some() => return Ok(()),
            None => self.member(seat).map(|_| seat.member_id.clone())?,
        };
        self.expel(|member_id, _| *member_id == id, out);
        self.rebalance(now_ms, out);
        Ok(())
    }

    pub fn dissolve(&mut self, error: &Error, out: &mut Outbox) {
        std::mem::take(self).members.values_mut().for_each(|member| member.turn_away(error, out));
    }

    pub fn handle_tick(&mut self, now_ms: u64, out: &mut Outbox) {
        self.invited.retain(|_, until_ms| now_ms < *until_ms);
        let (stage, is_late) = (self.stage, now_ms >= self.deadline_ms);
        let is_lost = |_: &_, it: &Member| {
            let is_awaited =
                stage == Stage::Sharing || stage == Stage::Joining && it.instance.is_none();
            (it.joining.is_none() && it.sharing.is_none())
                && (now_ms >= it.heard_ms + it.offer.session_ms || is_late && is_awaited)
        };
        if self.expel(is_lost, out) || stage == Stage::Joining {
            self.rebalance(now_ms, out);
        }
    }

    /// Returns whether there were any.
    fn expel(&mut self, chosen: impl Fn(&Arc<str>, &Member) -> bool, out: &mut Outbox) -> bool {
        let before = self.members.len();
        for (_, mut member) in self.members.extract_if(.., |id, member| chosen(id, member)) {
            member.turn_away(&Discord::Stranger.into(), out);
            member.instance.and_then(|instance| self.instances.remove(&instance));
        }
        self.members.len() < before
    }

    /// Has the members join again, unless they are doing so, and starts the generation if they all have.
    pub fn rebalance(&mut self, now_ms: u64, out: &mut Outbox) {
        let Some(patience_ms) = self.members.values().map(|it| it.offer.rebalance_ms).max() else {
            self.stage = Stage::Empty;
            return;
        };
        if std::mem::replace(&mut self.stage, Stage::Joining) != Stage::Joining {
            self.deadline_ms = now_ms + patience_ms;
            for member in self.members.values_mut().filter(|it| it.sharing.is_some()) {
                member.heard_ms = now_ms;
                out.answer_if_asked(member.sharing.take(), Err(Discord::Rebalancing.into()));
            }
        }
        // An instance keeps its share until its session ends.
        let is_ready = |it: &Member| {
            it.joining.is_some() || it.instance.is_some() && now_ms >= self.deadline_ms
        };
        let mut present =
            self.members.iter().filter(|(_, it)| it.joining.is_some()).map(|(id, _)| id);
        if now_ms >= self.opens_ms
            && self.members.values().all(is_ready)
            && let Some(leader) =
                present.clone().find(|id| **id == self.leader).or_else(|| present.next())
        {
            self.leader = leader.clone();
            self.deadline_ms = now_ms + patience_ms;
            self.start_generation(now_ms, out);
        }
    }

    fn start_generation(&mut self, now_ms: u64, out: &mut Outbox) {
        let offers = || self.members.values().map(|member| &member.offer);
        let mut common =
            Vec::from_iter(self.members[&self.leader].offer.strategies.iter().map(|it| &it.0));
        common.retain(|name| offers().all(|offer| offer.for_strategy(name).is_some()));
        let votes = Vec::from_iter(offers().filter_map(|it| {
            it.strategies.iter().map(|it| &it.0).find(|name| common.contains(name))
        }));
        let favourite = common
            .iter()
            .rev()
            .max_by_key(|&name| votes.iter().filter(|vote| *vote == name).count());
        self.strategy = favourite.map(|&name| name.clone()).unwrap_or_default();
        self.topics =
            BTreeSet::from_iter(offers().flat_map(|it| &it.topics)).into_iter().cloned().collect();
        (self.stage, self.generation) =
            (Stage::Sharing, self.generation.wrapping_add(1) & i32::MAX);
        let joining = self.members.iter_mut().filter_map(|(id, member)| {
            let reply = member.joining.take()?;
            member.heard_ms = now_ms;
            Some((id.clone(), reply))
        });
        Vec::from_iter(joining)
            .into_iter()
            .for_each(|(id, reply)| out.answer(reply, Ok(self.joined(&id))));
    }

    fn joined(&self, id: &Arc<str>) -> Joined {
        let offers = self.seats().take_while(|_| *id == self.leader);
        let offer = |member: &Member| {
            member.offer.for_strategy(&self.strategy).cloned().unwrap_or_default()
        };
        Joined {
            member_id: id.clone(),
            generation: self.generation,
            strategy: self.strategy.clone(),
            leader: self.leader.clone(),
            offers: offers.map(|(seat, member)| (seat, offer(member))).collect(),
        }
    }

    fn seats(&self) -> impl Iterator<Item = (Seat, &Member)> {
        self.members.iter().map(|(id, it)| {
            (
                Seat {
                    member_id: id.clone(),
                    instance: it.instance.clone(),
                    generation: self.generation,
                },
                it,
            )
        })
    }

    /// Without `with_members` it has only the first.
    pub fn minutes(&self, with_members: bool) -> Minutes {
        let members = self.seats().take(if with_members { usize::MAX } else { 1 });
        let members =
            members.map(|(seat, it)| (seat, it.offer.clone(), it.share.clone())).collect();
        Minutes {
            stage: self.stage,
            strategy: self.strategy.clone(),
            members,
            ..Minutes::default()
        }
    }
}
