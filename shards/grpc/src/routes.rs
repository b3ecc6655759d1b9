//! Routes and assignments, from the name server's. A client goes straight to each broker.

use std::net::IpAddr;

use kerolox_admin::READ;
use kerolox_broker::{Actions, MAX_QUEUES};
use kerolox_proto::framing::frame;
use kerolox_proto::{
    Address, Assignment, Broker, Endpoints, MessageQueue, QueryAssignmentRequest,
    QueryAssignmentResponse, QueryRouteRequest, QueryRouteResponse, Resource, Status, code,
    message_type, name_of, permission, scheme,
};
use kerolox_wire::body::{self, QueueData, Route};

use crate::calls::Call;
use crate::status::{Failed, require};

const ANY_QUEUE: i32 = -1;
const MESSAGE_TYPES: [i32; 4] =
    [message_type::NORMAL, message_type::FIFO, message_type::DELAY, message_type::TRANSACTION];
const MAX_HOST_BYTES: usize = 255;

/// What a client makes of several addresses for one broker.
#[derive(Clone, Copy, PartialEq)]
enum Listing {
    MasterOnly,
    /// It tries each in turn.
    Replicas,
    /// Node.js joins them and gives that to gRPC, which takes it for one name unless it starts with `ipv4:`. Its
    /// producers keep their first route for good, so without the list they would never find a new master.
    ReplicasAsTarget,
}

impl Listing {
    fn for_language(language: &str) -> Self {
        match language {
            "JAVA" | "PYTHON" => Self::Replicas,
            // What Node.js calls itself.
            "HTTP" => Self::ReplicasAsTarget,
            _ => Self::MasterOnly,
        }
    }
}

impl Call {
    pub async fn route(&self, request: QueryRouteRequest) -> Result<Vec<u8>, Failed> {
        self.topic(&request.topic, READ | Actions::PUB)?;
        let mut message_queues = Vec::new();
        for (queue, data) in self.brokers_of(&request.topic, &request.endpoints).await? {
            let ids = 0..data.read_queue_nums.max(data.write_queue_nums).min(MAX_QUEUES);
            let each = |id| MessageQueue {
                id: id as i32,
                permission: allowed(&data, id),
                ..queue.clone()
            };
            message_queues.extend(ids.map(each));
        }
        self.long_reply(frame(&QueryRouteResponse { status: Some(Status::ok()), message_queues }))
    }

    /// Every member is given everything, since they share the queues through leases.
    pub async fn assignment(&self, request: QueryAssignmentRequest) -> Result<Vec<u8>, Failed> {
        let name = self.topic(&request.topic, Actions::SUB)?;
        let group = self.session.messaging.consuming_group(self.group(&request.group)?).await?;
        let mut assignments = Vec::new();
        for (queue, data) in self.brokers_of(&request.topic, &request.endpoints).await? {
            let (queues, permission) =
                (data.read_queue_nums.min(MAX_QUEUES) as i32, allowed(&data, 0));
            if [permission::READ, permission::READ_WRITE].contains(&permission) {
                let ids = if group.settings.ordered { 0..queues } else { ANY_QUEUE..0 };
                let each = |id| Some(MessageQueue { id, permission, ..queue.clone() });
                assignments.extend(ids.map(|id| Assignment { message_queue: each(id) }));
            }
        }
        require(
            !assignments.is_empty(),
            code::FORBIDDEN,
            format_args!("the topic {name} may not be read"),
        )?;
        self.long_reply(frame(&QueryAssignmentResponse { status: Some(Status::ok()), assignments }))
    }

    fn long_reply(&self, framed: Vec<u8>) -> Result<Vec<u8>, Failed> {
        self.session.check_room_for(framed.len())?;
        Ok(framed)
    }

    /// Each that has a master which serves gRPC, with what its queues have in common. A client that is refused keeps
    /// the route that it has.
    async fn brokers_of(
        &self,
        topic: &Option<Resource>,
        asked_at: &Option<Endpoints>,
    ) -> Result<Vec<(MessageQueue, QueueData)>, Failed> {
        let (messaging, name) = (&self.session.messaging, name_of(topic));
        // Each queue repeats it.
        let is_short = topic.iter().all(|topic| topic.namespace.len() <= MAX_HOST_BYTES);
        require(is_short, code::ILLEGAL_TOPIC, "a namespace has at most 255 bytes")?;
        let Some(mut route) = messaging.registrar.route(name).await else {
            return Err(match messaging.topic(name) {
                Ok(_) => Failed::new(code::INTERNAL_SERVER_ERROR, "no name server has the route"),
                Err(_) => Failed::new(
                    code::TOPIC_NOT_FOUND,
                    format_args!("no broker has the topic {name}. `kerolox topic create` makes it"),
                ),
            });
        };
        let language = self.header("x-mq-language").filter(|_| messaging.may_relay());
        let listing = language.map_or(Listing::MasterOnly, Listing::for_language);
        let mut queue_datas = std::mem::take(&mut route.queue_datas);
        // A FIFO producer picks its broker by position.
        queue_datas.sort_by(|one, other| one.broker_name.cmp(&other.broker_name));
        let brokers = Vec::from_iter(queue_datas.into_iter().filter_map(|data| {
            let endpoints = endpoints(&route, &data.broker_name, asked_at.as_ref(), listing)?;
            let queue = MessageQueue {
                topic: topic.clone(),
                broker: Some(Broker {
                    name: data.broker_name.clone(),
                    id: 0,
                    endpoints: Some(endpoints),
                }),
                accept_message_types: MESSAGE_TYPES.into(),
                ..MessageQueue::default()
            };
            Some((queue, data))
        }));
        let reason = format_args!("no master that has the topic {name} serves gRPC");
        require(!brokers.is_empty(), code::INTERNAL_SERVER_ERROR, reason)?;
        Ok(brokers)
    }
}

