//! The broker as a front end sees it, from one core. Any request can be made on any core, and is
//! sent when it is first polled.

mod borrowing;
mod inspecting;
mod posting;
mod replicas;
mod running;
mod streaming;

use std::cell::Ref;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_runtime::net::Part;
use kerolox_store::{Handle, KeyQuery, LogId, Role};

pub use inspecting::{Surveyed, Vitals};
pub use posting::Parcels;
pub use running::Broker;
pub use streaming::Permit;

use crate::appends::{Awaited, Storing};
use crate::calls;
use crate::core::owner;
use crate::message::{
    CONTROL_CORE, Command, Edit, Message, MessageRequest, Outbox, QueueRequest, Reply,
};
use crate::{
    Addressee, Caller, Catalog, Change, Claimant, Client, Delivery, Destination, Error, GroupId,
    GroupSettings, Manner, Membership, Outcome, Overrides, PeerId, Place, Pull, Pulled, Sender,
    StoredMessage, Subscription, TopicSettings, User,
};

/// A connection that the broker may have something to tell.
pub trait Peer {
    /// The group's members, or their topics, have changed. Only some protocols' clients are told.
    fn rebalance(&self, _group: &str) {}
    /// Sends what was given to [`Broker::tell`].
    fn tell(&self, notice: Notice);
}

pub enum Notice {
    /// Already encoded, by the front end that is asking. A peer of another protocol drops it.
    Request(Vec<u8>),
    /// The half message of a transaction whose outcome is wanted.
    Undecided(Part),
    /// A queue that it has [fetched](Broker::fetch) from may have more.
    Readable,
    /// For the consumer with this number.
    Letters(u64, Vec<Delivery>),
    /// That consumer's mailbox has been deleted.
    Dismissed(u64),
    /// A letter that has been [passed on](Broker::pass_on), with the secret of whoever awaits it.
    Reply(u128, Vec<u8>),
}

/// Nobody else has a turn with the same name until this is dropped.
pub struct Turn {
    broker: Rc<Broker>,
    core: usize,
    name: u64,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.broker.mesh.send(self.core, Message::EndTurn(self.name));
    }
}

/// Messages.
impl Broker {
    pub async fn take_turn(self: &Rc<Self>, name: impl Hash) -> Result<Turn, Error> {
        let name = foldhash::quality::FixedState::default().hash_one(name);
        let core = name as usize % self.mesh.cores();
        self.ask(core, |reply| Message::TakeTurn(name, reply)).await?;
        Ok(Turn { broker: self.clone(), core, name })
    }

    #[inline]
    pub fn has_credit(&self) -> bool {
        self.appends.borrow().has_credit()
    }

    /// Waits until the core may take more sends. This is how overload slows senders.
    pub async fn credit(&self) {
        self.answered.until(|| self.has_credit() || !self.is_writable.get()).await;
    }

    /// Comes before each read from a connection. Overload slows only those who send.
    pub async fn admit_input(&self, has_sent: bool) {
        if has_sent {
            self.credit().await;
        }
    }

    /// Stores the records that `write` appends, and tells `sender` when that is done. Appends from
    /// one core to one queue keep their order. If this returns an error, `sender` hears nothing.
    #[inline]
    pub fn append<E: From<Error>>(
        &self,
        destination: Destination,
        (sender, request): (Rc<dyn Sender>, u64),
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.check_writable()?;
        let full = self.appends.borrow_mut().push(destination, (sender, request), write)?;
        if full {
            self.send_batches()
        } else {
            self.batches_ready.raise()
        }
        Ok(())
    }

    /// Like [`Broker::append`], for a caller that waits. It is on its way at once, so calls keep their order.
    pub fn store(
        &self,
        destination: Destination,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Storing, Error> {
        let awaited = Rc::<Awaited>::default();
        self.append(destination, (awaited.clone(), 0), |out| {
            write(out);
            Ok::<_, Error>(())
        })?;
        Ok(Storing(awaited))
    }

    pub async fn pull(&self, place: Place, pull: Pull) -> Result<Pulled, Error> {
        self.ask_queue(place, |reply| QueueRequest::Pull(pull, reply)).await
    }

    /// Has the peer's long polls answered now.
    pub fn end_waits(&self, peer: PeerId) {
        (0..self.mesh.cores()).for_each(|core| self.mesh.send(core, Message::EndWaits(peer)));
    }

    pub async fn offsets(&self, place: Place) -> Result<Range<u64>, Error> {
        self.ask_queue(place, QueueRequest::Offsets).await
    }

    /// When the message at an offset was stored, if there is one.
    pub async fn time_at_offset(&self, place: Place, offset: u64) -> Result<Option<u64>, Error> {
        self.ask_queue(place, |reply| QueueRequest::TimeAt(offset, reply)).await
    }

    pub async fn message_at(
        &self,
        place: Place,
        offset: u64,
    ) -> Result<Option<StoredMessage>, Error> {
        self.ask_queue(place, |reply| QueueRequest::MessageAt(offset, reply)).await
    }

    /// Of the first message stored at or after the time, or else the end of the queue.
    pub async fn offset_at_time(&self, place: Place, time_ms: u64) -> Result<u64, Error> {
        self.ask_queue(place, |reply| QueueRequest::OffsetAtTime(time_ms, reply)).await
    }
}

/// Messages by their handles, which may be any number that a client cares to send.
impl Broker {
    pub async fn find(&self, handle: Handle) -> Result<Option<StoredMessage>, Error> {
        let Some(core) = self.owner(handle.log()) else { return Ok(None) };
        self.ask(core, |reply| Message::Stored(handle, MessageRequest::Find(reply))).await
    }

