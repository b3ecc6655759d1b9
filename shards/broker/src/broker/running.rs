//! Joins a [`Core`] to its shard: the mesh, the tick, the disk, and the way to stop.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use foldhash::HashMap;
use kerolox_runtime::{Condition, Mesh, Now, Signal, next_tick, on_helper, spawn};
use kerolox_store::{Directory, Log, LogId, LogOwner, WriteError, drive};

use crate::appends::Appends;
use crate::calls::Calls;
use crate::control::MetadataLog;
use crate::core::{Core, owner};
use crate::host::Waiting;
use crate::message::{Message, Outbox, Update};
use crate::{BrokerPort, Change, Error, Peer, PeerId};

type Watcher = Box<dyn Fn(&Change)>;

pub struct Broker {
    pub(super) number: usize,
    pub(super) core: RefCell<Core>,
    pub(super) mesh: Mesh<Message>,
    outbox: RefCell<Outbox>,

    pub(super) appends: RefCell<Appends>,
    pub(super) batches_ready: Signal,
    pub(super) answered: Condition,
    pub(super) calls: RefCell<Calls>,
    pub(super) peers: RefCell<HashMap<PeerId, Rc<dyn Peer>>>,
    pub(super) peers_attached: Cell<u64>,
    pub(super) watchers: RefCell<Vec<Watcher>>,

    /// One for each log's driver.
    log_wakes: RefCell<Vec<Rc<Signal>>>,
    open_logs: Cell<usize>,
    searching: Cell<bool>,
    pub(super) stopping: Cell<bool>,
    drained_cores: Cell<usize>,
    _directory: Arc<Directory>,
}

impl BrokerPort {
    /// Starts this core's share of the broker on the current shard.
    pub fn start(self) -> Rc<Broker> {
        let Self { core, mesh, directory } = self;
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
                peers: RefCell::default(),
                peers_attached: Cell::new(0),
                watchers: RefCell::default(),
                log_wakes: RefCell::default(),
                open_logs: Cell::new(0),
                searching: Cell::new(false),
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
    /// Refuses new requests, cuts waits short, and returns once this core's requests are answered.
    pub async fn drain(self: &Rc<Self>) {
        self.stopping.set(true);
        self.step(|core, now, out| {
            core.hosts.values_mut().for_each(|host| host.release_waits(now, out))
        });
        while !(self.appends.borrow().is_empty() && self.calls.borrow().is_empty()) {
            next_tick().await;
        }
        (0..self.mesh.cores()).for_each(|core| self.mesh.send(core, Message::Drained));
    }

    /// Once every core has drained, closes this core's logs. An error means that one had failed.
    pub async fn close(self: &Rc<Self>) -> Result<(), WriteError> {
        while self.drained_cores.get() < self.mesh.cores() {
            next_tick().await;
        }
        self.step(|core, now, _| core.close(now));
        while self.open_logs.get() > 0 {
            next_tick().await;
        }
        self.mesh.close().await;
        let core = self.core.borrow();
        let failures = core.hosts.values().map(|host| host.log.failure());
        let metadata = core.control.iter().map(|control| control.log.failure());
        failures.chain(metadata).flatten().next().cloned().map_or(Ok(()), Err)
    }

    /// Gives the core some input, and passes on all that comes of it.
    fn step(self: &Rc<Self>, input: impl FnOnce(&mut Core, Now, &mut Outbox)) {
        let (mut core, mut out, now) =
            (self.core.borrow_mut(), self.outbox.borrow_mut(), Now::read());
        input(&mut core, now, &mut out);
        core.advance(now, &mut out);
        out.0.drain(..).for_each(|(to, message)| self.mesh.send(to, message));
        self.log_wakes.borrow().iter().for_each(|wake| wake.raise());
        if !self.searching.get() {
            self.start_search(&mut core);
        }
    }

    fn deliver(self: &Rc<Self>, messages: Vec<Message>) {
        self.step(|core, now, out| {
            for message in messages {
                match core.handle_message(message, now, out) {
                    Some(Message::Appended { log, batch, result }) => {
                        self.appends.borrow_mut().handle_appended(log, batch, result);
                        self.answered.changed();
                    }
                    Some(Message::Answer { call, answer }) => {
                        self.calls.borrow_mut().handle_answer(call, answer)
                    }
                    Some(Message::Rebalance { peer, group }) => {
                        self.peers.borrow().get(&peer).inspect(|peer| peer.rebalance(&group));
                    }
                    Some(Message::Publish(updates)) => {
                        updates.iter().for_each(|update| self.show_watchers(update))
                    }
                    Some(Message::Drained) => self.drained_cores.update(|count| count + 1),
                    _ => {}
                }
            }
        });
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
        loop {
            self.batches_ready.wait().await;
            self.send_batches();
        }
    }

    async fn keep_ticking(self: Rc<Self>) {
        while self.open_logs.get() > 0 {
            self.step(Core::handle_tick);
            next_tick().await;
        }
    }

    /// One at a time, so that searches cannot take every helper thread.
    fn start_search(self: &Rc<Self>, core: &mut Core) {
        let next =
            core.hosts.iter_mut().find_map(|(&id, host)| Some((id, host.searches.pop_front()?)));
        let Some((log, (search, reply))) = next else { return };
        self.searching.set(true);
        let broker = self.clone();
        spawn(async move {
            let result = on_helper(move || search.run()).await;
            broker.searching.set(false);
            broker.step(|core, _, out| {
                let result =
                    result.inspect_err(|error| core.host(log).log.handle_read_error(error));
                out.answer(reply, result.map_err(Error::Read));
            });
        });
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
}
