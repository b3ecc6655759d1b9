//! Nodes that know of each other's name servers, and what a client can ask of them.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kerolox_harness::{Host, Network, RawClient, Reply, Server, assert_mentions, eventually, run};
use kerolox_wire::body::{self, Route};
use kerolox_wire::code::{request, response};

pub const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
const PROGRAM: [&str; 3] = ["setpriv", "--pdeathsig=KILL", KEROLOX];
pub const BROKER: &str = "orders";
pub const TOPIC: &str = "events";
pub const QUEUES: u32 = 4;
/// For a node that may be frozen.
pub const PATIENCE: Duration = Duration::from_millis(500);
/// For one that is running, however busy the machine is.
const LONG_PATIENCE: Duration = Duration::from_secs(60);

/// Every body, by queue and offset.
pub type Contents = BTreeMap<(u32, u64), Vec<u8>>;

pub struct Cluster {
    pub nodes: Vec<Server>,
    pub dialer: Dialer,
}

/// Connects from the clients' host of a private network, or else over loopback.
#[derive(Clone)]
pub struct Dialer(pub Option<Host>);

impl Dialer {
    pub fn connect(&self, address: &str, patience: Duration) -> Result<RawClient> {
        match &self.0 {
            Some(host) => host.connect(address, patience),
            None => RawClient::connect_with_patience(address, patience),
        }
    }

    pub fn route(&self, name_server: &str, topic: &str) -> Result<Route> {
        self.route_within(PATIENCE, name_server, topic)
    }

    fn route_within(&self, patience: Duration, name_server: &str, topic: &str) -> Result<Route> {
        let fields = [("topic", topic), ("acceptStandardJsonOnly", "true")];
        let mut client = self.connect(name_server, patience)?;
        let reply = client.call(request::GET_ROUTEINFO_BY_TOPIC, &fields, b"")?;
        body::decode(&reply.success()?.body).ok().context("the route is malformed")
    }
}

impl Cluster {
    /// None is started. Each has its own number of cores, and a name server.
    pub fn new(count: usize, settings: &[&str]) -> Result<Self> {
        let nodes = (0..count).map(|_| Server::new(&PROGRAM, settings));
        Ok(Self::of(nodes.collect::<Result<_>>()?, Dialer(None)))
    }

    fn of(mut nodes: Vec<Server>, dialer: Dialer) -> Self {
        let name_servers: Vec<_> =
            nodes.iter().map(|node| node.ports.name_server_address()).collect();
        for (number, node) in nodes.iter_mut().enumerate() {
            node.settings.extend([
                format!("namesrvAddr={}", name_servers.join(";")),
                format!("brokerName={BROKER}"),
                format!("cores={}", [2, 1, 3][number % 3]),
                "clusterSecret=known to all of these nodes".to_owned(),
            ]);
        }
        Self { nodes, dialer }
    }

    /// Each is a voter, and the controller chooses the master.
    pub fn with_failover(settings: &[&str]) -> Result<Self> {
        Self::new(3, settings).map(Self::voting)
    }

    /// The same, with each node on its own host.
    pub fn with_failover_in(network: &Network, settings: &[&str]) -> Result<Self> {
        let nodes = (0..3).map(|node| Server::on(network.node(node), &[KEROLOX], settings));
        Ok(Self::of(nodes.collect::<Result<_>>()?, Dialer(Some(network.clients().clone())))
            .voting())
    }

    fn voting(mut self) -> Self {
        let voters: Vec<_> = self
            .nodes
            .iter()
            .map(|node| format!("{}:{}", node.ports.ip, node.ports.controller()))
            .collect();
        for node in &mut self.nodes {
            node.settings.extend([
                "enableControllerMode=true".to_owned(),
                format!("controllerAddr={}", voters.join(";")),
                format!("controllerListenPort={}", node.ports.controller()),
            ]);
        }
        self
    }

    pub fn start(&mut self, node: usize, settings: &[&str]) -> Result<()> {
        self.nodes[node].settings.extend(settings.iter().map(ToString::to_string));
        self.nodes[node].start()
    }

    pub fn address(&self, node: usize) -> String {
        self.nodes[node].ports.broker_address()
    }

    pub fn connect(&self, node: usize) -> Result<RawClient> {
        self.dialer.connect(&self.address(node), LONG_PATIENCE)
    }

    pub fn route(&self, asked: usize, topic: &str) -> Result<Route> {
        self.dialer.route(&self.nodes[asked].ports.name_server_address(), topic)
    }

    /// For a node that must answer.
    pub fn await_route(&self, asked: usize, topic: &str) -> Result<Route> {
        let name_server = self.nodes[asked].ports.name_server_address();
        self.dialer.route_within(LONG_PATIENCE, &name_server, topic)
    }

    /// Waits until one of the nodes takes the topic, and so has enough replicas.
    pub fn wait_for_master(&self, among: &[usize]) -> Result<usize> {
        let mut master = None;
        eventually("a master takes writes", || {
            let takes = |&&node: &&usize| {
                let mut client = self.dialer.connect(&self.address(node), PATIENCE);
                client.as_mut().is_ok_and(|client| put_topic(client, TOPIC, "").is_ok())
                    && self.claims_to_be_master(node)
            };
            master = among.iter().find(takes).copied();
            Ok(master.is_some())
        })?;
        let master = master.context("no master")?;
        // A slave cannot make the group that reads from it.
        let first_pull =
            || pull(&mut self.connect(master)?, (TOPIC, 0), &mut 0, &mut Contents::new());
        eventually("the group is made", || Ok(first_pull().is_ok())).map(|()| master)
    }