    /// Every log's newest matches, together and newest first.
    pub async fn search(&self, query: &KeyQuery) -> Result<Vec<StoredMessage>, Error> {
        let search = |log| {
            self.ask(owner(log, self.mesh.cores()), move |reply| {
                Message::Search(log, query.clone(), reply)
            })
        };
        let logs = (1..=self.catalog().logs).map(LogId);
        let mut found = Vec::from_iter(try_join_all(logs.map(search)).await?.into_iter().flatten());
        found.sort_by_key(|found| std::cmp::Reverse(found.stored_ms));
        Ok(found)
    }

    /// Drops a timed message, or returns false because it is no longer waiting.
    pub async fn recall(&self, handle: Handle) -> Result<bool, Error> {
        self.check_writable()?;
        let Some(core) = self.owner(handle.log()) else { return Ok(false) };
        self.ask(core, |reply| Message::Stored(handle, MessageRequest::Recall(reply))).await
    }

    /// A transaction's first commit or rollback is final. If a crash loses it, the producer is asked.
    pub fn settle(&self, handle: Handle, outcome: Outcome) -> Result<(), Error> {
        self.check_writable()?;
        self.post(handle.log(), Message::Stored(handle, MessageRequest::Settle(outcome)));
        Ok(())
    }

    /// Like [`Broker::settle`], for an operator. It returns once that is written, or returns false because the
    /// transaction already had an outcome.
    pub async fn resolve(&self, handle: Handle, outcome: Outcome) -> Result<bool, Error> {
        self.check_writable()?;
        let Some(core) = self.owner(handle.log()) else { return Ok(false) };
        let request = |reply| Message::Stored(handle, MessageRequest::Resolve(outcome, reply));
        let is_first = self.ask(core, request).await?;
        while is_first && self.find(handle).await?.is_some_and(|half| !half.hold_has_ended) {
            self.inspect_blockage(core, handle.log()).await?;
            kerolox_runtime::next_tick().await;
        }
        Ok(is_first)
    }

    /// Calls `ask` each time that a transaction on this core's logs is due a check.
    pub fn watch_undecided(&self, ask: impl Fn(Handle) + 'static) {
        self.checker.replace(Some(Box::new(ask)));
    }
}

/// Queue locks, for groups that consume in order.
impl Broker {
    /// Takes or renews the lock. A claimant that is refused is told to rebalance once it is free.
    pub async fn lock(&self, place: Place, claimant: Claimant) -> Result<bool, Error> {
        self.ask_queue(place, |reply| QueueRequest::Lock(claimant, reply)).await
    }

    pub fn unlock(&self, place: Place, group: Arc<str>, client_id: Arc<str>) {
        self.post(place.log, Message::Queue(place, QueueRequest::Unlock { group, client_id }));
    }
}

/// Reaching clients.
impl Broker {
    pub fn introduce(&self, peer: PeerId, client: Client) {
        self.mesh.send(CONTROL_CORE, Message::Control(Command::Introduce(peer, client.into())));
    }

    pub fn tell_peer(&self, peer: PeerId, request: Vec<u8>) {
        self.mesh.send(peer.core, Message::Tell { peer, notice: Notice::Request(request) });
    }

    /// Until the peer is detached, or stops.
    pub fn answer_to(&self, peer: PeerId, name: Addressee, caller: Caller) {
        self.mesh.send(CONTROL_CORE, Message::Control(Command::AnswerTo(peer, name, caller)));
    }

    pub fn stop_answering_to(&self, peer: PeerId, name: Addressee) {
        self.mesh.send(CONTROL_CORE, Message::Control(Command::StopAnsweringTo(peer, name)));
    }

