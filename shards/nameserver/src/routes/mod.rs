//! Which brokers are alive, and which topics each has.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kerolox_wire::body::{BrokerData, QueueData, Route, TopicConfig, permission};

pub const MASTER_ID: u64 = 0;
const MAX_NODES: usize = 4_096;
/// A topic counts once for each broker that has it.
const MAX_PLACEMENTS: usize = 2_000_000;
const MAX_SERVICES: usize = 8;
const MAX_NAME_BYTES: usize = 255;

/// One process of a broker, which is a master and its slaves under one name.
#[derive(Default)]
pub struct Node {
    pub cluster: String,
    pub address: String,
    /// Where its slaves connect.
    pub replication_address: String,
    /// As it registered them.
    pub services: Vec<String>,
    /// Of two that claim one id, the higher has replaced the other.
    pub epoch: i64,
    /// The node is gone as soon as this closes.
    pub connection: u64,
    pub heard_ms: u64,
    /// It is also gone after this much silence.
    pub life_ms: u64,
    /// Whether an operator has taken a master's write permission out of the routes.
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Routes {
    /// By broker name and id.
    brokers: BTreeMap<String, BTreeMap<u64, Node>>,
    /// By topic and broker name.
    topics: HashMap<String, BTreeMap<String, QueueData>>,
    /// How many entries the maps in `topics` have between them.
    placements: usize,
}

impl Routes {
    /// A registration may list only the topics that changed, so it never removes any. One
    /// that would pass a limit changes nothing, and is told which.
    pub fn register(
        &mut self,
        name: &str,
        id: u64,
        mut node: Node,
        topics: BTreeMap<String, TopicConfig>,
    ) -> Result<(), &'static str> {
        self.check_node(name, id, &node)?;
        let topics = if id == MASTER_ID { topics } else { BTreeMap::new() };
        self.check_topics(name, topics.keys().map(String::as_str))?;
        let nodes = self.brokers.entry(name.to_owned()).or_default();
        if nodes
            .get(&id)
            .is_some_and(|other| other.address != node.address && other.epoch > node.epoch)
        {
            return Err("a broker with a higher stateVersion has that name and id");
        }
        node.is_closed =
            nodes.get(&id).is_some_and(|old| old.is_closed && old.address == node.address);
        nodes.retain(|_, other| other.address != node.address);
        nodes.insert(id, node);
        for (topic, config) in topics {
            let queues = QueueData {
                broker_name: name.to_owned(),
                read_queue_nums: config.read_queue_nums,
                write_queue_nums: config.write_queue_nums,
                perm: config.perm,
                topic_sys_flag: config.topic_sys_flag,
            };
            self.place(topic, queues);
        }
        Ok(())
    }

