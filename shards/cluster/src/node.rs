//! One replica of a broker, and what its role should be.

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use kerolox_broker::Role;
use kerolox_controller::{Fitness, Group, Heartbeat, Purpose, accept_each, keep_sessions};
use kerolox_store::ReplicaId;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::behind::Behind;
use crate::damages::Damages;
use crate::identity::node_id;
use crate::stalls::{self, Stalls};
use crate::{Secret, Tenure, Voters, gateway};

#[derive(Clone)]
pub enum Mode {
    Master {
        is_synchronous: bool,
    },
    /// Without an address, it asks the name servers.
    Slave {
        broker_id: u64,
        master: Option<String>,
    },
    Elected {
        voters: Voters,
        may_lose_messages: bool,
    },
}

#[derive(Clone)]
pub struct Settings {
    pub mode: Mode,
    /// With its cluster's name.
    pub broker: String,
    pub secret: Secret,
    /// Where others reach this node, if it knows.
    pub host: Option<String>,
    /// `None` if no slave may follow it.
    pub port: Option<u16>,
    /// Where a slave relays clients to.
    pub client_port: u16,
    pub grpc_port: Option<u16>,
    pub kafka_port: Option<u16>,
    pub amqp_port: Option<u16>,
    /// Counting the master.
    pub least_in_sync: usize,
    pub slaves_serve_backlogs: bool,
}

/// What a tenure is for. It ends when this changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    Lead { epoch: u64 },
    Follow,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Master {
    pub address: String,
    pub epoch: u64,
}

pub struct Node {
    pub(crate) settings: Settings,
    pub(crate) id: ReplicaId,
    pub(crate) runtime: Handle,
    pub(crate) tenure: Mutex<Weak<Tenure>>,
    pub(crate) damages: Mutex<Damages>,
    heartbeat: watch::Sender<Heartbeat>,
    group: watch::Sender<Option<Group>>,
    registered_master: Mutex<Option<String>>,
    pub(crate) behind: Behind,
    pub(crate) stalls: Mutex<Stalls>,
    pub(crate) is_adrift: Arc<AtomicBool>,
}

impl Node {
    /// The tasks that it starts end with the runtime. It keeps `is_adrift` at whether it takes no writes and knows
    /// of no elected master that does, for longer than a failover takes.
    pub fn start(
        settings: Settings,
        listeners: Vec<TcpListener>,
        store: &Path,
        runtime: &Handle,
        is_adrift: Arc<AtomicBool>,
    ) -> io::Result<Arc<Self>> {
        let _entered = runtime.enter();
        let (id, may_lose_messages) = match settings.mode {
            Mode::Master { .. } => (0, false),
            Mode::Slave { broker_id, .. } => (broker_id, false),
            Mode::Elected { may_lose_messages, .. } => (node_id(store)?, may_lose_messages),
        };
        let heartbeat = watch::Sender::new(Heartbeat {
            broker: settings.broker.clone(),
            node: id,
            run: fastrand::u64(..),
            host: settings.host.clone(),
            port: settings.port.unwrap_or(0),
            may_lose_messages,
            ..Heartbeat::default()
        });
        let (tenure, damages, group, registered_master) = Default::default();
        let node = Arc::new(Self {
            settings,
            id,
            runtime: runtime.clone(),
            tenure,
            damages,
            heartbeat,
            group,
            registered_master,
            behind: Behind::read(store)?,
            stalls: Mutex::default(),
            is_adrift,
        });
        if let Mode::Elected { voters, .. } = &node.settings.mode {
            keep_sessions(voters, &node.heartbeat.subscribe(), &node.group);
            tokio::spawn(node.clone().keep_checking_for_stalls());
        }
        for listener in listeners {
            let (listener, secret, node) = (
                tokio::net::TcpListener::from_std(listener)?,
                node.settings.secret.clone(),
                node.clone(),
            );
            let admit = move |channel| gateway::admit(node.clone(), channel);
            tokio::spawn(accept_each(listener, secret, Purpose::Replication, admit));
        }
        Ok(node)
    }

