//! The state that one core owns, and the way to it for each message.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use kerolox_runtime::Now;
use kerolox_store::{LogId, Replicated};

use crate::control::Control;
use crate::host::Host;
use crate::members::Subscriptions;
use crate::message::{CONTROL_CORE, Message, MessageRequest, Outbox, QueueRequest, Update};
use crate::post::PostFormat;
use crate::turns::Turns;
use crate::{Catalog, Change, Error};

/// Logs are dealt to the cores in turn, so a store opens with any number of them.
pub(crate) fn owner(log: LogId, cores: usize) -> usize {
    usize::from(log.0 - 1) % cores
}

pub(crate) struct Core {
    pub number: usize,
    pub catalog: Catalog,
    /// By group.
    pub subscriptions: HashMap<Arc<str>, Arc<Subscriptions>>,
    pub hosts: BTreeMap<LogId, Host>,
    pub control: Option<Control>,
    pub turns: Turns,
    pub post_format: &'static dyn PostFormat,
}

impl Core {
    pub fn host(&mut self, log: LogId) -> &mut Host {
        self.host_and_catalog(log).0
    }

    fn host_and_catalog(&mut self, log: LogId) -> (&mut Host, &Catalog) {
        (self.hosts.get_mut(&log).expect("messages about a log go to its owner"), &self.catalog)
    }

    pub fn control(&mut self) -> &mut Control {
        self.control.as_mut().expect("commands go to the control core")
    }

    /// The metadata log among them, if it is here.
    pub fn logs(&self) -> Vec<LogId> {
        self.control.iter().map(|_| LogId::METADATA).chain(self.hosts.keys().copied()).collect()
    }

    pub fn replicated(&mut self, log: LogId) -> &mut dyn Replicated {
        match log {
            LogId::METADATA => &mut self.control().log,
            _ => &mut self.host(log).log,
        }
    }

    /// Returns the message if it is for this core's front ends instead.
    pub fn handle_message(
        &mut self,
        message: Message,
        now: Now,
        out: &mut Outbox,
    ) -> Option<Message> {
        match message {
            Message::Append { origin, log, mut batch } => {
                let (host, catalog) = self.host_and_catalog(log);
                host.log.screen(&mut batch, |queue, mark| catalog.transactions.check(queue, mark));
                host.handle_append(origin, batch, now);
            }
            Message::Fetch(log, fetch, wants, reply) => {
                out.answer(reply, Ok(self.host(log).fetch(fetch, &wants)))
            }
            Message::EndTransaction(log, name) => {
                let (host, catalog) = self.host_and_catalog(log);
                host.end_transaction(name, catalog, now, out);
            }
            Message::AbortOrphans(log) => {
                let (host, catalog) = self.host_and_catalog(log);
                host.abort_orphans(catalog, now);
            }
            Message::Mail(place, request) => {
                self.host(place.log).handle_mail_request(place.queue, request, now, out)
            }
            Message::Forward(log, batch, from) => self.host(log).handle_forward(batch, from, now),
            Message::Forwarded(from, failed) => {
                self.host(from.log).handle_forwarded(from.id, failed, now)
            }
            Message::Sync(log, reply) => self.host(log).answer_once_durable(reply),
            Message::Unstage(log, numbers) => self.host(log).unstage(numbers),
            // Some clients take any error about a group's offset to mean that it has none, and skip their backlog.
            Message::Queue(place, request)
                if !self.host(place.log).log.is_confirmed()
                    && !matches!(request, QueueRequest::GroupOffset { .. }) =>
            {
                request.refuse(Error::CatchingUp, out)
            }
            Message::Stored(handle, MessageRequest::Find(reply))
                if !self.host(handle.log()).log.is_confirmed() =>
            {
                out.answer(reply, Err(Error::CatchingUp))
            }
            Message::Search(log, _, reply) if !self.host(log).log.is_confirmed() => {
                out.answer(reply, Err(Error::CatchingUp))
            }
            Message::Queue(place, request) => {
                self.host(place.log).handle_request(place.queue, request, now, out);
            }
            Message::Stored(handle, request) => {
                self.host(handle.log()).handle_message_request(handle.number(), request, out);
            }
            Message::EndWaits(peer) => {
                self.hosts.values_mut().for_each(|host| host.end_waits_of(peer, now, out))
            }
            Message::Search(log, query, reply) => self.host(log).handle_search(query, reply, out),
            Message::TakeTurn(name, reply) => self.turns.take(name, reply, out),
            Message::EndTurn(name) => self.turns.end(name, out),
            Message::Control(command) => self.control().handle_command(command, now, out),
            Message::Seen { core } => self.control().handle_seen(core, out),
            Message::Publish(ref updates) => {
                updates.iter().for_each(|update| self.update(update, now, out));
                out.send(CONTROL_CORE, Message::Seen { core: self.number });
                return Some(message);
            }
            _ => return Some(message),
        }
        None
    }

    pub fn handle_tick(&mut self, now: Now, out: &mut Outbox) {
        self.hosts.values_mut().for_each(|host| host.handle_tick(now, out));
        self.control.iter_mut().for_each(|control| control.handle_tick(now, out));
    }

    /// Collects the logs' output. It follows every input.
    pub fn advance(&mut self, now: Now, out: &mut Outbox) {
        for host in self.hosts.values_mut() {
            host.advance(now, out);
            host.tend_mail((&self.catalog, self.post_format), now, out);
        }
        self.control.iter_mut().for_each(|control| control.advance(now, out));
    }

    pub fn begin_stopping(&mut self, now: Now, out: &mut Outbox) {
        self.hosts.values_mut().for_each(|host| host.begin_stopping(now, out));
        self.control.iter_mut().for_each(|control| control.begin_stopping(out));
    }

    pub fn step_down(&mut self) {
        self.hosts.values_mut().for_each(|host| host.log.step_down());
        self.control.iter_mut().for_each(|control| control.log.step_down());
    }

    pub fn close(&mut self, now: Now) {
        self.hosts.values_mut().for_each(|host| host.close(now));
        self.control.iter_mut().for_each(|control| control.log.close());
    }

    fn update(&mut self, update: &Update, now: Now, out: &mut Outbox) {
        match update {
            Update::Catalog(change) => {
                self.catalog.change(change);
                self.hosts.values_mut().for_each(|host| host.handle_change(change, now, out));
                if let Change::Overrides(_) = change {
                    self.hosts.values_mut().for_each(|host| host.handle_overrides(&self.catalog));
                }
            }
            Update::Subscriptions(group, subscriptions) if subscriptions.is_empty() => {
                self.subscriptions.remove(group);
            }
            Update::Subscriptions(group, subscriptions) => {
                self.subscriptions.insert(group.clone(), subscriptions.clone());
            }
        }
    }
}
