//! Turns requests into calls on the routing table.

use std::net::{IpAddr, SocketAddr};

use kerolox_runtime::net::Connection;
use kerolox_wire::body::{self, BrokerData, ClusterInfo, IdStyle, Registration, Route, TopicList};
use kerolox_wire::code::{request, response};
use kerolox_wire::record::body_checksum;
use kerolox_wire::{Frame, FrameWriter, Refusal};

use crate::Guard;
use crate::routes::{MASTER_ID, Node, Routes};

/// Four of a broker's registration periods.
const BROKER_LIFE_MS: u32 = 120_000;

#[derive(Clone, Copy)]
pub struct Caller {
    pub connection: u64,
    pub reached_us_at: IpAddr,
}

#[derive(Default)]
struct Reply {
    fields: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl Reply {
    fn with_body(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    fn with_field(mut self, key: &'static str, value: impl ToString) -> Self {
        self.fields.push((key, value.to_string()));
        self
    }
}

/// Returns the length of the body that it made.
pub fn answer(
    routes: &mut Routes,
    caller: Caller,
    frame: &Frame,
    now_ms: u64,
    (to, guard): (&Connection, &Guard),
) -> usize {
    if frame.head.is_reply() {
        return 0;
    }
    let reply = look_up(routes, caller, frame).transpose().unwrap_or_else(|| {
        guard(frame, to.peer.ip())?;
        change(routes, caller, frame, now_ms)
    });
    let length = reply.as_ref().map_or(0, |reply| reply.body.len());
    let reply = reply.and_then(|reply| {
        let refusal =
            || Refusal::new(response::SERVICE_NOT_AVAILABLE, "earlier replies have not been read");
        to.has_room_for(reply.body.len()).then_some(reply).ok_or_else(refusal)
    });
    to.write(|out| match reply {
        Ok(_) if frame.head.is_one_way() => {}
        Ok(Reply { fields, body }) => {
            let writer = FrameWriter::new(out, frame.head.reply(response::SUCCESS));
            fields.iter().fold(writer, |writer, (key, value)| writer.text(key, value)).finish(&body)
        }
        Err(refusal) => refusal.write(out, frame.head),
    });
    length
}

/// What anyone may ask. `None` for any other request.
fn look_up(routes: &Routes, caller: Caller, frame: &Frame) -> Result<Option<Reply>, Refusal> {
    let fields = frame.fields;
    let standard_json_only = fields.get("acceptStandardJsonOnly") == Some(b"true");
    let style = IdStyle::for_client(frame.head.version, standard_json_only);
    let list = |topic_list| Reply::with_body(body::encode(&TopicList { topic_list }));
    Ok(Some(match frame.head.code {
        request::GET_ROUTEINFO_BY_TOPIC => {
            let topic = fields.text("topic")?;
            let missing = || {
                Refusal::new(response::TOPIC_NOT_EXIST, format!("no broker has the topic {topic}"))
            };
            let mut route = routes.route(topic).ok_or_else(missing)?;
            caller.fill_in_addresses(&mut route.broker_datas);
            let services = route.services.into_iter();
            route.services = services.map(|(address, it)| (caller.fill_in(&address), it)).collect();
            Reply::with_body(route.encode(style))
        }
        request::GET_BROKER_CLUSTER_INFO => {
            let mut brokers = routes.brokers();
            caller.fill_in_addresses(&mut brokers);
            Reply::with_body(ClusterInfo { brokers }.encode(style))
        }
        request::GET_ALL_TOPIC_LIST_FROM_NAMESERVER => list(routes.topics()),
        request::GET_TOPICS_BY_CLUSTER => list(routes.topics_of(fields.text("cluster")?)),
        request::GET_SYSTEM_TOPIC_LIST_FROM_NS => {
            list(routes.brokers().into_iter().flat_map(|it| [it.cluster, it.broker_name]).collect())
        }
        request::GET_BROKER_MEMBER_GROUP => {
            let mut broker = [routes.broker(fields.text("brokerName")?)];
            caller.fill_in_addresses(&mut broker);
            Reply::with_body(broker[0].encode_as_member_group(style))
        }
        _ => return Ok(None),
    }))
}

fn change(
    routes: &mut Routes,
    caller: Caller,
    frame: &Frame,
    now_ms: u64,
) -> Result<Reply, Refusal> {
    let (fields, done) = (frame.fields, Reply::default());
    Ok(match frame.head.code {
        // It has no settings that a tool could use.
        request::GET_NAMESRV_CONFIG => Reply::with_body("orderMessageEnable=false\n"),
        request::REGISTER_BROKER => register(routes, caller, frame, now_ms)?,
        request::REGISTER_TOPIC_IN_NAMESRV => {
            for queues in body::decode::<Route>(frame.body)?.queue_datas {
                routes.register_topic(fields.text("topic")?, queues).map_err(system_error)?;
            }
            done
        }
        // Apache's broker uses either as a heartbeat. No versions are kept here, so one that asks
        // whether it need register is always told to.
        request::BROKER_HEARTBEAT | request::QUERY_DATA_VERSION => {
            routes.handle_heartbeat(fields.text("brokerName")?, fields.text("brokerAddr")?, now_ms);
            done.with_field("changed", true)
        }
        request::UNREGISTER_BROKER => {
            routes.unregister(fields.text("brokerAddr")?);
            done
        }
        request::WIPE_WRITE_PERM_OF_BROKER => {
            done.with_field("wipeTopicCount", routes.set_closed(fields.text("brokerName")?, true))
        }
        request::ADD_WRITE_PERM_OF_BROKER => {
            done.with_field("addTopicCount", routes.set_closed(fields.text("brokerName")?, false))
        }
        request::DELETE_TOPIC_IN_NAMESRV => {
            routes.delete_topic(fields.text("topic")?, fields.optional_text("clusterName")?);
            done
        }
        // Deleting a topic includes its key-value settings, of which there are never any here.
        request::DELETE_KV_CONFIG => done,
        _ => return Err(Refusal::unsupported(frame.head)),
    })
}

fn register(
    routes: &mut Routes,
    caller: Caller,
    frame: &Frame,
    now_ms: u64,
) -> Result<Reply, Refusal> {
    let fields = frame.fields;
    if fields.optional_value("compressed")? == Some(true) {
        let remark = "compressed registration is not supported; set compressedRegister=false";
        return Err(system_error(remark));
    }
    let checksum = fields.optional_value("bodyCrc32")?.filter(|&checksum| checksum != 0);
    if checksum.is_some_and(|checksum: i32| checksum != body_checksum(frame.body)) {
        return Err(system_error("the body fails its checksum"));
    }
    let registration: Registration = body::decode(frame.body)?;
    let life_ms = fields.optional_value("heartbeatTimeoutMillis")?.unwrap_or(BROKER_LIFE_MS);
    let node = Node {
        cluster: fields.text("clusterName")?.to_owned(),
        address: fields.text("brokerAddr")?.to_owned(),
        replication_address: fields.optional_text("haServerAddr")?.unwrap_or_default().to_owned(),
        services: registration.services,
        epoch: registration.topics.data_version.state_version,
        connection: caller.connection,
        heard_ms: now_ms,
        life_ms: life_ms.into(),
        is_closed: false,
    };
    let (name, id) = (fields.text("brokerName")?, fields.value("brokerId")?);
    routes
        .register(name, id, node, registration.topics.topic_config_table)
        .map_err(system_error)?;
    Ok(match routes.master(name).filter(|_| id != MASTER_ID) {
        Some(master) => Reply::default()
            .with_field("masterAddr", caller.fill_in(&master.address))
            .with_field("haServerAddr", caller.fill_in(&master.replication_address)),
        None => Reply::default(),
    })
}

fn system_error(remark: &'static str) -> Refusal {
    Refusal::new(response::SYSTEM_ERROR, remark)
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
