//! Which of a synchronous master's slaves are in sync, across all of its logs.
//!
//! Any member of the set may be elected, so each must have all that is confirmed:
//!
//! - A slave is waited for by every log, and seen to have all that each has confirmed, before it is proposed.
//! - It is waited for until its removal has been decided.
//!
//! The set never shrinks below the least that writes need. A member that lags then stops them instead.

use std::collections::{BTreeMap, BTreeSet};

use kerolox_runtime::Now;
use kerolox_store::{LogId, Progress, ReplicaId, Replicated};

/// How close a slave must be to join, and how far it may fall behind. A one-second stall costs it nothing.
const JOINING_LAG_MS: u64 = 500;
const MAX_LAG_MS: u64 = 2_000;
/// For the members to find a new master.
const STARTING_MS: u64 = 1_000;

type Slaves = BTreeSet<ReplicaId>;

struct Report {
    required: Slaves,
    is_confirmed: bool,
    progress: BTreeMap<ReplicaId, Progress>,
}

pub struct InSync {
    logs: usize,
    least_slaves: usize,
    started_ms: u64,
    version: u64,
    members: Slaves,
    joining: Slaves,
    /// It may be decided at any time, until a later version is.
    proposal: Option<Slaves>,
    reports: BTreeMap<LogId, Report>,
}

impl InSync {
    /// `least` counts the master, and `logs` the metadata log.
    pub fn new(logs: usize, least: usize, now: Now) -> Self {
        let (members, joining, proposal, reports) = Default::default();
        Self {
            logs,
            least_slaves: least - 1,
            started_ms: now.steady_ms,
            version: 0,
            members,
            joining,
            proposal,
            reports,
        }
    }

    /// Where a controller decides, this comes before the first review.
    pub fn handle_decided(&mut self, version: u64, members: Slaves) {
        if version > self.version {
            if members != self.members {
                tracing::info!(replicas = members.len() + 1, "the in-sync set has changed");
            }
            (self.version, self.members, self.proposal) = (version, members, None);
        }
    }

    /// Tells a log whom to wait for, and learns how they are doing. Each log needs this on every tick.
    pub fn review(&mut self, id: LogId, log: &mut dyn Replicated, now: Now) {
        let required: Slaves = self
            .members
            .iter()
            .chain(&self.joining)
            .chain(self.proposal.iter().flatten())
            .copied()
            .collect();
        log.require(required.clone());
        let progress = BTreeMap::from_iter(log.progress(now));
        let slaves: Vec<_> = progress.keys().copied().collect();
        self.reports.insert(id, Report { required, is_confirmed: log.is_confirmed(), progress });
        let may_join = |slave: &ReplicaId| {
            let most_ms = if self.joining.contains(slave) { MAX_LAG_MS } else { JOINING_LAG_MS };
            !self.members.contains(slave) && self.is_within(*slave, most_ms)
        };
        self.joining = slaves.into_iter().filter(may_join).collect();
    }

    /// The members that the set should have, with the version that they would follow.
    pub fn poll_proposal(&mut self, now: Now) -> Option<(u64, Slaves)> {
        let is_starting = now.steady_ms < self.started_ms + STARTING_MS;
        let is_ready = |slave: &&ReplicaId| {
            self.all_logs(|report| {
                report.required.contains(slave)
                    && report.progress.get(slave).is_some_and(|it| it.has_all_confirmed)
            })
        };
        let (mut wanted, lagging): (Slaves, Slaves) = self
            .members
            .iter()
            .partition(|&&slave| is_starting || self.is_within(slave, MAX_LAG_MS));
        wanted.extend(self.joining.iter().filter(is_ready));
        wanted.extend(lagging.iter().take(self.least_slaves.saturating_sub(wanted.len())));
        (self.proposal.is_none() && wanted != self.members)
            .then(|| (self.version, self.proposal.insert(wanted).clone()))
    }

    pub fn is_writable(&self) -> bool {
        let is_awaited = |slave| self.all_logs(|report| report.required.contains(&slave));
        let keeping_up = self
            .members
            .iter()
            .filter(|&&slave| self.is_within(slave, MAX_LAG_MS) && is_awaited(slave));
        keeping_up.count() >= self.least_slaves && self.all_logs(|report| report.is_confirmed)
    }

    pub fn members(&self) -> &BTreeSet<ReplicaId> {
        &self.members
    }

    /// Whether some member could take over at once.
    pub fn has_successor(&self) -> bool {
        self.members.iter().any(|&slave| self.is_within(slave, JOINING_LAG_MS))
    }

    fn is_within(&self, slave: ReplicaId, most_ms: u64) -> bool {
        self.all_logs(|report| report.progress.get(&slave).is_some_and(|it| it.lag_ms <= most_ms))
    }

    fn all_logs(&self, holds: impl Fn(&Report) -> bool) -> bool {
        self.reports.len() == self.logs && self.reports.values().all(holds)
    }
}