fn allowed(data: &QueueData, id: u32) -> i32 {
    let may = |bit, queues| data.perm & bit != 0 && id < queues;
    let reads = may(body::permission::READ, data.read_queue_nums);
    match (reads, may(body::permission::WRITE, data.write_queue_nums)) {
        (true, true) => permission::READ_WRITE,
        (true, false) => permission::READ,
        (false, true) => permission::WRITE,
        (false, false) => permission::NONE,
    }
}

/// The master's address, and then its slaves': they relay to whichever of them is master next.
fn endpoints(
    route: &Route,
    broker: &str,
    asked_at: Option<&Endpoints>,
    listing: Listing,
) -> Option<Endpoints> {
    let only_asked = asked_at.and_then(|asked| match &asked.addresses[..] {
        [only] if only.host.len() <= MAX_HOST_BYTES => Some(only),
        _ => None,
    });
    let is_alone = matches!(&route.broker_datas[..], [only] if only.broker_addrs.len() == 1);
    let reached = |address: &String| {
        let host = address.rsplit_once(':')?.0.trim_matches(['[', ']']);
        let (is_local, port) =
            (host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()), route.grpc_port(address)?);
        // Loopback means this machine, which the client may know by another name, and through a forwarded port.
        Some(match only_asked.filter(|_| is_local) {
            Some(asked) if is_alone => asked.clone(),
            Some(asked) => Address { host: asked.host.clone(), port: port.into() },
            None => Address { host: host.to_owned(), port: port.into() },
        })
    };
    let nodes = &route.broker_datas.iter().find(|it| it.broker_name == broker)?.broker_addrs;
    let master = reached(nodes.get(&0)?)?;
    let scheme = scheme_of(&master);
    let slaves = nodes.range(1..).filter_map(|(_, address)| reached(address));
    // No client takes several names, or addresses of both kinds.
    let takes_more = listing != Listing::MasterOnly && scheme == scheme::IPV4;
    let slaves = slaves.filter(|it| takes_more && scheme_of(it) == scheme);
    let mut endpoints =
        Endpoints { scheme, addresses: [master].into_iter().chain(slaves).collect() };
    if listing == Listing::ReplicasAsTarget && endpoints.addresses.len() > 1 {
        endpoints.addresses[0].host.insert_str(0, "ipv4:");
        endpoints.scheme = scheme::UNSPECIFIED;
    }
    Some(endpoints)
}

fn scheme_of(address: &Address) -> i32 {
    match address.host.parse() {
        Ok(IpAddr::V4(_)) => scheme::IPV4,
        Ok(IpAddr::V6(_)) => scheme::IPV6,
        Err(_) => scheme::DOMAIN_NAME,
    }
}

#[test]
fn a_client_is_given_addresses_that_it_can_reach() {
    use Listing::{MasterOnly, Replicas};
    let given = |nodes: &[&str], listing| {
        let ports = nodes.iter().zip(8081..);
        let services = ports.map(|(node, port)| (node.to_string(), vec![format!("grpc:{port}")]));
        let broker_addrs = (0..).zip(nodes.iter().map(ToString::to_string)).collect();
        let broker =
            body::BrokerData { cluster: "c".into(), broker_name: "b".into(), broker_addrs };
        let route = Route {
            broker_datas: vec![broker],
            queue_datas: Vec::new(),
            services: services.collect(),
        };
        let asked =
            Endpoints { scheme: 0, addresses: vec![Address { host: "mq".into(), port: 80 }] };
        let found = endpoints(&route, "b", Some(&asked), listing).unwrap().addresses;
        Vec::from_iter(found.iter().map(|it| format!("{} {}", it.host, it.port)))
    };
    assert_eq!(given(&["127.0.0.1:1"], Replicas), ["mq 80"]);
    assert_eq!(given(&["127.0.0.1:1", "127.0.0.1:2"], Replicas), ["mq 8081"]);
    assert_eq!(
        given(&["10.0.0.1:1", "10.0.0.2:1", "named:1"], Replicas),
        ["10.0.0.1 8081", "10.0.0.2 8082"]
    );
    assert_eq!(given(&["10.0.0.1:1", "10.0.0.2:1"], MasterOnly), ["10.0.0.1 8081"]);
    assert_eq!(given(&["[2001:db8::1]:1"], Replicas), ["2001:db8::1 8081"]);
}
