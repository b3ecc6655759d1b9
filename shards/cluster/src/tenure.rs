//! The time for which the store is open in one role.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use kerolox_broker::{Broker, BrokerPort, InSync, Role, Whereabouts};
use kerolox_controller::Fitness;
use kerolox_runtime::{Condition, Now, spawn};
use kerolox_store::{LogId, ReplicaId};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::gateway::Arrival;
use crate::node::Duty;
use crate::remedy::Remedy;
use crate::{Node, follower, leader, lookout};

/// Why this store cannot follow its master.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "the master at {master} refuses this store: {reason}. Nothing has been changed. If the master's store is \
     the right one, move this one away and start again with an empty directory"
)]
pub struct Refusal {
    pub(crate) master: String,
    pub(crate) reason: String,
}

pub struct Tenure {
    pub(crate) node: Arc<Node>,
    pub(crate) duty: Duty,
    pub whereabouts: Arc<Whereabouts>,
    /// For each log, the way to its core.
    doors: OnceLock<BTreeMap<LogId, UnboundedSender<Option<Arrival>>>>,
    arrivals: Mutex<BTreeMap<LogId, UnboundedReceiver<Option<Arrival>>>>,
    pub(crate) in_sync: Mutex<Option<InSync>>,
    /// What is to be done to the logs once they are closed.
    pub(crate) remedies: Mutex<BTreeMap<LogId, Remedy>>,
    pub(crate) refusal: OnceLock<Refusal>,
    is_ending: AtomicBool,
    is_handing_over: AtomicBool,
    running_cores: AtomicUsize,
    /// The logs that have all that the master had when they connected.
    caught_up: Mutex<BTreeSet<LogId>>,
}

