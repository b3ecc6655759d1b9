//! Finds a topic's queues, and keeps a connection to each server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kerolox_wire::body::{self, QueueData, Route, permission};
use kerolox_wire::code::{request, response};
use kerolox_wire::names::AUTO_CREATE_TOPIC;
use kerolox_wire::{Frame, FrameWriter};
use tokio::sync::Mutex;

use crate::Error;
use crate::connection::{Connection, successful};

/// How many queues a topic gets when a send creates it. Every RocketMQ client asks for this many.
pub(crate) const NEW_TOPIC_QUEUES: u32 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Queue {
    pub topic: String,
    pub broker: String,
    pub id: u32,
    pub(crate) address: String,
}

/// A clone shares the connections.
#[derive(Clone)]
pub struct Client {
    name_servers: Arc<str>,
    connections: Arc<Mutex<HashMap<String, Arc<Connection>>>>,
}

impl Client {
    /// `name_servers` is `host:port;host:port…`. Nothing connects until it is needed.
    pub fn new(name_servers: &str) -> Self {
        Self { name_servers: name_servers.into(), connections: Arc::default() }
    }

    pub async fn readable_queues(&self, topic: &str) -> Result<Vec<Queue>, Error> {
        queues(topic, &self.route(topic).await?, permission::READ, |data| data.read_queue_nums)
    }

    /// For a topic that does not exist, the queues that a send would create.
    pub async fn writable_queues(&self, topic: &str) -> Result<Vec<Queue>, Error> {
        let (route, most) = match self.route(topic).await {
            Err(error) if error.has_code(response::TOPIC_NOT_EXIST) => {
                (self.route(AUTO_CREATE_TOPIC).await.map_err(|_| error)?, NEW_TOPIC_QUEUES)
            }
            route => (route?, u32::MAX),
        };
        queues(topic, &route, permission::WRITE, |data| data.write_queue_nums.min(most))
    }

    /// From the first name server that has one.
    async fn route(&self, topic: &str) -> Result<Route, Error> {
        let mut route = Err(Error::Unsendable("no name server was given"));
        for address in self.name_servers.split(';').map(str::trim).filter(|a| !a.is_empty()) {
            let write = |frame: FrameWriter| frame.text("topic", topic).finish(&[]);
            let read = |reply: &Frame| body::decode(reply.body).map_err(Error::bad_reply);
            route = self.call(address, request::GET_ROUTEINFO_BY_TOPIC, write, read).await;
            if route.is_ok() {
                break;
            }
        }
        route
    }

    /// `read` is given the reply if it is a success.
    pub(crate) async fn call<T>(
        &self,
        address: &str,
        code: i32,
        write: impl FnOnce(FrameWriter),
        read: impl FnOnce(&Frame) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let connection = self.connection(address).await?;
        connection.call(code, Duration::ZERO, write, |reply| read(successful(reply)?)).await
    }

    pub(crate) async fn connection(&self, address: &str) -> Result<Arc<Connection>, Error> {
        let mut connections = self.connections.lock().await;
        if connections.get(address).is_none_or(|connection| connection.is_closed()) {
            connections.insert(address.to_owned(), Arc::new(Connection::open(address).await?));
        }
        Ok(connections[address].clone())
    }
}

fn queues(
    topic: &str,
    route: &Route,
    needed: u32,
    count: impl Fn(&QueueData) -> u32,
) -> Result<Vec<Queue>, Error> {
    let mut queues = Vec::new();
    for data in route.queue_datas.iter().filter(|data| data.perm & needed != 0) {
        let Some(address) = route.master_address(&data.broker_name) else { continue };
        queues.extend((0..count(data)).map(|id| Queue {
            topic: topic.to_owned(),
            broker: data.broker_name.clone(),
            id,
            address: address.to_owned(),
        }));
    }
    if queues.is_empty() { Err(Error::NoQueue(topic.to_owned())) } else { Ok(queues) }
}