    /// Hands `notice` to one peer that answers to the name, or returns false if none does. If it is about a
    /// `topic`, that is one whose user may send to the topic.
    pub async fn tell(
        &self,
        name: Addressee,
        topic: Option<Arc<str>>,
        notice: Notice,
    ) -> Result<bool, Error> {
        self.ask_control(|reply| Command::Tell(name, topic, notice, reply)).await
    }
}

/// Groups' offsets.
impl Broker {
    /// Where the group should read next. If it has never said, `zero_if_young` makes that 0 on a
    /// queue that is empty or only minutes old.
    pub async fn group_offset(
        &self,
        place: Place,
        group: Option<GroupId>,
        zero_if_young: bool,
    ) -> Result<Option<u64>, Error> {
        self.ask_queue(place, |reply| QueueRequest::GroupOffset { group, zero_if_young, reply })
            .await
    }

    /// Returns once the offset has been written.
    pub async fn commit(&self, place: Place, group: GroupId, offset: u64) -> Result<(), Error> {
        self.ask_queue(place, |reply| QueueRequest::Commit { group, offset, reply: Some(reply) })
            .await
    }

    /// Moves the group, whatever its consumers say. Their next pull is told where to go on.
    pub async fn reset(&self, place: Place, group: GroupId, offset: u64) -> Result<(), Error> {
        self.silence(group, place.queue).await?;
        self.ask_queue(place, |reply| QueueRequest::Reset { group, offset, reply }).await?;
        // Again, for a member that joined meanwhile.
        self.dissolve(group);
        Ok(())
    }

    /// The offset takes effect at once, and is written within half a second.
    pub fn commit_soon(&self, place: Place, group: GroupId, offset: u64) {
        self.post(
            place.log,
            Message::Queue(place, QueueRequest::Commit { group, offset, reply: None }),
        );
    }
}

/// Topics and groups. A change is answered once it is durable and every core has it.
impl Broker {
    /// Not to be held across an await.
    #[inline]
    pub fn catalog(&self) -> Ref<'_, Catalog> {
        Ref::map(self.core.borrow(), |core| &core.catalog)
    }

    /// Calls `watcher` with each change as this core gets it.
    pub fn watch_catalog(&self, watcher: impl Fn(&Change) + 'static) {
        self.watchers.borrow_mut().push(Box::new(watcher));
    }

    pub async fn put_topic(&self, name: &str, settings: TopicSettings) -> Result<(), Error> {
        self.edit(Edit::PutTopic { name: name.into(), settings, replace: true }).await
    }

    /// Creates the topic unless it exists.
    pub async fn ensure_topic(&self, name: &str, settings: TopicSettings) -> Result<(), Error> {
        if self.catalog().topic(name).is_some() {
            return Ok(());
        }
        self.edit(Edit::PutTopic { name: name.into(), settings, replace: false }).await
    }

    /// Like [`Broker::ensure_topic`], for one that the broker makes for itself. It does not need replicas.
    pub async fn provide_topic(&self, name: &str, settings: TopicSettings) -> Result<(), Error> {
        if self.role == Role::Slave || self.catalog().topic(name).is_some() {
            return Ok(());
        }
        let edit = Edit::PutTopic { name: name.into(), settings, replace: false };
        self.ask_control(|reply| Command::Edit(edit, reply)).await
    }

    pub async fn delete_topic(&self, name: &str) -> Result<(), Error> {
        self.edit(Edit::DeleteTopic(name.into())).await
    }

    pub async fn put_group(&self, name: &str, settings: GroupSettings) -> Result<(), Error> {
        self.edit(Edit::PutGroup { name: name.into(), settings, replace: true }).await
    }

    /// Creates the group, with the default settings, unless it exists.
    pub async fn ensure_group(&self, name: &str) -> Result<(), Error> {
        let settings = GroupSettings::default();
        self.edit(Edit::PutGroup { name: name.into(), settings, replace: false }).await
    }

    /// Records that the group reads the topic, and how.
    pub async fn put_interest(
        &self,
        group: GroupId,
        topic: &str,
        manner: Manner,
    ) -> Result<(), Error> {
        self.edit(Edit::PutInterest { group, topic: topic.into(), manner }).await
    }

    /// A group with an offset in a topic reads it, whether or not it has ever subscribed.
    pub async fn ensure_interest(&self, group: GroupId, topic: &str) -> Result<(), Error> {
        if self.catalog().interest(group, topic).is_some() {
            return Ok(());
        }
        self.put_interest(group, topic, Manner::default()).await
    }

