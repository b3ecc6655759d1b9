//! The conversation with one name server.

mod channel;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use kerolox_runtime::Now;
use kerolox_wire::body::{
    self, BrokerData, ClusterInfo, DataVersion, GRPC_SERVICE, Registration, Route, TopicConfig,
    TopicTable,
};
use kerolox_wire::code::request;
use kerolox_wire::record::body_checksum;
use kerolox_wire::{Encoding, Frame, FrameWriter, Head};

use super::{Advertised, Identity, NameServer};
use crate::Settings;
use channel::Channel;

const RENEWAL: Duration = Duration::from_secs(30);
/// A slave learns its master from the replies, and has no topics to send.
const SLAVE_RENEWAL: Duration = Duration::from_secs(1);
/// How soon a lost name server is noticed, and then tried again.
const RETRY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(3);
/// Clients' questions must not put off registering.
const EVENTS_PER_TURN: usize = 4_096;
/// Keeps a registration well inside a frame.
const TOPICS_PER_REQUEST: usize = 10_000;

pub(super) enum Event {
    Put(TopicConfig),
    /// Like `Put`, unless its permissions are as they were: news would undo a `wipeWritePerm` on Apache.
    Revise(TopicConfig),
    Delete(String),
    Flush(oneshot::Sender<Infallible>),
    Route(String, oneshot::Sender<Route>),
    Nodes(oneshot::Sender<Vec<BrokerData>>),
    Stop,
}

pub(super) struct Link {
    name_server: NameServer,
    settings: Settings,
    identity: Identity,
    topics: BTreeMap<String, TopicConfig>,
    unsent: BTreeSet<String>,
    stream: Option<Channel>,
    /// When to register every topic, connecting first if need be.
    due: Instant,
    failing: bool,
    version: DataVersion,
}

impl Link {
    pub fn new(
        name_server: NameServer,
        settings: Settings,
        identity: Identity,
        topics: Vec<TopicConfig>,
    ) -> Self {
        let state_version = identity.epoch as i64;
        Self {
            name_server,
            settings,
            identity,
            topics: topics.into_iter().map(|topic| (topic.topic_name.clone(), topic)).collect(),
            unsent: BTreeSet::new(),
            stream: None,
            due: Instant::now(),
            failing: false,
            version: DataVersion { timestamp: Now::read().wall_ms, state_version, counter: 0 },
        }
    }

    pub fn run(mut self, events: &Receiver<Event>) {
        let mut waiting = Vec::new();
        loop {
            if let Err(error) = self.catch_up() {
                if !std::mem::replace(&mut self.failing, true) {
                    let address = &self.name_server.address;
                    tracing::warn!(address, %error, "cannot register with a name server; trying on. Check namesrvAddr, and that the nodes share credentials and TLS settings");
                }
                (self.stream, self.due) = (None, Instant::now() + RETRY);
            }
            waiting.clear();
            for event in events
                .recv_timeout(RETRY)
                .into_iter()
                .chain(events.try_iter().take(EVENTS_PER_TURN))
            {
                match event {
                    Event::Put(topic) => self.put(topic),
                    Event::Revise(topic) => self.revise(topic),
                    Event::Delete(name) => drop(self.topics.remove(&name)),
                    Event::Flush(done) => waiting.push(done),
                    Event::Route(topic, reply) => {
                        drop(self.route(&topic).map(|route| reply.send(route)))
                    }
                    Event::Nodes(reply) => drop(self.nodes().map(|nodes| reply.send(nodes))),
                    Event::Stop => return,
                }
            }
        }
    }

    fn put(&mut self, topic: TopicConfig) {
        self.unsent.insert(topic.topic_name.clone());
        self.topics.insert(topic.topic_name.clone(), topic);
    }

    fn revise(&mut self, topic: TopicConfig) {
        if self.topics.get(&topic.topic_name).map_or(0, |old| old.perm) != topic.perm {
            self.put(topic);
        }
    }

