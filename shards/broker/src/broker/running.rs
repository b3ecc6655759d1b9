//! Joins a [`Core`] to its shard: the mesh, the tick, the disk, and the way to stop.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use foldhash::HashMap;
use kerolox_runtime::{Condition, Mesh, Now, Signal, next_moment, next_tick, on_helper, spawn};
use kerolox_store::{Directory, Handle, Log, LogId, LogOwner, Role, WriteError, drive};

use super::borrowing::Borrowing;
use crate::appends::Appends;
use crate::calls::Calls;
use crate::control::MetadataLog;
use crate::core::{Core, owner};
use crate::host::{Host, Waiting};
use crate::message::{Message, Outbox, Update};
use crate::{BrokerPort, Change, Peer, PeerId, Tally};

/// So that look-ups cannot take every helper thread.
const ERRAND_HELPERS: usize = 2;
/// The trip to a helper and back costs more than a look-up in the page cache.
const ERRANDS_PER_TRIP: usize = 32;

type Watcher = Box<dyn Fn(&Change)>;
type Checker = Box<dyn Fn(Handle)>;

pub struct Broker {
    pub(super) number: usize,
    pub(super) core: RefCell<Core>,
    pub(super) mesh: Mesh<Message>,
    outbox: RefCell<Outbox>,

    pub(super) appends: RefCell<Appends>,
    pub(super) batches_ready: Signal,
    pub(super) answered: Condition,
    pub(super) calls: RefCell<Calls>,
    pub(super) borrowing: Borrowing,
    pub(super) peers: RefCell<HashMap<PeerId, Rc<dyn Peer>>>,
    pub(super) peers_attached: Cell<u64>,
    pub(super) denials: Cell<u64>,
    pub(super) fetched: RefCell<Tally>,
    pub(super) watchers: RefCell<Vec<Watcher>>,
    pub(super) checker: RefCell<Option<Checker>>,

    /// One for each log's driver.
    pub(super) log_wakes: RefCell<Vec<Rc<Signal>>>,
    pub(super) logs_changed: Condition,
    pub(super) role: Role,
    pub(super) is_writable: Cell<bool>,
    is_closed: Cell<bool>,
    open_logs: Cell<usize>,
    busy_helpers: Cell<usize>,
    pub(super) stopping: Cell<bool>,
    drained_cores: Cell<usize>,
    _directory: Arc<Directory>,
}

impl BrokerPort {
    /// Starts this core's share of the broker on the current shard.
    pub fn start(self) -> Rc<Broker> {
        let Self { core, role, mesh, directory } = self;
        let logs: Vec<_> = core.hosts.keys().copied().collect();
        let has_control = core.control.is_some();
        let broker = Rc::new_cyclic(|this: &Weak<Broker>| {
            let this = this.clone();
            Broker {
                number: core.number,
                appends: RefCell::new(Appends::new(core.catalog.logs)),
                core: RefCell::new(core),
                mesh: mesh.connect(move |messages| {
                    this.upgrade()
                        .expect("delivery starts later, and ends first")
                        .deliver(messages);
                }),
                outbox: RefCell::default(),
                batches_ready: Signal::default(),
                answered: Condition::default(),
                calls: RefCell::default(),
                borrowing: Borrowing::default(),
                peers: RefCell::default(),
                peers_attached: Cell::new(0),
                denials: Cell::new(0),
                fetched: RefCell::default(),
                watchers: RefCell::default(),
                log_wakes: RefCell::default(),
                logs_changed: Condition::default(),
                role,
                is_writable: Cell::new(role == Role::Master),
                is_closed: Cell::new(false),
                open_logs: Cell::new(0),
                busy_helpers: Cell::new(0),
                checker: RefCell::default(),
                stopping: Cell::new(false),
                drained_cores: Cell::new(0),
                _directory: directory,
            }
        });
        logs.into_iter().for_each(|id| broker.drive(MessageLog(broker.clone(), id)));
        if has_control {
            broker.drive(ControlLog(broker.clone()));
        }
        spawn(broker.clone().keep_ticking());
        spawn(broker.clone().keep_sending_batches());
        broker
    }
}

impl Broker {
    /// Refuses new requests, cuts waits short, and returns once every core's requests are answered.
    pub async fn drain(self: &Rc<Self>) {
        self.stopping.set(true);
        self.step(Core::begin_stopping);
        while !(self.appends.borrow().is_empty() && self.calls.borrow().is_empty()) {
            next_moment().await;
        }
        (0..self.mesh.cores()).for_each(|core| self.mesh.send(core, Message::Drained));
        while self.drained_cores.get() < self.mesh.cores() {
            next_moment().await;
        }
    }

    /// After [`Broker::drain`], closes this core's logs. An error means that one had failed.
    pub async fn close(self: &Rc<Self>) -> Result<(), WriteError> {
        while !self.core.borrow().hosts.values().all(Host::has_delivered) {
            next_moment().await;
        }
        self.step(|core, now, _| core.close(now));
        while self.open_logs.get() > 0 {
            next_moment().await;
        }
        self.mesh.close().await;
        self.is_closed.set(true);
        self.batches_ready.raise();
        let core = self.core.borrow();
        let failures = core.hosts.values().map(|host| host.log.failure());
        let metadata = core.control.iter().map(|control| control.log.failure());
        let mut failures = failures.chain(metadata).flatten();
        failures.find(|error| !matches!(error, WriteError::Unconfirmed)).map_or(Ok(()), Err)
    }