    /// By what it has told its own name server.
    fn claims_to_be_master(&self, node: usize) -> bool {
        let brokers = self.route(node, TOPIC).map(|route| route.broker_datas).unwrap_or_default();
        brokers.iter().any(|broker| broker.broker_addrs.get(&0) == Some(&self.address(node)))
    }

    /// Returns the master.
    pub fn wait_until_all_are_in_sync(&self) -> Result<usize> {
        let (all, mut master) = (Vec::from_iter(0..self.nodes.len()), 0);
        eventually("every node is in sync", || {
            master = self.wait_for_master(&all)?;
            Ok(self.nodes[master].in_sync_replicas() == Some(all.len()))
        })?;
        Ok(master)
    }

    pub fn read(&self, node: usize, topic: &str) -> Result<Contents> {
        let (mut client, mut contents) = (self.connect(node)?, Contents::new());
        for queue in 0..QUEUES {
            let mut offset = 0;
            while pull(&mut client, (topic, queue), &mut offset, &mut contents)? {}
        }
        Ok(contents)
    }

    pub fn wait_for_contents(&self, node: usize, topic: &str, expected: &Contents) -> Result<()> {
        eventually(&format!("node {node} has all of {topic}"), || {
            Ok(self.read(node, topic).is_ok_and(|found| found == *expected))
        })
    }

    pub fn assert_stops_with_a_sound_store(&mut self, node: usize) -> Result<()> {
        assert!(self.nodes[node].terminate()?.success());
        let store = format!("storePathRootDir={}", self.nodes[node].store().display());
        assert_mentions(
            &run(Command::new(KEROLOX).args(["store", "check", &store]))?,
            &["no damage"],
        );
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for (number, node) in self.nodes.iter().enumerate().filter(|_| !std::thread::panicking()) {
            eprintln!("--- node {number} ---\n{}", node.log());
        }
    }
}

pub fn put_topic(client: &mut RawClient, topic: &str, attributes: &str) -> Result<Reply> {
    let queues = QUEUES.to_string();
    let fields = [
        ("topic", topic),
        ("readQueueNums", &queues),
        ("writeQueueNums", &queues),
        ("perm", "6"),
        ("attributes", attributes),
    ];
    client.call(request::UPDATE_AND_CREATE_TOPIC, &fields, b"")?.success()
}

/// Pipelines sends, and adds each that is acknowledged. Any other outcome is an error.
pub fn send(
    client: &mut RawClient,
    topic: &str,
    (count, body_bytes): (u32, usize),
    sent: &mut Contents,
) -> Result<()> {
    let bodies: Vec<_> =
        (0..count).map(|_| fastrand::u128(..).to_le_bytes().repeat(body_bytes / 16)).collect();
    let (first, mut refusal) = (client.next_opaque(), Ok(()));
    (0..)
        .zip(&bodies)
        .for_each(|(number, body)| client.send(topic, number % QUEUES as i32, "", body));
    for _ in 0..count {
        match client.reply()?.success() {
            Ok(reply) => {
                let place = (reply.number("queueId")? as u32, reply.number("queueOffset")?);
                let body = bodies[(reply.head.opaque - first) as usize].clone();
                assert!(sent.insert(place, body).is_none(), "{place:?} was acknowledged twice");
            }
            Err(error) => refusal = Err(error),
        }
    }
    refusal
}

/// Returns whether there may be more.
pub fn pull(
    client: &mut RawClient,
    (topic, queue): (&str, u32),
    offset: &mut u64,
    seen: &mut Contents,
) -> Result<bool> {
    client.pull(topic, queue, *offset as i64, |_| {});
    let reply = client.reply()?;
    match reply.head.code {
        response::PULL_NOT_FOUND => return Ok(false),
        response::SUCCESS => {
            for record in reply.records()? {
                let place = (queue, record.queue_offset);
                let earlier = seen.insert(place, record.body.to_vec());
                assert!(
                    earlier.is_none_or(|earlier| earlier == record.body),
                    "{place:?} has been used twice"
                );
            }
        }
        response::PULL_OFFSET_MOVED => {
            assert!(*offset < reply.number("minOffset")?, "a consumer was moved back from {offset}")
        }
        code => bail!("code {code}: {}", reply.remark),
    }
    *offset = reply.number("nextBeginOffset")?;
    Ok(true)
}

/// The group's offset in the topic's first queue, after committing `commit` if there is one.
pub fn group_offset(client: &mut RawClient, commit: Option<&str>) -> Result<u64> {
    let queue = [("consumerGroup", "raw"), ("topic", TOPIC), ("queueId", "0")];
    if let Some(offset) = commit {
        client
            .call(
                request::UPDATE_CONSUMER_OFFSET,
                &[&queue[..], &[("commitOffset", offset)]].concat(),
                b"",
            )?
            .success()?;
    }
    client.call(request::QUERY_CONSUMER_OFFSET, &queue, b"")?.success()?.number("offset")
}
