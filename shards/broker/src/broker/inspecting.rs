//! The broker as an operator sees it. Nothing here changes anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_runtime::disk::Space;
use kerolox_runtime::{Now, next_moment, thread_cpu_us};
use kerolox_store::{Handle, LogId, ReplicaId, Replicated, WriteError};

use crate::control::Control;
use crate::core::{Core, owner};
use crate::message::{CONTROL_CORE, Message, Outbox};
use crate::{
    Broker, Client, Conflict, Error, Fate, GroupId, Latencies, Membership, PeerId, Place, Standing,
    Tally,
};

/// About half a millisecond's work, after which a survey leaves the cores to their messages for a moment.
const QUEUES_PER_TURN: usize = 2_048;

/// A queue, and perhaps a group with its name.
pub type Surveyed = (Place, Option<(GroupId, Arc<str>)>);

/// One core's.
#[derive(Clone, Default)]
pub struct Vitals {
    pub busy_us: u64,
    pub connections: u64,
    pub denials: u64,
    pub latencies: Latencies,
    pub received: Tally,
    pub given: Tally,
    pub timers: u64,
    pub transactions: u64,
    pub space: Option<Space>,
    /// Why some log of its takes no sends.
    pub blockage: Option<WriteError>,
    pub is_catching_up: bool,
    /// For each slave that is connected.
    pub behind_bytes: BTreeMap<ReplicaId, u64>,
}

impl Broker {
    pub fn count_denial(&self) {
        self.denials.update(|count| count + 1);
    }

    pub async fn vitals(&self) -> Result<Vec<Vitals>, Error> {
        try_join_all((0..self.mesh.cores()).map(|core| self.inspect(core, Self::own_vitals))).await
    }

    /// In the order asked.
    pub async fn survey(&self, wanted: &[Surveyed]) -> Result<Vec<Standing>, Error> {
        let look = |core: &mut Core, (place, group): &Surveyed, now| {
            core.host(place.log).standing(place.queue, group.as_ref(), now)
        };
        self.survey_with(wanted, |(place, _)| place.log, look).await
    }

    pub(super) async fn survey_with<W, T>(
        &self,
        wanted: &[W],
        log_of: fn(&W) -> LogId,
        look: fn(&mut Core, &W, Now) -> T,
    ) -> Result<Vec<T>, Error>
    where
        W: Clone + Send + Sync + 'static,
        T: Clone + Default + Send + Sync + 'static,
    {
        let (mut standings, cores) = (vec![T::default(); wanted.len()], self.mesh.cores());
        for (turn, wanted) in wanted.chunks(QUEUES_PER_TURN).enumerate() {
            if turn > 0 {
                next_moment().await;
            }
            let mut shares = BTreeMap::<_, Vec<_>>::new();
            for (one, index) in wanted.iter().zip(turn * QUEUES_PER_TURN..) {
                shares.entry(owner(log_of(one), cores)).or_default().push((index, one.clone()));
            }
            let look = |(core, share): (_, Vec<(usize, W)>)| {
                self.inspect(core, move |broker| {
                    let (core, now) = (&mut *broker.core.borrow_mut(), Now::read());
                    Vec::from_iter(share.iter().map(|(index, one)| (*index, look(core, one, now))))
                })
            };
            for (index, standing) in
                try_join_all(shares.into_iter().map(look)).await?.into_iter().flatten()
            {
                standings[index] = standing;
            }
        }
        Ok(standings)
    }

    /// `None` if the group has no offset in the queue.
    pub async fn fate(
        &self,
        (place, offset): (Place, u64),
        group: GroupId,
    ) -> Result<Option<Fate>, Error> {
        self.inspect(owner(place.log, self.mesh.cores()), move |broker| {
            broker.core.borrow().hosts[&place.log].fate(place.queue, group, offset)
        })
        .await
    }

    /// Up to `limit` from each log: half messages, or else timed ones.
    pub async fn oldest_held(
        &self,
        transactions: bool,
        limit: usize,
    ) -> Result<Vec<Handle>, Error> {
        let list = move |broker: &Self| {
            let hosts = &broker.core.borrow().hosts;
            Vec::from_iter(hosts.values().flat_map(|host| host.oldest_held(transactions, limit)))
        };
        Ok(try_join_all((0..self.mesh.cores()).map(|core| self.inspect(core, list)))
            .await?
            .concat())
    }

    pub async fn members(
        &self,
        group: Arc<str>,
    ) -> Result<Vec<(PeerId, Arc<Client>, Membership)>, Error> {
        self.inspect_control(move |Control { members, producers, .. }| {
            let introduce = |(peer, member): (_, &Membership)| {
                Some((peer, producers.client(peer)?, member.clone()))
            };
            members.members(&group).filter_map(introduce).collect()
        })
        .await
    }

    /// How many members each group has, and any mistake in its set-up.
    pub async fn rosters(
        &self,
        groups: Vec<Arc<str>>,
    ) -> Result<Vec<(usize, Option<Conflict>)>, Error> {
        self.inspect_control(move |Control { members, .. }| {
            groups.iter().map(|group| (members.size(group), members.conflict(group))).collect()
        })
        .await
    }

    /// Those of one group, or of all.
    pub async fn producers(
        &self,
        group: Option<Arc<str>>,
    ) -> Result<Vec<(Arc<str>, Arc<Client>)>, Error> {
        self.inspect_control(move |control| control.producers.list(group)).await
    }

    /// Fails if the log has stopped taking writes.
    pub(super) async fn inspect_blockage(&self, core: usize, log: LogId) -> Result<(), Error> {
        let blockage =
            self.inspect(core, move |broker| broker.core.borrow().hosts[&log].log.blockage());
        blockage.await?.map_or(Ok(()), |error| Err(error.into()))
    }

    fn own_vitals(&self) -> Vitals {
        let (core, now) = (&mut *self.core.borrow_mut(), Now::read());
        let mut vitals = Vitals {
            busy_us: thread_cpu_us(),
            connections: self.peers.borrow().len() as u64,
            denials: self.denials.get(),
            given: *self.fetched.borrow(),
            latencies: self.appends.borrow().latencies.clone(),
            blockage: core.control.as_ref().and_then(|control| control.log.blockage()),
            ..Vitals::default()
        };
        for host in core.hosts.values() {
            let (timers, transactions) = host.held_counts();
            vitals.timers += timers;
            vitals.transactions += transactions;
            vitals.received += host.received_in_all;
            vitals.given += host.given();
            vitals.space = Some(host.log.space());
            vitals.blockage = host.log.blockage().or(vitals.blockage);
            vitals.is_catching_up |= !host.log.is_confirmed();
        }
        for log in core.logs() {
            for (slave, progress) in core.replicated(log).progress(now) {
                *vitals.behind_bytes.entry(slave).or_default() += progress.behind_bytes;
            }
        }
        vitals
    }

    pub(super) async fn inspect_control<T: Send + Sync + 'static>(
        &self,
        look: impl FnOnce(&Control) -> T + Send + Sync + 'static,
    ) -> Result<T, Error> {
        self.inspect(CONTROL_CORE, |broker| look(broker.core.borrow_mut().control())).await
    }

    async fn inspect<T: Send + Sync + 'static>(
        &self,
        core: usize,
        look: impl FnOnce(&Self) -> T + Send + Sync + 'static,
    ) -> Result<T, Error> {
        self.ask(core, |reply| {
            Message::Inspect(Box::new(|broker, out: &mut Outbox| {
                out.answer(reply, Ok(look(broker)))
            }))
        })
        .await
    }
}