    /// Gives the core some input, and passes on all that comes of it.
    pub(super) fn step(self: &Rc<Self>, input: impl FnOnce(&mut Core, Now, &mut Outbox)) {
        let (mut core, mut out, now) =
            (self.core.borrow_mut(), self.outbox.borrow_mut(), Now::read());
        input(&mut core, now, &mut out);
        core.advance(now, &mut out);
        out.0.drain(..).for_each(|(to, message)| self.mesh.send(to, message));
        self.wake_logs();
        self.logs_changed.changed();
        self.start_errands(&mut core);
    }

    fn deliver(self: &Rc<Self>, messages: Vec<Message>) {
        let mut for_front_ends = Vec::new();
        self.step(|core, now, out| {
            for_front_ends.extend(
                messages.into_iter().filter_map(|message| core.handle_message(message, now, out)),
            );
        });
        for message in for_front_ends {
            match message {
                Message::Appended { log, batch, result } => {
                    self.appends.borrow_mut().handle_appended(log, batch, result);
                    self.answered.changed();
                }
                Message::Answer { call, answer } => {
                    self.calls.borrow_mut().handle_answer(call, answer)
                }
                Message::Rebalance { peer, group } => {
                    self.with_peer(peer, |peer| peer.rebalance(&group))
                }
                Message::Tell { peer, notice } => self.with_peer(peer, |peer| peer.tell(notice)),
                Message::Undecided(handle) => {
                    self.checker.borrow().iter().for_each(|ask| ask(handle))
                }
                Message::Publish(updates) => {
                    updates.iter().for_each(|update| self.show_watchers(update))
                }
                Message::Lacking(share, lack) => self.borrowing.handle_lacking(share, lack),
                Message::Inspect(look) => {
                    let mut out = Outbox::default();
                    look(self, &mut out);
                    out.0.into_iter().for_each(|(core, answer)| self.mesh.send(core, answer));
                }
                Message::Drained => self.drained_cores.update(|count| count + 1),
                _ => {}
            }
        }
    }

    /// Does nothing if the peer has gone.
    fn with_peer(&self, peer: PeerId, action: impl FnOnce(&dyn Peer)) {
        if let Some(peer) = self.peers.borrow().get(&peer) {
            action(&**peer);
        }
    }

    fn show_watchers(&self, update: &Update) {
        if let Update::Catalog(change) = update {
            self.watchers.borrow().iter().for_each(|watcher| watcher(change));
        }
    }

    pub(super) fn send_batches(&self) {
        while let Some((log, batch)) = self.appends.borrow_mut().poll_batch() {
            let message = Message::Append { origin: self.number, log, batch };
            self.mesh.send(owner(log, self.mesh.cores()), message);
        }
    }

    async fn keep_sending_batches(self: Rc<Self>) {
        while !self.is_closed.get() {
            self.batches_ready.wait().await;
            self.send_batches();
        }
    }

    async fn keep_ticking(self: Rc<Self>) {
        while !self.is_closed.get() {
            self.step(Core::handle_tick);
            self.borrowing.handle_tick(Now::read());
            next_tick().await;
        }
    }

    fn start_errands(self: &Rc<Self>, core: &mut Core) {
        for (&log, host) in &mut core.hosts {
            while !host.errands.is_empty() && self.busy_helpers.get() < ERRAND_HELPERS {
                let count = host.errands.len().min(ERRANDS_PER_TRIP);
                let work: Vec<_> =
                    host.errands.drain(..count).map(|errand| errand(&host.log)).collect();
                self.busy_helpers.update(|count| count + 1);
                let broker = self.clone();
                spawn(async move {
                    let sequels =
                        on_helper(|| Vec::from_iter(work.into_iter().map(|work| work()))).await;
                    broker.busy_helpers.update(|count| count - 1);
                    broker.step(|core, _, out| {
                        sequels.into_iter().for_each(|sequel| sequel(core.host(log), out))
                    });
                });
            }
        }
    }

    fn drive(self: &Rc<Self>, log: impl LogOwner) {
        let (broker, wake) = (self.clone(), Rc::new(Signal::default()));
        self.log_wakes.borrow_mut().push(wake.clone());
        self.open_logs.update(|count| count + 1);
        spawn(async move {
            drive(log, &wake).await;
            broker.open_logs.update(|count| count - 1);
        });
    }
}

#[derive(Clone)]
struct MessageLog(Rc<Broker>, LogId);

impl LogOwner for MessageLog {
    type Token = Waiting;

    fn with_log<R>(&self, action: impl FnOnce(&mut Log<Waiting>) -> R) -> R {
        action(&mut self.0.core.borrow_mut().host(self.1).log)
    }

    fn log_changed(&self) {
        self.0.step(|_, _, _| {});
    }

    fn block_sealed(&self) {
        self.0.logs_changed.changed();
    }
}

#[derive(Clone)]
struct ControlLog(Rc<Broker>);

impl LogOwner for ControlLog {
    type Token = crate::control::Proposal;

    fn with_log<R>(&self, action: impl FnOnce(&mut MetadataLog) -> R) -> R {
        action(&mut self.0.core.borrow_mut().control().log)
    }

    fn log_changed(&self) {
        self.0.step(|_, _, _| {});
    }

    fn block_sealed(&self) {
        self.0.logs_changed.changed();
    }
}