    fn catch_up(&mut self) -> io::Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        let renewing = Instant::now() >= self.due;
        let is_connected = self.stream.is_some();
        let mut stream = match self.stream.take() {
            Some(stream) => stream.still_open()?,
            None if renewing => self.connect()?,
            None => return Ok(()),
        };
        let changed: Vec<_> =
            unsent.iter().filter_map(|name| self.topics.get(name)).cloned().collect();
        if is_connected && !changed.is_empty() {
            self.register(&mut stream, &changed, true)?;
        }
        if renewing {
            self.due =
                Instant::now() + if self.identity.is_master() { RENEWAL } else { SLAVE_RENEWAL };
            let all: Vec<_> = self.topics.values().cloned().collect();
            self.register(&mut stream, &all, !is_connected)?;
        }
        if std::mem::take(&mut self.failing) {
            tracing::info!(address = self.name_server.address, "registered with a name server");
        }
        self.stream = Some(stream);
        Ok(())
    }

    /// Apache's name server overwrites the topics that it has only when the version changes. A
    /// renewal keeps the version, or it would undo an operator's `wipeWritePerm`.
    fn register(
        &mut self,
        stream: &mut Channel,
        topics: &[TopicConfig],
        is_news: bool,
    ) -> io::Result<()> {
        for topics in topics.chunks(TOPICS_PER_REQUEST).chain(topics.is_empty().then_some(topics)) {
            if is_news {
                // The Go client reads the counter as 32 bits.
                self.version.counter = self.version.counter % i64::from(i32::MAX) + 1;
            }
            let request = self.registration(stream.socket.local_addr()?, topics);
            let read = |reply: &Frame| {
                let master =
                    reply.fields.text("haServerAddr").ok().filter(|address| !address.is_empty());
                master.into_iter().for_each(&*self.identity.on_master);
            };
            stream.exchange(request, read)?.map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn route(&mut self, topic: &str) -> Option<Route> {
        let write = |frame: FrameWriter| frame.text("topic", topic).finish(&[]);
        self.ask(request::GET_ROUTEINFO_BY_TOPIC, write, |body| body::decode(body).ok())
    }

    fn nodes(&mut self) -> Option<Vec<BrokerData>> {
        let read = |body: &[u8]| Some(ClusterInfo::decode(body).ok()?.brokers);
        self.ask(request::GET_BROKER_CLUSTER_INFO, |frame| frame.finish(&[]), read)
    }

    fn ask<T>(
        &mut self,
        code: i32,
        write: impl FnOnce(FrameWriter),
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let mut request = Vec::new();
        write(FrameWriter::new(&mut request, Head::request(Encoding::Json, code, 0)));
        match self.stream.as_mut()?.exchange(request, |reply| read(reply.body)) {
            Ok(reply) => reply.ok()?,
            Err(_) => {
                // A late reply would be taken for the next one's.
                (self.stream, self.due) = (None, Instant::now());
                None
            }
        }
    }

    fn connect(&self) -> io::Result<Channel> {
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in self.name_server.address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let stream = connected?;
        let (local, remote) = (stream.local_addr()?.ip(), stream.peer_addr()?.ip());
        if let Advertised::Ip(ip) | Advertised::Name(_, ip) = self.name_server.advertised
            && ip.is_loopback()
            && !remote.is_loopback()
            && remote != local
        {
            let remedy =
                "it is on another machine, where our loopback address means nothing. Set brokerIP1";
            return Err(io::Error::other(remedy));
        }
        stream.set_nodelay(true)?;
        // A registration that a partition has held up must not arrive after the next connection's.
        rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Channel::new(stream, &self.name_server)
    }

    fn registration(&self, local: SocketAddr, topics: &[TopicConfig]) -> Vec<u8> {
        let topic_config_table = topics.iter().map(|t| (t.topic_name.clone(), t.clone())).collect();
        let topics = TopicTable { data_version: self.version, topic_config_table };
        let services =
            Vec::from_iter(self.settings.grpc_port.map(|port| format!("{GRPC_SERVICE}{port}")));
        let body = body::encode(&Registration { topics, services });
        let address = |port| match &self.name_server.advertised {
            Advertised::Name(name, _) => format!("{name}:{port}"),
            Advertised::Ip(ip) => SocketAddr::new(*ip, port).to_string(),
            Advertised::Facing => SocketAddr::new(local.ip(), port).to_string(),
        };
        let mut request = Vec::new();
        FrameWriter::new(&mut request, Head::request(Encoding::Json, request::REGISTER_BROKER, 0))
            .text("clusterName", &self.settings.cluster)
            .text("brokerName", &self.settings.broker_name)
            .number("brokerId", self.identity.id)
            .text("brokerAddr", &address(self.settings.port))
            // Apache's name server requires the field.
            .text("haServerAddr", &self.identity.replication_port.map(address).unwrap_or_default())
            .boolean("compressed", false)
            .number("bodyCrc32", body_checksum(&body))
            .finish(&body);
        request
    }
}

#[cfg(test)]
mod tests;
