//! Turns requests into calls on the routing table.

use std::net::{IpAddr, SocketAddr};

use kerolox_runtime::net::Connection;
use kerolox_wire::body::{self, BrokerData, ClusterInfo, IdStyle, Registration, TopicList};
use kerolox_wire::code::{request, response};
use kerolox_wire::record::body_checksum;
use kerolox_wire::{Frame, FrameWriter, Refusal};

use crate::routes::{MASTER_ID, Node, Routes};

/// Four of a broker's registration periods.
const BROKER_LIFE_MS: u32 = 120_000;

#[derive(Clone, Copy)]
pub struct Caller {
    pub connection: u64,
    pub reached_us_at: IpAddr,
}

pub fn answer(routes: &mut Routes, caller: Caller, frame: &Frame, now_ms: u64, to: &Connection) {
    if frame.head.is_reply() {
        return;
    }
    let reply = reply_body(routes, caller, frame, now_ms).and_then(|body| {
        let refusal =
            || Refusal::new(response::SERVICE_NOT_AVAILABLE, "earlier replies have not been read");
        to.has_room_for(body.len()).then_some(body).ok_or_else(refusal)
    });
    to.write(|out| match reply {
        Ok(_) if frame.head.is_one_way() => {}
        Ok(body) => {
            let mut reply = FrameWriter::new(out, frame.head.reply(response::SUCCESS));
            if let Some(master) = master_of_slave(routes, frame) {
                reply = reply
                    .text("masterAddr", &caller.fill_in(&master.address))
                    .text("haServerAddr", &caller.fill_in(&master.replication_address));
            }
            reply.finish(&body)
        }
        Err(refusal) => refusal.write(out, frame.head),
    });
}

/// If the request is a slave's registration.
fn master_of_slave<'a>(routes: &'a Routes, frame: &Frame) -> Option<&'a Node> {
    let is_slave = frame.head.code == request::REGISTER_BROKER
        && frame.fields.value::<u64>("brokerId").ok()? != MASTER_ID;
    routes.master(frame.fields.text("brokerName").ok().filter(|_| is_slave)?)
}

fn reply_body(
    routes: &mut Routes,
    caller: Caller,
    frame: &Frame,
    now_ms: u64,
) -> Result<Vec<u8>, Refusal> {
    let fields = frame.fields;
    let standard_json_only = fields.get("acceptStandardJsonOnly") == Some(b"true");
    let style = IdStyle::for_client(frame.head.version, standard_json_only);
    match frame.head.code {
        request::GET_ROUTEINFO_BY_TOPIC => {
            let topic = fields.text("topic")?;
            let missing = || {
                Refusal::new(response::TOPIC_NOT_EXIST, format!("no broker has the topic {topic}"))
            };
            let mut route = routes.route(topic).ok_or_else(missing)?;
            caller.fill_in_addresses(&mut route.broker_datas);
            return Ok(route.encode(style).into());
        }
        request::GET_BROKER_CLUSTER_INFO => {
            let mut brokers = routes.brokers();
            caller.fill_in_addresses(&mut brokers);
            return Ok(ClusterInfo { brokers }.encode(style).into());
        }
        request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER => {
            return Ok(body::encode(&TopicList { topic_list: routes.topics() }));
        }
        request::REGISTER_BROKER => register(routes, caller, frame, now_ms)?,
        request::UNREGISTER_BROKER => routes.unregister(fields.text("brokerAddr")?),
        request::DELETE_TOPIC_IN_NAMESRV => {
            routes.delete_topic(fields.text("topic")?, fields.optional_text("clusterName")?);
        }
        // Deleting a topic includes its key-value settings, of which there are never any here.
        request::DELETE_KV_CONFIG => {}
        _ => return Err(Refusal::unsupported(frame.head)),
    }
    Ok(Vec::new())
}

fn register(
    routes: &mut Routes,
    caller: Caller,
    frame: &Frame,
    now_ms: u64,
) -> Result<(), Refusal> {
    let fields = frame.fields;
    if fields.optional_value("compressed")? == Some(true) {
        let remark = "compressed registration is not supported; set compressedRegister=false";
        return Err(Refusal::new(response::SYSTEM_ERROR, remark));
    }
    let checksum = fields.optional_value("bodyCrc32")?.filter(|&checksum| checksum != 0);
    if checksum.is_some_and(|checksum: i32| checksum != body_checksum(frame.body)) {
        return Err(Refusal::new(response::SYSTEM_ERROR, "the body fails its checksum"));
    }
    let registration: Registration = body::decode(frame.body)?;
    let life_ms = fields.optional_value("heartbeatTimeoutMillis")?.unwrap_or(BROKER_LIFE_MS);
    let node = Node {
        cluster: fields.text("clusterName")?.to_owned(),
        address: fields.text("brokerAddr")?.to_owned(),
        replication_address: fields.optional_text("haServerAddr")?.unwrap_or_default().to_owned(),
        epoch: registration.topics.data_version.state_version,
        connection: caller.connection,
        expires_ms: now_ms + u64::from(life_ms),
    };
    let (name, id) = (fields.text("brokerName")?, fields.value("brokerId")?);
    routes
        .register(name, id, node, registration.topics.topic_config_table)
        .map_err(|limit| Refusal::new(response::SYSTEM_ERROR, limit))
}

impl Caller {
    fn fill_in_addresses(self, brokers: &mut [BrokerData]) {
        for address in brokers.iter_mut().flat_map(|broker| broker.broker_addrs.values_mut()) {
            *address = self.fill_in(address);
        }
    }

    /// A broker in this process that listens on every interface registers the unspecified address.
    /// Each client is given the one that it has just shown it can reach.
    fn fill_in(self, address: &str) -> String {
        match address.parse::<SocketAddr>() {
            Ok(socket) if socket.ip().is_unspecified() => {
                SocketAddr::new(self.reached_us_at.to_canonical(), socket.port()).to_string()
            }
            _ => address.to_owned(),
        }
    }
}
