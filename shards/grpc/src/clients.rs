//! The clients on one connection, which is usually one. Each is known from its first call that needs it, since
//! not every kind sends its settings again after it reconnects.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join_all;
use kerolox_broker::{Addressee, Error, GroupId, Membership, PeerId, Profile, Subscription};
use kerolox_messaging::filter;
use kerolox_proto::{FilterExpression, HeartbeatRequest, Status, client_type, code, filter_kind};
use kerolox_runtime::{Now, spawn};
use kerolox_wire::names;
use kerolox_wire::pull::{SQL_EXPRESSION, TAG_EXPRESSION};

use crate::calls::{Call, reply};
use crate::renewals::{LEASE_MS, Renewals};
use crate::session::Session;
use crate::status::{Failed, require};
use crate::telemetry::Line;

const MAX_CLIENTS: usize = 256;
/// Of the topics and filters that a connection's clients name.
const MAX_NAMED_BYTES: usize = 2 << 20;
const LEAST_NAME_BYTES: usize = 64;
/// Clients send a heartbeat every 10 s.
const SILENCE_MS: u64 = 125_000;
const REJOIN_MS: u64 = 30_000;
/// What remoting's tools call 5.0.0.
const VERSION: i32 = 413;
/// A client that says that it is stopping may still be finishing its messages.
const LAST_WORK_MS: u64 = 1_000;