impl Tenure {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        let (
            doors,
            arrivals,
            in_sync,
            remedies,
            refusal,
            is_ending,
            is_handing_over,
            running_cores,
            caught_up,
        ) = Default::default();
        // It may have been elected on the word of an earlier heartbeat.
        if let Duty::Lead { epoch } = node.duty()
            && node.is_elected()
            && node.behind.is_set()
        {
            tracing::warn!(
                "this store has yet to catch up with a master, so it will not lead. If there is no better one, stop it and delete its file `behind`"
            );
            node.resign(epoch);
        }
        let duty =
            if node.is_elected() && node.behind.is_set() { Duty::Follow } else { node.duty() };
        Arc::new(Self {
            node: node.clone(),
            duty,
            whereabouts: Arc::new(Whereabouts::new(Now::read())),
            doors,
            arrivals,
            in_sync,
            remedies,
            refusal,
            is_ending,
            is_handing_over,
            running_cores,
            caught_up,
        })
    }

    pub fn role(&self) -> Role {
        self.node.role(self.duty)
    }

    /// What to register under, once that is known, and the epoch.
    pub fn broker_id(&self) -> Option<(u64, u64)> {
        match self.duty {
            Duty::Lead { epoch } => Some((0, epoch)),
            Duty::Follow => Some((
                self.node.broker_id_of(self.node.id)?,
                self.node.master().map_or(0, |master| master.epoch),
            )),
        }
    }

    /// The slaves that are `connected` or in sync, each with its broker id and whether it is in sync.
    pub fn slaves(&self, mut connected: BTreeSet<ReplicaId>) -> Vec<(ReplicaId, u64, bool)> {
        let in_sync =
            self.in_sync.lock().as_ref().map(|it| it.members().clone()).unwrap_or_default();
        connected.extend(&in_sync);
        let describe = |id| Some((id, self.node.broker_id_of(id)?, in_sync.contains(&id)));
        connected.into_iter().filter_map(describe).collect()
    }

    /// Once the store is open, and before the cores start.
    pub fn begin(self: &Arc<Self>, cores: &[BrokerPort]) {
        let door = |log| {
            let (sender, receiver) = unbounded_channel();
            self.arrivals.lock().insert(log, receiver);
            (log, sender)
        };
        let logs = self
            .doors
            .get_or_init(|| cores.iter().flat_map(BrokerPort::logs).map(door).collect())
            .len();
        if self.role() == Role::SyncMaster {
            *self.in_sync.lock() =
                Some(InSync::new(logs, self.node.settings.least_in_sync, Now::read()));
        }
        let is_whole = self.role() != Role::Slave
            || logs > 1 && cores.iter().all(BrokerPort::has_blocks) && !self.node.behind.is_set();
        if let Duty::Lead { epoch } = self.duty {
            self.node.handle_leading(epoch);
            if !self.node.is_elected() {
                // An operator has chosen it, so there is nobody to catch up with.
                self.node.behind.clear();
                self.node.behind.tidy();
            }
        }
        self.node.set_fitness(if is_whole { Fitness::Whole } else { Fitness::Empty });
        self.running_cores.store(cores.len(), Relaxed);
        self.whereabouts.set_master(None, Now::read());
        *self.node.tenure.lock() = Arc::downgrade(self);
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.doors.get().is_some()
    }

    /// Asks for the cores to be stopped in good order, after which another replica is elected. An error says why not.
    pub fn hand_over(&self) -> Result<(), &'static str> {
        match &*self.in_sync.lock() {
            _ if !self.node.is_elected() => Err("that needs enableControllerMode"),
            None => Err("this node is not the master"),
            Some(in_sync) if !in_sync.has_successor() => Err("no other replica is in sync"),
            Some(_) => {
                self.is_handing_over.store(true, Relaxed);
                Ok(())
            }
        }
    }

    pub fn is_handing_over(&self) -> bool {
        self.is_handing_over.load(Relaxed)
    }

    pub(crate) fn resign(&self) {
        if let Duty::Lead { epoch } = self.duty {
            self.node.resign(epoch);
        }
    }

    /// Once any thread has seen that it is, it stays so, even if the duty comes back.
    pub fn is_over(&self) -> bool {
        if self.node.duty() != self.duty {
            self.end();
        }
        self.is_ending.load(Relaxed)
    }

    pub(crate) fn end(&self) {
        self.is_ending.store(true, Relaxed);
    }

    pub(crate) fn handle_caught_up(&self, log: LogId) {
        let mut caught_up = self.caught_up.lock();
        if caught_up.insert(log) && caught_up.len() > self.message_logs().into() {
            let node = self.node.clone();
            node.behind.clear();
            node.set_fitness(Fitness::Whole);
            self.node.runtime.spawn_blocking(move || node.behind.tidy());
        }
    }

    pub(crate) fn message_logs(&self) -> u16 {
        self.doors.get().map_or(0, |doors| doors.len() as u16 - 1)
    }

    /// Hangs up if there is no such log, or its core has stopped.
    pub(crate) fn hand_to_core(&self, arrival: Arrival) {
        self.knock(arrival.log, Some(arrival));
    }

    fn knock(&self, log: LogId, arrival: Option<Arrival>) {
        self.doors.get().and_then(|doors| doors.get(&log)?.send(arrival).ok());
    }

    /// Starts this core's share, on the current shard.
    pub fn start(self: &Arc<Self>, broker: Rc<Broker>) -> Rc<Replication> {
        let (tasks, task_ended, is_stopping) = Default::default();
        let replication =
            Rc::new(Replication { tenure: self.clone(), broker, tasks, task_ended, is_stopping });
        for log in replication.broker.logs() {
            let arrivals = self.arrivals.lock().remove(&log).expect("a log is on one core");
            match self.duty {
                Duty::Lead { .. } => {
                    replication.spawn(leader::take_slaves(replication.clone(), arrivals))
                }
                Duty::Follow => replication.spawn(follower::follow(replication.clone(), log)),
            }
        }
        replication.spawn(lookout::keep_looking(replication.clone()));
        if self.role() == Role::SyncMaster {
            replication.spawn(leader::keep_in_sync(replication.clone()));
        }
        replication
    }
}

/// One core's share of a tenure.
pub struct Replication {
    pub(crate) tenure: Arc<Tenure>,
    pub(crate) broker: Rc<Broker>,
    tasks: Cell<usize>,
    task_ended: Condition,
    is_stopping: Cell<bool>,
}

impl Replication {
    /// It comes after the broker has closed, since that waits for its replicas.
    pub async fn stop(&self) {
        self.is_stopping.set(true);
        if self.tenure.running_cores.fetch_sub(1, Relaxed) == 1 {
            self.tenure.resign();
        }
        self.broker.logs().into_iter().for_each(|log| self.tenure.knock(log, None));
        while self.tasks.get() > 0 {
            // The broker no longer ticks, so nothing else would wake those that wait for it.
            self.broker.wake_waiters();
            let before = self.tasks.get();
            let ended = std::pin::pin!(self.task_ended.until(|| self.tasks.get() < before));
            futures_util::future::select(ended, std::pin::pin!(kerolox_runtime::next_tick())).await;
        }
    }

    pub(crate) fn is_wanted(&self) -> bool {
        !self.is_stopping.get() && !self.tenure.is_over()
    }

    pub(crate) fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let this = self.clone();
        self.tasks.update(|tasks| tasks + 1);
        spawn(async move {
            task.await;
            this.tasks.update(|tasks| tasks - 1);
            this.task_ended.changed();
        });
    }
}