    pub async fn delete_group(&self, name: &str, keep_offsets: bool) -> Result<(), Error> {
        self.edit(Edit::DeleteGroup { name: name.into(), keep_offsets }).await
    }

    /// `edit` is given the user as every earlier edit has left them, and `None` is no user.
    pub async fn edit_user(
        &self,
        name: &str,
        edit: impl FnOnce(Option<User>) -> Result<Option<User>, Error> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let name = Arc::<str>::from(name);
        self.edit(Edit::Planned(Box::new(move |catalog| {
            let user = edit(catalog.users.get(&name).map(|user| User::clone(user)))?;
            Ok(Change::SetUser(name, user.map(Arc::new)))
        })))
        .await
    }

    pub async fn edit_overrides(
        &self,
        edit: impl FnOnce(&mut Overrides) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.edit(Edit::Planned(Box::new(|catalog| {
            let mut overrides = catalog.overrides.clone();
            edit(&mut overrides);
            Ok(Change::Overrides(overrides))
        })))
        .await
    }
}

/// Groups' members.
impl Broker {
    /// The peer stays attached until [`Broker::detach`].
    pub fn attach(&self, peer: Rc<dyn Peer>) -> PeerId {
        self.peers_attached.update(|count| count + 1);
        let id = PeerId { core: self.number, serial: self.peers_attached.get() };
        self.peers.borrow_mut().insert(id, peer);
        id
    }

    /// Takes the peer out of its groups.
    pub fn detach(&self, peer: PeerId) {
        self.peers.borrow_mut().remove(&peer);
        self.mesh.send(CONTROL_CORE, Message::Control(Command::Disconnect(peer)));
    }

    /// Joins or renews each membership, and returns once every core knows.
    pub async fn heartbeat(&self, peer: PeerId, memberships: Vec<Membership>) -> Result<(), Error> {
        self.ask_control(|reply| Command::Heartbeat(peer, memberships, reply)).await
    }

    pub async fn leave(&self, peer: PeerId, group: Arc<str>) -> Result<(), Error> {
        self.ask_control(|reply| Command::Leave(peer, group, reply)).await
    }

    pub async fn client_ids(&self, group: Arc<str>) -> Result<BTreeSet<Arc<str>>, Error> {
        self.ask_control(|reply| Command::ClientIds(group, reply)).await
    }

    /// What the group's members, taken together, want from the topic.
    pub fn subscription(&self, group: &str, topic: &str) -> Option<Subscription> {
        self.core.borrow().subscriptions.get(group)?.get(topic).cloned()
    }
}

impl Broker {
    /// `None` if there is no such log of messages.
    fn owner(&self, log: LogId) -> Option<usize> {
        (1..=self.catalog().logs).contains(&log.0).then(|| owner(log, self.mesh.cores()))
    }

    /// Sends a message that has no answer to the owner of a log.
    fn post(&self, log: LogId, message: Message) {
        if let Some(core) =
            self.owner(log).filter(|_| self.check_running().is_ok() && self.role != Role::Slave)
        {
            self.mesh.send(core, message);
        }
    }

    async fn edit(&self, edit: Edit) -> Result<(), Error> {
        self.check_writable()?;
        self.ask_control(|reply| Command::Edit(edit, reply)).await
    }

    async fn ask_control<T: 'static>(
        &self,
        command: impl FnOnce(Reply<T>) -> Command,
    ) -> Result<T, Error> {
        self.ask(CONTROL_CORE, |reply| Message::Control(command(reply))).await
    }

    async fn ask_queue<T: 'static>(
        &self,
        place: Place,
        request: impl FnOnce(Reply<T>) -> QueueRequest,
    ) -> Result<T, Error> {
        let core = owner(place.log, self.mesh.cores());
        self.ask(core, |reply| Message::Queue(place, request(reply))).await
    }

    async fn ask<T: 'static>(
        &self,
        core: usize,
        message: impl FnOnce(Reply<T>) -> Message,
    ) -> Result<T, Error> {
        self.check_running()?;
        let call = self.calls.borrow_mut().start();
        match message(Reply::new(self.number, call)) {
            Message::Queue(_, request)
                if request.needs_a_master()
                    && let Err(error) = self.check_writable() =>
            {
                let mut out = Outbox::default();
                request.refuse(error, &mut out);
                out.0.into_iter().for_each(|(core, answer)| self.mesh.send(core, answer));
            }
            message => self.mesh.send(core, message),
        }
        calls::answer(&self.calls, call).await
    }

    #[inline]
    fn check_running(&self) -> Result<(), Error> {
        if self.stopping.get() { Err(Error::Stopping) } else { Ok(()) }
    }
}