/// By topic, each filter's kind and text.
pub(crate) type Filters = BTreeMap<String, (&'static str, String)>;

pub(crate) fn filter_of(expression: Option<FilterExpression>) -> (&'static str, String) {
    let FilterExpression { kind, expression } = expression.unwrap_or_default();
    (if kind == filter_kind::SQL { SQL_EXPRESSION } else { TAG_EXPRESSION }, expression)
}

#[derive(Default)]
pub(crate) struct Clients {
    by_id: RefCell<HashMap<Arc<str>, Rc<Client>>>,
    is_closed: Cell<bool>,
}

pub(crate) struct Client {
    id: Arc<str>,
    pub peer: PeerId,
    pub line: Rc<Line>,
    pub language: Cell<&'static str>,
    pub request_timeout_ms: Cell<Option<u64>>,
    pub renewals: RefCell<Renewals>,
    heard_ms: Cell<u64>,
    /// Those whose transactions it can be asked about.
    topics: RefCell<BTreeSet<Arc<str>>>,
    membership: RefCell<Option<Membership>>,
    joined_ms: Cell<u64>,
}

impl Client {
    fn named_bytes(&self) -> usize {
        let membership = self.membership.borrow();
        self.topics.borrow().iter().map(|topic| topic.len() + LEAST_NAME_BYTES).sum::<usize>()
            + membership.as_ref().map_or(0, |it| weight(&it.profile.filters))
    }
}

fn weight(filters: &Filters) -> usize {
    filters.iter().map(|(topic, (_, text))| topic.len() + text.len() + LEAST_NAME_BYTES).sum()
}

impl Call {
    pub fn client_id(&self) -> Result<&str, Failed> {
        let id = self
            .header(const { http::HeaderName::from_static("x-mq-client-id") })
            .filter(|id| !id.is_empty() && names::check_client_id(id).is_ok());
        id.ok_or_else(|| {
            Failed::new(code::CLIENT_ID_REQUIRED, "x-mq-client-id must have 1 to 1,024 bytes")
        })
    }

    pub fn known_client(&self) -> Option<Rc<Client>> {
        self.session.clients.by_id.borrow().get(self.client_id().ok()?).cloned()
    }

    pub fn client(&self) -> Result<Rc<Client>, Failed> {
        if let Some(client) = self.known_client() {
            client.heard_ms.set(self.started_ms.max(client.heard_ms.get()));
            return Ok(client);
        }
        let (session, id) = (&self.session, Arc::<str>::from(self.client_id()?));
        require(
            session.clients.by_id.borrow().len() < MAX_CLIENTS && !session.clients.is_closed.get(),
            code::TOO_MANY_REQUESTS,
            "a connection has at most 256 clients",
        )?;
        let line = Rc::new(Line::new(Rc::downgrade(session)));
        let client = Rc::new(Client {
            id: id.clone(),
            peer: session.messaging.broker.attach(line.clone()),
            line,
            language: Cell::new(kerolox_wire::known_language(
                self.header("x-mq-language").unwrap_or_default(),
            )),
            request_timeout_ms: Cell::new(None),
            renewals: RefCell::default(),
            heard_ms: Cell::new(self.started_ms),
            topics: RefCell::default(),
            membership: RefCell::default(),
            joined_ms: Cell::new(0),
        });
        session.clients.by_id.borrow_mut().insert(id, client.clone());
        self.introduce(&client);
        Ok(client)
    }

    pub fn introduce(&self, client: &Client) {
        let about = kerolox_broker::Client {
            id: client.id.clone(),
            address: self.session.connection.peer,
            language: client.language.get(),
            version: VERSION,
            heard_wall_ms: Now::read().wall_ms,
        };
        self.session.messaging.broker.introduce(client.peer, about);
    }

    fn check_room_to_name(&self, added_bytes: usize) -> Result<(), Failed> {
        let clients = self.session.clients.by_id.borrow();
        let named = clients.values().map(|client| client.named_bytes()).sum::<usize>();
        let reason = "a connection's clients name at most 2 MiB of topics and filters";
        require(named + added_bytes <= MAX_NAMED_BYTES, code::BAD_REQUEST, reason)
    }

    /// The caller may send to these topics.
    pub fn answer_for_transactions<'a>(
        &self,
        client: &Client,
        topics: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Failed> {
        let is_new = |topic: &&str| !client.topics.borrow().contains(*topic);
        let new = Vec::from_iter(topics.into_iter().filter(is_new).map(Arc::<str>::from));
        if !new.is_empty() {
            self.check_room_to_name(new.iter().map(|it| it.len() + LEAST_NAME_BYTES).sum())?;
        }
        for topic in new {
            client.topics.borrow_mut().insert(topic.clone());
            let name = Addressee::ProducerGroup(topic);
            self.session.messaging.broker.answer_to(client.peer, name, self.caller.clone());
        }
        Ok(())
    }

    /// Makes sure that the group knows of this filter, so that no other member passes over what it wants.
    pub async fn subscribe(
        &self,
        client: &Client,
        (group, manner): ((&str, GroupId), &'static str),
        topic: &str,
        filter: &(&'static str, String),
    ) -> Result<(), Failed> {
        let own = client
            .membership
            .borrow()
            .as_ref()
            .filter(|it| *it.group == *group.0)
            .map(|it| it.profile.clone());
        let is_known = own.as_ref().is_some_and(|it| it.filters.get(topic) == Some(filter))
            && self.session.messaging.broker.catalog().interest(group.1, topic).is_some();
        if is_known && self.started_ms < client.joined_ms.get() + REJOIN_MS {
            return Ok(());
        }
        let mut filters = own.map(|it| it.filters.clone()).unwrap_or_default();
        filters.insert(topic.to_owned(), filter.clone());
        Box::pin(self.join(client, (group, manner), filters)).await
    }

    /// The caller may read these topics as that group.
    pub async fn join(
        &self,
        client: &Client,
        ((name, id), manner): ((&str, GroupId), &'static str),
        filters: Filters,
    ) -> Result<(), Failed> {
        let (session, broker) = (&self.session, &self.session.messaging.broker);
        let old = client
            .membership
            .borrow()
            .as_ref()
            .map(|it| (it.group.clone(), weight(&it.profile.filters)));
        self.check_room_to_name(
            weight(&filters).saturating_sub(old.as_ref().map_or(0, |it| it.1)),
        )?;
        let mut subscriptions = BTreeMap::new();
        for (topic, (kind, text)) in &filters {
            let filter = filter::parse(kind, text, &mut session.selectors.borrow_mut())?;
            subscriptions
                .insert(topic.clone(), Subscription { version: 0, filter, broadcast: false });
        }
        let profile = Arc::new(Profile { manner, start: "CONSUME_FROM_LAST_OFFSET", filters });
        let membership = Membership {
            group: name.into(),
            client_id: client.id.clone(),
            subscriptions,
            profile: profile.clone(),
        };
        client.membership.replace(Some(membership));
        if let Some((other, _)) = old.filter(|(group, _)| **group != *name) {
            broker.leave(client.peer, other).await?;
        }
        // The store logs its own failure, and a receive then gives it too.
        join_all(profile.filters.keys().map(|topic| broker.ensure_interest(id, topic))).await;
        self.renew_membership(client).await
    }

    async fn renew_membership(&self, client: &Client) -> Result<(), Failed> {
        // A client that has been forgotten meanwhile has none.
        let Some(membership) = client.membership.borrow().clone() else { return Ok(()) };
        client.joined_ms.set(self.started_ms);
        Ok(self.session.messaging.broker.heartbeat(client.peer, vec![membership]).await?)
    }

    pub async fn heartbeat(&self, request: HeartbeatRequest) -> Result<Vec<u8>, Failed> {
        if request.client_type != client_type::PRODUCER && request.group.is_some() {
            self.group(&request.group)?;
        }
        let client = self.client()?;
        self.introduce(&client);
        self.renew_membership(&client).await?;
        Ok(reply(Status::ok()))
    }

    /// It ends only what its own connection has joined.
    pub fn terminate(&self) -> Result<Vec<u8>, Failed> {
        let client = self.session.clients.by_id.borrow_mut().remove(self.client_id()?);
        if let Some(client) = client {
            client.renewals.take().end_in(LAST_WORK_MS, &self.session.messaging.broker);
            self.session.forget(&client);
        }
        Ok(reply(Status::ok()))
    }
}

impl Session {
    pub fn look_after_clients(&self, now_ms: u64) {
        let mut clients = self.clients.by_id.borrow_mut();
        let silent = clients.extract_if(|_, client| now_ms >= client.heard_ms.get() + SILENCE_MS);
        silent.for_each(|(_, client)| self.forget(&client));
        for client in clients.values() {
            let due = Vec::from_iter(
                client.renewals.borrow_mut().poll_due(client.heard_ms.get(), now_ms),
            );
            for lease in due {
                let (client, broker) = (client.clone(), self.messaging.broker.clone());
                spawn(async move {
                    let renewed = lease.change(&broker, (lease.token, LEASE_MS), false).await;
                    if matches!(renewed, Ok(false) | Err(Error::Deleted)) {
                        client.renewals.borrow_mut().remove(&lease);
                    }
                });
            }
        }
    }

    /// Their leases are left to run out: a client that has only lost its connection is still at work.
    pub fn forget_clients(&self) {
        self.clients.is_closed.set(true);
        self.clients.by_id.take().values().for_each(|client| self.forget(client));
    }

    fn forget(&self, client: &Client) {
        client.membership.take();
        self.messaging.broker.detach(client.peer);
    }
}
