//! Where a topic's queues are.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kerolox_wire::body::{self, QueueData, permission};

use crate::Error;

/// How many queues a topic gets when a send creates it. Every RocketMQ client asks for this many.
pub(crate) const NEW_TOPIC_QUEUES: u32 = 4;
/// Far more than a broker allows a topic, but a bound on what a name server can make us allocate.
const MAX_QUEUES: u32 = 1 << 16;
const MASTER: u64 = 0;

/// One of a topic's queues. They sort as Java's do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Queue {
    /// With any namespace.
    pub topic: Arc<str>,
    pub broker: Arc<str>,
    pub id: u32,
}

impl fmt::Display for Queue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "queue {} of {} on {}", self.id, self.topic, self.broker)
    }
}

/// A name server's answer.
pub(crate) struct Told(body::Route, Order);

#[derive(serde::Deserialize)]
struct Order {
    /// `broker:count;…`, for a topic whose queues producers are to count even while their broker is down.
    #[serde(rename = "orderTopicConf")]
    fixed_queues: Option<String>,
}

impl Told {
    pub fn decode(bytes: &[u8]) -> serde_json::Result<Self> {
        Ok(Self(body::decode(bytes)?, body::decode(bytes)?))
    }
}

pub(crate) struct Route {
    pub topic: Arc<str>,
    pub readable: Vec<Queue>,
    /// Only on brokers that have a master.
    pub writable: Vec<Queue>,
    /// The topic does not exist, and these are the queues that a send would create.
    pub is_borrowed: bool,
    /// By broker name, and then by id.
    addresses: BTreeMap<String, BTreeMap<u64, String>>,
    turn: AtomicUsize,
}

impl Route {
    pub fn new(topic: &str, Told(mut route, order): Told, is_borrowed: bool) -> Self {
        let addresses = route.broker_datas.into_iter().map(|it| (it.broker_name, it.broker_addrs));
        let (topic, addresses) = (Arc::<str>::from(topic), BTreeMap::from_iter(addresses));
        route.queue_datas.sort_by(|one, other| one.broker_name.cmp(&other.broker_name));
        let queues = |data: &QueueData, needed: u32, count: u32| {
            let most = if is_borrowed { NEW_TOPIC_QUEUES } else { MAX_QUEUES };
            let (topic, broker) = (topic.clone(), Arc::<str>::from(&*data.broker_name));
            let ids = 0..if data.perm & needed == 0 { 0 } else { count.min(most) };
            ids.map(move |id| Queue { topic: topic.clone(), broker: broker.clone(), id })
        };
        let has_master = |data: &&QueueData| {
            addresses.get(&data.broker_name).is_some_and(|replicas| replicas.contains_key(&MASTER))
        };
        let (readable, writable) = (
            route.queue_datas.iter().filter(|_| !is_borrowed),
            route.queue_datas.iter().filter(has_master),
        );
        let readable =
            readable.flat_map(|it| queues(it, permission::READ, it.read_queue_nums)).collect();
        let mut writable = Vec::from_iter(
            writable.flat_map(|it| queues(it, permission::WRITE, it.write_queue_nums)),
        );
        if let Some(fixed) = order.fixed_queues.filter(|it| !it.is_empty() && !is_borrowed) {
            let counts = fixed.split(';').filter_map(|it| it.split_once(':'));
            let of_broker = |(broker, count): (&str, &str)| {
                let (topic, broker) = (topic.clone(), Arc::<str>::from(broker));
                (0..count.parse().unwrap_or(0)).map(move |id| Queue {
                    topic: topic.clone(),
                    broker: broker.clone(),
                    id,
                })
            };
            writable = counts.flat_map(of_broker).take(MAX_QUEUES as usize).collect();
        }
        Self { topic, readable, writable, is_borrowed, addresses, turn: fastrand::usize(..).into() }
    }

    /// For round robin. It starts anywhere, so that short-lived producers spread their messages too.
    pub fn next_turn(&self) -> usize {
        self.turn.fetch_add(1, Relaxed)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.readable, &self.writable, &self.addresses, self.is_borrowed)
            == (&other.readable, &other.writable, &other.addresses, other.is_borrowed)
    }

    pub fn master(&self, broker: &str) -> Result<&str, Error> {
        let address = self.addresses.get(broker).and_then(|replicas| replicas.get(&MASTER));
        address.map(String::as_str).ok_or_else(|| self.no_queue())
    }

    /// The one with that id, or else the master, or else any.
    pub fn replica(&self, broker: &str, id: u64) -> Result<&str, Error> {
        let replicas = self.addresses.get(broker);
        let address = replicas.and_then(|all| all.get(&id).or(all.values().next()));
        address.map(String::as_str).ok_or_else(|| self.no_queue())
    }

    /// Each broker's master, or else one of its slaves.
    pub fn servers(&self) -> impl Iterator<Item = &str> {
        self.addresses.values().filter_map(|replicas| replicas.values().next()).map(String::as_str)
    }

    /// The masters in whose place a later route has others.
    pub fn deposed_by<'a>(&'a self, later: &Self) -> impl Iterator<Item = &'a str> {
        let deposed = |broker: &String| {
            let (old, new) = (self.master(broker).ok()?, later.master(broker).ok()?);
            (old != new).then_some(old)
        };
        self.addresses.keys().filter_map(deposed)
    }

    pub fn no_queue(&self) -> Error {
        Error::NoQueue(self.topic.to_string())
    }
}

#[test]
fn a_broker_without_a_master_is_written_to_only_if_the_queues_are_fixed() {
    let writable = |order: &str| {
        let json = format!(
            r#"{{{order}"brokerDatas":[{{"cluster":"c","brokerName":"b","brokerAddrs":{{"1":"slave"}}}}],
                "queueDatas":[{{"brokerName":"b","readQueueNums":4,"writeQueueNums":4,"perm":6}}]}}"#
        );
        let route = Route::new("t", Told::decode(json.as_bytes()).unwrap(), false);
        assert_eq!(route.readable.len(), 4);
        Vec::from_iter(route.writable.iter().map(|queue| format!("{}{}", queue.broker, queue.id)))
    };
    assert!(writable("").is_empty());
    assert_eq!(writable(r#""orderTopicConf":"b:2;a:1","#), ["b0", "b1", "a0"]);
}