    /// What a name server says is the master's address for slaves.
    pub fn handle_registered_master(&self, address: &str) {
        *self.registered_master.lock() = Some(address.to_owned());
    }

    /// Lets the controller elect another master at once.
    pub(crate) fn withdraw(&self) {
        self.set_fitness(Fitness::Unfit);
    }

    /// Like [`Node::withdraw`], but it may be elected again if nobody else can be.
    pub(crate) fn resign(&self, epoch: u64) {
        self.heartbeat.send_modify(|heartbeat| heartbeat.resigned_epoch = Some(epoch));
    }

    pub(crate) fn is_elected(&self) -> bool {
        matches!(self.settings.mode, Mode::Elected { .. })
    }

    pub(crate) fn handle_leading(&self, epoch: u64) {
        self.heartbeat.send_modify(|heartbeat| heartbeat.led_epoch = epoch);
    }

    async fn keep_checking_for_stalls(self: Arc<Self>) {
        loop {
            tokio::time::sleep(stalls::CHECK_INTERVAL).await;
            let is_stalled = self.stalls.lock().check();
            let has_changed = |it: &mut Heartbeat| {
                std::mem::replace(&mut it.is_stalled, is_stalled) != is_stalled
            };
            if self.heartbeat.send_if_modified(has_changed) && is_stalled {
                tracing::warn!(
                    "a log has made no progress for 10 s; another replica may take over. Check the disk"
                );
            }
        }
    }

    pub(crate) fn duty(&self) -> Duty {
        let resigned_epoch = self.heartbeat.borrow().resigned_epoch;
        match (&self.settings.mode, &*self.group.borrow()) {
            (Mode::Master { .. }, _) => Duty::Lead { epoch: 0 },
            (_, Some(group)) if resigned_epoch == Some(group.epoch) => Duty::Follow,
            (_, Some(group)) if group.master == Some(self.id) => Duty::Lead { epoch: group.epoch },
            _ => Duty::Follow,
        }
    }

    pub(crate) fn role(&self, duty: Duty) -> Role {
        match (duty, &self.settings.mode) {
            (Duty::Follow, _) => Role::Slave,
            (_, Mode::Master { is_synchronous: false }) => Role::Master,
            _ => Role::SyncMaster,
        }
    }

    /// What a replica registers under while it is a slave.
    pub(crate) fn broker_id_of(&self, replica: ReplicaId) -> Option<u64> {
        if !self.is_elected() {
            return Some(replica);
        }
        Some(self.group.borrow().as_ref()?.members.get(&replica)?.broker_id)
    }

    pub(crate) fn master(&self) -> Option<Master> {
        if let Mode::Slave { master, .. } = &self.settings.mode {
            let address = master.clone().or_else(|| self.registered_master.lock().clone())?;
            return Some(Master { address, epoch: 0 });
        }
        let group = self.group.borrow();
        let Group { master, epoch, members, .. } = group.as_ref()?;
        let address = members.get(&master.filter(|&master| master != self.id)?)?.address.clone();
        Some(Master { address, epoch: *epoch })
    }

    /// The version, and the slaves that are in sync, if the controller has this node as master in `epoch`.
    pub(crate) fn in_sync(&self, epoch: u64) -> Option<(u64, BTreeSet<ReplicaId>)> {
        let group = self.group.borrow();
        let group =
            group.as_ref().filter(|group| (group.master, group.epoch) == (Some(self.id), epoch))?;
        Some((
            group.version,
            group.in_sync.iter().copied().filter(|&node| node != self.id).collect(),
        ))
    }

    pub(crate) fn propose(&self, version: u64, mut slaves: BTreeSet<ReplicaId>) {
        slaves.insert(self.id);
        self.heartbeat.send_modify(|heartbeat| {
            (heartbeat.version, heartbeat.proposal) = (version, Some(slaves))
        });
    }

    pub(crate) fn set_fitness(&self, fitness: Fitness) {
        self.heartbeat
            .send_if_modified(|it| std::mem::replace(&mut it.fitness, fitness) != fitness);
    }
}
