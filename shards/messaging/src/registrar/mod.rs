//! Keeps each name server told of this broker's topics.
//!
//! It is off the message path, and resolves names, so each name server has a plain blocking thread.
//! One that is slow or gone delays no other, and no send.

mod link;

use std::net::IpAddr;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};

use futures_channel::oneshot;
use kerolox_broker::{Catalog, Change, Setting, Topic, TopicSettings};
use kerolox_runtime::{Now, unless};
use kerolox_wire::body::{BrokerData, Route, TopicConfig, permission};
use kerolox_wire::names::AUTO_CREATE_TOPIC;

use crate::Settings;
use link::{Event, Link};

const PATIENCE_MS: u64 = 500;

#[derive(Clone)]
pub struct NameServer {
    /// `host:port`.
    pub address: String,
    /// Whether it is the one in this process.
    pub own: bool,
    pub advertised: Advertised,
    pub tls: Option<kerolox_tls::Tls>,
    pub credentials: Option<kerolox_wire::signature::Credentials>,
}

/// The host that a name server is to give clients.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Advertised {
    /// With what it resolved to at start-up.
    Name(String, IpAddr),
    /// Our own name server replaces the unspecified address with the one that each client used.
    Ip(IpAddr),
    /// Whichever of our addresses reaches that name server.
    Facing,
}

/// Which of its broker's replicas this is.
#[derive(Clone)]
pub struct Identity {
    /// 0 for the master.
    pub id: u64,
    /// A name server keeps the master with the highest.
    pub epoch: u64,
    /// Where slaves can follow it.
    pub replication_port: Option<u16>,
    /// Is given the master's address for slaves, each time that a name server says what it is.
    pub on_master: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Identity {
    pub(crate) fn is_master(&self) -> bool {
        self.id == 0
    }
}

pub struct Registrar {
    name_servers: Vec<NameServer>,
    links: OnceLock<Vec<Sender<Event>>>,
}

impl Registrar {
    pub fn new(name_servers: Vec<NameServer>) -> Self {
        Self { name_servers, links: OnceLock::new() }
    }

    pub(crate) fn start(&self, settings: &Settings, identity: Identity, catalog: &Catalog) {
        let template = Some(template(settings, catalog)).filter(|template| template.perm != 0);
        let topics =
            catalog.topics().map(|topic| offer(&topic.name, topic.settings, settings, catalog));
        let topics: Vec<_> = topics.chain(template).filter(|_| identity.is_master()).collect();
        let start = |name_server: &NameServer| {
            let (sender, events) = channel();
            let link =
                Link::new(name_server.clone(), settings.clone(), identity.clone(), topics.clone());
            std::thread::spawn(move || link.run(&events));
            sender
        };
        self.links.get_or_init(|| self.name_servers.iter().map(start).collect());
    }

    pub(crate) fn handle_change(&self, change: &Change, settings: &Settings, catalog: &Catalog) {
        let offered = |topic: &Topic| offer(&topic.name, topic.settings, settings, catalog);
        match change {
            Change::PutTopic(topic) => self.tell(|| Event::Put(offered(topic))),
            Change::Overrides(_) => {
                for topic in
                    catalog.topics().map(|it| offered(it)).chain([template(settings, catalog)])
                {
                    self.tell(|| Event::Revise(topic.clone()));
                }
            }
            Change::DeleteTopic(topic) => self.tell(|| Event::Delete(topic.name.to_string())),
            _ => {}
        }
    }

    /// Waits until each name server that can be reached has every change so far. It gives an outside
    /// one only a moment, since that may have hung.
    pub async fn flush(&self) {
        let mut waits = Vec::new();
        self.tell(|| {
            // The link drops its end when it is done.
            let (done, wait) = oneshot::channel();
            waits.push(wait);
            Event::Flush(done)
        });
        let deadline_ms = Now::read().steady_ms + PATIENCE_MS;
        for (wait, name_server) in waits.into_iter().zip(&self.name_servers) {
            unless(|| !name_server.own && Now::read().steady_ms >= deadline_ms, wait).await;
        }
    }

    /// The topic's queues on every broker, from the first name server that knows them.
    pub async fn route(&self, topic: &str) -> Option<Route> {
        self.ask(|reply| Event::Route(topic.to_owned(), reply)).await
    }

    /// Every broker, from the first name server that answers.
    pub async fn nodes(&self) -> Option<Vec<BrokerData>> {
        self.ask(Event::Nodes).await
    }

    async fn ask<T>(&self, question: impl Fn(oneshot::Sender<T>) -> Event) -> Option<T> {
        let links = self.links.get()?;
        for (index, link) in links.iter().enumerate() {
            let (reply, replied) = oneshot::channel();
            link.send(question(reply)).ok()?;
            // One that has hung must not keep a client from the next.
            let deadline_ms = Now::read().steady_ms + PATIENCE_MS;
            let moves_on = || index + 1 < links.len() && Now::read().steady_ms >= deadline_ms;
            if let Some(Ok(answer)) = unless(moves_on, replied).await {
                return Some(answer);
            }
        }
        None
    }

    /// Hangs up, which takes the broker out of the routes at once.
    pub fn stop(&self) {
        self.tell(|| Event::Stop);
    }

    fn tell(&self, mut event: impl FnMut() -> Event) {
        for link in self.links.get().into_iter().flatten() {
            // It fails only once the link has been stopped.
            let _ = link.send(event());
        }
    }
}

/// The topic as routes have it.
fn offer(name: &str, topic: TopicSettings, settings: &Settings, catalog: &Catalog) -> TopicConfig {
    let allowed = settings.in_force(Setting::Permission, &catalog.overrides) as u32;
    let config = describe(name, topic);
    TopicConfig { perm: config.perm & (allowed | permission::INHERIT), ..config }
}

/// A name server cannot be made to forget it, so it loses its permissions when topics are not to be created.
fn template(settings: &Settings, catalog: &Catalog) -> TopicConfig {
    let is_on = settings.in_force(Setting::CreatesTopics, &catalog.overrides) != 0;
    let queues = TopicSettings::with_queues(settings.default_topic_queues);
    let template = TopicSettings { template: is_on, readable: is_on, writable: is_on, ..queues };
    offer(AUTO_CREATE_TOPIC, template, settings, catalog)
}

pub fn describe(name: &str, settings: TopicSettings) -> TopicConfig {
    let bit = |bit, set: bool| if set { bit } else { 0 };
    TopicConfig {
        topic_name: name.to_owned(),
        read_queue_nums: settings.read_queues,
        write_queue_nums: settings.write_queues,
        perm: bit(permission::READ, settings.readable)
            | bit(permission::WRITE, settings.writable)
            | bit(permission::INHERIT, settings.template),
        topic_sys_flag: 0,
    }
}
