//! What a name server tells clients.
//!
//! Maps keyed by broker id are written by hand, because old clients need their keys bare, which is
//! not JSON. Nothing has white space: the Go client splits these maps on commas and colons.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

/// Goes before a port.
pub const GRPC_SERVICE: &str = "grpc:";

/// How the broker ids in `brokerAddrs` are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IdStyle {
    Bare,
    Quoted,
}

impl IdStyle {
    /// RocketMQ 4.9.4, since when clients ask for standard JSON.
    const FIRST_QUOTED_VERSION: i32 = 401;

    pub fn for_client(version: i32, standard_json_only: bool) -> Self {
        let quoted = standard_json_only || version >= Self::FIRST_QUOTED_VERSION;
        if quoted { Self::Quoted } else { Self::Bare }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrokerData {
    pub cluster: String,
    pub broker_name: String,
    /// By broker id; 0 is the master.
    pub broker_addrs: BTreeMap<u64, String>,
}

impl BrokerData {
    /// The answer to a broker that asks which of its replicas are alive.
    pub fn encode_as_member_group(&self, style: IdStyle) -> String {
        format!(r#"{{"brokerMemberGroup":{}}}"#, self.encode(style))
    }

    fn encode(&self, style: IdStyle) -> String {
        let quote = if style == IdStyle::Quoted { "\"" } else { "" };
        let addresses = self.broker_addrs.iter();
        let addresses = join(addresses.map(|(id, at)| format!("{quote}{id}{quote}:{}", json!(at))));
        let (name, cluster) = (json!(self.broker_name), json!(self.cluster));
        format!(r#"{{"brokerAddrs":{{{addresses}}},"brokerName":{name},"cluster":{cluster}}}"#)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueData {
    pub broker_name: String,
    pub read_queue_nums: u32,
    pub write_queue_nums: u32,
    pub perm: u32,
    #[serde(default)]
    pub topic_sys_flag: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub broker_datas: Vec<BrokerData>,
    pub queue_datas: Vec<QueueData>,
    /// By broker address, its [`Registration::services`](super::Registration::services).
    #[serde(rename = "filterServerTable", default, deserialize_with = "super::null_as_default")]
    pub services: BTreeMap<String, Vec<String>>,
}

impl Route {
    pub fn encode(&self, style: IdStyle) -> String {
        let brokers = join(self.broker_datas.iter().map(|broker| broker.encode(style)));
        let (queues, services) = (json!(self.queue_datas), json!(self.services));
        format!(
            r#"{{"brokerDatas":[{brokers}],"filterServerTable":{services},"queueDatas":{queues}}}"#
        )
    }

    pub fn grpc_port(&self, address: &str) -> Option<u16> {
        self.services
            .get(address)?
            .iter()
            .find_map(|it| it.strip_prefix(GRPC_SERVICE)?.parse().ok())
    }

    pub fn master_address(&self, broker_name: &str) -> Option<&str> {
        let broker = self.broker_datas.iter().find(|broker| broker.broker_name == broker_name)?;
        broker.broker_addrs.get(&0).map(String::as_str)
    }
}

pub struct ClusterInfo {
    pub brokers: Vec<BrokerData>,
}

impl ClusterInfo {
    /// In either style. Apache's name server writes bare ids here, whoever asks.
    pub fn decode(body: &[u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Table {
            broker_addr_table: BTreeMap<String, BrokerData>,
        }
        let table: Table = super::decode(&quote_ids(body))?;
        Ok(Self { brokers: table.broker_addr_table.into_values().collect() })
    }

    pub fn encode(&self, style: IdStyle) -> String {
        let mut clusters = BTreeMap::<_, BTreeSet<_>>::new();
        for broker in &self.brokers {
            clusters.entry(&broker.cluster).or_default().insert(&broker.broker_name);
        }
        let entry = |b: &BrokerData| format!("{}:{}", json!(b.broker_name), b.encode(style));
        let brokers = join(self.brokers.iter().map(entry));
        format!(r#"{{"brokerAddrTable":{{{brokers}}},"clusterAddrTable":{}}}"#, json!(clusters))
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicList {
    pub topic_list: Vec<String>,
}

fn quote_ids(body: &[u8]) -> Vec<u8> {
    let (mut json, mut is_in_string, mut is_escaped) = (Vec::<u8>::new(), false, false);
    for &byte in body {
        if byte == b':' && !is_in_string {
            let digits = json.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            if digits > 0 {
                json.insert(json.len() - digits, b'"');
                json.push(b'"');
            }
        }
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        json.push(byte);
    }
    json
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}

#[test]
fn a_cluster_is_read_in_either_style() {
    let broker_addrs = [(0, "10.0.0.1:10911".to_owned()), (12, "[::1]:1".to_owned())].into();
    let broker = BrokerData { cluster: r#"a"1:\"#.into(), broker_name: "b".into(), broker_addrs };
    let cluster = ClusterInfo { brokers: vec![broker] };
    for style in [IdStyle::Bare, IdStyle::Quoted] {
        let decoded = ClusterInfo::decode(cluster.encode(style).as_bytes()).unwrap();
        assert_eq!(decoded.brokers, cluster.brokers);
    }
}
