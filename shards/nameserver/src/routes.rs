//! Which brokers are alive, and which topics each has.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kerolox_wire::body::{BrokerData, QueueData, Route, TopicConfig};

pub const MASTER_ID: u64 = 0;
const MAX_NODES: usize = 4_096;
/// A topic counts once for each broker that has it.
const MAX_PLACEMENTS: usize = 2_000_000;
const MAX_NAME_BYTES: usize = 255;

/// One process of a broker, which is a master and its slaves under one name.
#[derive(Default)]
pub struct Node {
    pub cluster: String,
    pub address: String,
    /// Where its slaves connect.
    pub replication_address: String,
    /// Of two that claim one id, the higher has replaced the other.
    pub epoch: i64,
    /// The node is gone as soon as this closes.
    pub connection: u64,
    pub expires_ms: u64,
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
        node: Node,
        topics: BTreeMap<String, TopicConfig>,
    ) -> Result<(), &'static str> {
        self.check_limits(name, id, &node, &topics)?;
        let nodes = self.brokers.entry(name.to_owned()).or_default();
        if nodes
            .get(&id)
            .is_some_and(|other| other.address != node.address && other.epoch > node.epoch)
        {
            return Err("a broker with a higher stateVersion has that name and id");
        }
        nodes.retain(|_, other| other.address != node.address);
        nodes.insert(id, node);
        for (topic, config) in topics.into_iter().filter(|_| id == MASTER_ID) {
            let queues = QueueData {
                broker_name: name.to_owned(),
                read_queue_nums: config.read_queue_nums,
                write_queue_nums: config.write_queue_nums,
                perm: config.perm,
                topic_sys_flag: config.topic_sys_flag,
            };
            let old = self.topics.entry(topic).or_default().insert(name.to_owned(), queues);
            self.placements += usize::from(old.is_none());
        }
        Ok(())
    }

    pub fn unregister(&mut self, address: &str) {
        self.remove_nodes(|node| node.address == address);
    }

    pub fn disconnect(&mut self, connection: u64) {
        self.remove_nodes(|node| node.connection == connection);
    }

    pub fn expire(&mut self, now_ms: u64) {
        self.remove_nodes(|node| now_ms >= node.expires_ms);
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
        Some(Route { broker_datas, queue_datas: queues.values().cloned().collect() })
    }

    pub fn master(&self, name: &str) -> Option<&Node> {
        self.brokers.get(name)?.get(&MASTER_ID)
    }

    pub fn brokers(&self) -> Vec<BrokerData> {
        self.brokers.iter().map(|(name, nodes)| describe(name, nodes)).collect()
    }

    pub fn topics(&self) -> Vec<String> {
        self.topics.keys().cloned().collect()
    }

    fn check_limits(
        &self,
        name: &str,
        id: u64,
        node: &Node,
        topics: &BTreeMap<String, TopicConfig>,
    ) -> Result<(), &'static str> {
        let names = topics.keys().map(String::as_str).chain([
            name,
            &node.cluster,
            &node.address,
            &node.replication_address,
        ]);
        if names.into_iter().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err("a name or an address has at most 255 bytes");
        }
        let is_known = self.brokers.get(name).is_some_and(|nodes| nodes.contains_key(&id));
        if !is_known && self.brokers.values().map(BTreeMap::len).sum::<usize>() >= MAX_NODES {
            return Err("a name server takes at most 4,096 brokers");
        }
        let is_new =
            |topic: &&String| !self.topics.get(*topic).is_some_and(|on| on.contains_key(name));
        if id == MASTER_ID
            && self.placements + topics.keys().filter(is_new).count() > MAX_PLACEMENTS
        {
            return Err("a name server takes at most 2,000,000 topics, counted for each broker");
        }
        Ok(())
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

fn describe(name: &str, nodes: &BTreeMap<u64, Node>) -> BrokerData {
    BrokerData {
        cluster: nodes.values().next().map(|node| node.cluster.clone()).unwrap_or_default(),
        broker_name: name.to_owned(),
        broker_addrs: nodes.iter().map(|(&id, node)| (id, node.address.clone())).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn register(routes: &mut Routes, name: &str, connection: u64, topic: &str) {
        assert!(try_register(routes, name, connection, topic));
    }

    fn try_register(routes: &mut Routes, name: &str, connection: u64, topic: &str) -> bool {
        let (cluster, address) = (format!("cluster-{name}"), format!("{name}:1"));
        let node =
            Node { cluster, address, connection, expires_ms: connection * 100, ..Node::default() };
        routes.register(name, 0, node, [(topic.to_owned(), TopicConfig::default())].into()).is_ok()
    }

    fn brokers_of(routes: &Routes, topic: &str) -> Vec<String> {
        let brokers = routes.route(topic).map(|route| route.broker_datas).unwrap_or_default();
        brokers.into_iter().map(|broker| broker.broker_name).collect()
    }

    #[test]
    fn registrations_add_up_and_end_with_their_newest_connection() {
        let mut routes = Routes::default();
        register(&mut routes, "a", 1, "x");
        register(&mut routes, "a", 2, "y");
        register(&mut routes, "b", 3, "x");
        routes.disconnect(1);
        assert_eq!(brokers_of(&routes, "x"), ["a", "b"]);
        routes.disconnect(2);
        assert_eq!(brokers_of(&routes, "x"), ["b"]);
        assert_eq!(routes.topics(), ["x"]);
        routes.expire(299);
        assert_eq!(routes.brokers().len(), 1);
        routes.expire(300);
        assert!(routes.brokers().is_empty() && routes.topics().is_empty());
    }

    #[test]
    fn a_master_that_has_been_replaced_cannot_take_its_place_back() {
        let mut routes = Routes::default();
        let mut register = |address: &str, id, epoch| {
            let node = Node { address: address.into(), epoch, ..Node::default() };
            routes.register("a", id, node, BTreeMap::new()).is_ok()
        };
        assert!(register("old", 0, 1) && register("new", 2, 1) && register("new", 0, 2));
        assert!(!register("old", 0, 1) && register("old", 1, 2));
        assert_eq!(routes.brokers()[0].broker_addrs, [(0, "new".into()), (1, "old".into())].into());
    }

    #[test]
    fn past_a_limit_only_what_is_known_is_renewed() {
        let mut routes = Routes::default();
        assert!(!try_register(&mut routes, "a", 1, &"x".repeat(256)));
        (0..MAX_NODES).for_each(|n| register(&mut routes, &n.to_string(), 1, "x"));
        assert!(!try_register(&mut routes, "a", 1, "x"));
        register(&mut routes, "0", 2, "y");
        routes.disconnect(1);
        routes.delete_topic("y", None);
        assert_eq!(routes.placements, 1);
        routes.placements = MAX_PLACEMENTS;
        assert!(!try_register(&mut routes, "0", 2, "y") && try_register(&mut routes, "0", 2, "x"));
    }

    #[test]
    fn a_topic_is_deleted_from_the_cluster_that_is_named() {
        let mut routes = Routes::default();
        register(&mut routes, "a", 1, "x");
        register(&mut routes, "b", 2, "x");
        routes.delete_topic("x", Some("cluster-a"));
        assert_eq!(brokers_of(&routes, "x"), ["b"]);
        routes.delete_topic("x", None);
        assert_eq!(routes.route("x"), None);
    }
}