    /// One topic of a broker that has registered.
    pub fn register_topic(&mut self, topic: &str, queues: QueueData) -> Result<(), &'static str> {
        self.master(&queues.broker_name).ok_or("that broker has not registered")?;
        self.check_topics(&queues.broker_name, [topic].into_iter())?;
        self.place(topic.to_owned(), queues);
        Ok(())
    }

    pub fn handle_heartbeat(&mut self, name: &str, address: &str, now_ms: u64) {
        let nodes = self.brokers.get_mut(name).into_iter().flat_map(BTreeMap::values_mut);
        nodes.filter(|node| node.address == address).for_each(|node| node.heard_ms = now_ms);
    }

    /// It lasts for as long as the master stays, whatever that registers. Returns how many topics
    /// it applies to.
    pub fn set_closed(&mut self, name: &str, is_closed: bool) -> usize {
        let master = self.brokers.get_mut(name).and_then(|nodes| nodes.get_mut(&MASTER_ID));
        let Some(master) = master else { return 0 };
        master.is_closed = is_closed;
        self.topics.values().filter(|queues| queues.contains_key(name)).count()
    }

    pub fn unregister(&mut self, address: &str) {
        self.remove_nodes(|node| node.address == address);
    }

    pub fn disconnect(&mut self, connection: u64) {
        self.remove_nodes(|node| node.connection == connection);
    }

    pub fn expire(&mut self, now_ms: u64) {
        self.remove_nodes(|node| now_ms >= node.heard_ms + node.life_ms);
    }

    /// From one cluster, or from all.
    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        let Some(queues) = self.topics.get_mut(topic) else { return };
        let elsewhere = |node: &Node| cluster.is_some_and(|cluster| node.cluster != cluster);
        self.placements -= queues.len();
        queues.retain(|name, _| self.brokers[name].values().all(elsewhere));
        self.placements += queues.len();
        if queues.is_empty() {
            self.topics.remove(topic);
        }
    }

    pub fn route(&self, topic: &str) -> Option<Route> {
        let queues = self.topics.get(topic)?;
        let broker_datas = queues.keys().map(|name| describe(name, &self.brokers[name])).collect();
        let mut queue_datas: Vec<_> = queues.values().cloned().collect();
        for queues in &mut queue_datas {
            if self.master(&queues.broker_name).is_some_and(|master| master.is_closed) {
                queues.perm &= !permission::WRITE;
            }
        }
        let nodes = queues.keys().flat_map(|name| self.brokers[name].values());
        let services = nodes.filter(|node| !node.services.is_empty());
        let services = services.map(|node| (node.address.clone(), node.services.clone())).collect();
        Some(Route { broker_datas, queue_datas, services })
    }

    pub fn master(&self, name: &str) -> Option<&Node> {
        self.brokers.get(name)?.get(&MASTER_ID)
    }

    pub fn broker(&self, name: &str) -> BrokerData {
        describe(name, self.brokers.get(name).unwrap_or(&BTreeMap::new()))
    }

    pub fn brokers(&self) -> Vec<BrokerData> {
        self.brokers.iter().map(|(name, nodes)| describe(name, nodes)).collect()
    }

    pub fn topics(&self) -> Vec<String> {
        self.topics.keys().cloned().collect()
    }

    pub fn topics_of(&self, cluster: &str) -> Vec<String> {
        let is_member =
            |name: &String| self.brokers[name].values().any(|node| node.cluster == cluster);
        self.topics
            .iter()
            .filter(|(_, on)| on.keys().any(is_member))
            .map(|(topic, _)| topic.clone())
            .collect()
    }

    fn check_node(&self, name: &str, id: u64, node: &Node) -> Result<(), &'static str> {
        [name, &node.cluster, &node.address, &node.replication_address]
            .into_iter()
            .chain(node.services.iter().map(String::as_str))
            .try_for_each(check_name)?;
        if node.services.len() > MAX_SERVICES {
            return Err("a broker lists at most 8 other ports");
        }
        let is_known = self.brokers.get(name).is_some_and(|nodes| nodes.contains_key(&id));
        if !is_known && self.brokers.values().map(BTreeMap::len).sum::<usize>() >= MAX_NODES {
            return Err("a name server takes at most 4,096 brokers");
        }
        Ok(())
    }

    fn check_topics<'a>(
        &self,
        name: &str,
        mut topics: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<(), &'static str> {
        let is_new =
            |topic: &&str| !self.topics.get(*topic).is_some_and(|on| on.contains_key(name));
        if self.placements + topics.clone().filter(is_new).count() > MAX_PLACEMENTS {
            return Err("a name server takes at most 2,000,000 topics, counted for each broker");
        }
        topics.try_for_each(check_name)
    }

    fn place(&mut self, topic: String, queues: QueueData) {
        let old = self.topics.entry(topic).or_default().insert(queues.broker_name.clone(), queues);
        self.placements += usize::from(old.is_none());
    }

    fn remove_nodes(&mut self, gone: impl Fn(&Node) -> bool) {
        let brokers = self.brokers.len();
        self.brokers.retain(|_, nodes| {
            nodes.retain(|_, node| !gone(node));
            !nodes.is_empty()
        });
        if self.brokers.len() < brokers {
            self.topics.retain(|_, queues| {
                queues.retain(|name, _| self.brokers.contains_key(name));
                !queues.is_empty()
            });
            self.placements = self.topics.values().map(BTreeMap::len).sum();
        }
    }
}

fn check_name(name: &str) -> Result<(), &'static str> {
    (name.len() <= MAX_NAME_BYTES).then_some(()).ok_or("a name or an address has at most 255 bytes")
}

fn describe(name: &str, nodes: &BTreeMap<u64, Node>) -> BrokerData {
    BrokerData {
        cluster: nodes.values().next().map(|node| node.cluster.clone()).unwrap_or_default(),
        broker_name: name.to_owned(),
        broker_addrs: nodes.iter().map(|(&id, node)| (id, node.address.clone())).collect(),
    }
}

#[cfg(test)]
mod tests;
