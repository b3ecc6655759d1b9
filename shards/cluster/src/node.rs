//! One replica of a broker, and what its role should be.

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use kerolox_broker::Role;
use kerolox_controller::{
    Fitness, Group, Heartbeat, Purpose, accept_each, keep_sessions, replace_file,
};
use kerolox_store::ReplicaId;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::damages::Damages;
use crate::{Secret, Tenure, Voters, gateway, lock};

/// In the store. Without it, the node is a new one.
pub const ID_FILE: &str = "node-id";
/// It exists from when a log is replaced until all have caught up. The controller may still count on the node.
const BEHIND_FILE: &str = "behind";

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
    behind_path: PathBuf,
}

impl Node {
    /// The tasks that it starts end with the runtime.
    pub fn start(
        settings: Settings,
        listeners: Vec<TcpListener>,
        store: &Path,
        runtime: &Handle,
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
            behind_path: store.join(BEHIND_FILE),
        });
        if let Mode::Elected { voters, .. } = &node.settings.mode {
            keep_sessions(voters, &node.heartbeat.subscribe(), &node.group);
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
        *lock(&self.registered_master) = Some(address.to_owned());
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

    pub(crate) fn is_behind(&self) -> bool {
        self.behind_path.try_exists().unwrap_or(true)
    }

    pub(crate) fn mark_behind(&self) -> io::Result<()> {
        replace_file(&self.behind_path, &[])
    }

    pub(crate) fn unmark_behind(&self) -> io::Result<()> {
        std::fs::remove_file(&self.behind_path)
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
            let address = master.clone().or_else(|| lock(&self.registered_master).clone())?;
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

fn node_id(store: &Path) -> io::Result<ReplicaId> {
    let path = store.join(ID_FILE);
    match std::fs::read(&path).map(|text| String::from_utf8_lossy(&text).trim().parse()) {
        Ok(Ok(id)) => return Ok(id),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        // A new node only has to catch up before it is counted on.
        _ => {}
    }
    let id = fastrand::u64(..);
    replace_file(&path, format!("{id}\n").as_bytes()).map(|()| id)
}
