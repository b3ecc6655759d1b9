//! Puts a broker in the states that the console and the metrics show.

use std::process::Command;

use anyhow::Result;
use kerolox_harness::{RawClient, Server, repository, run};
use kerolox_wire::code::request;

use crate::KEROLOX;

pub const ACCESS_CONTROL: [&str; 3] = [
    "authenticationEnabled=true",
    "authorizationEnabled=true",
    r#"initAuthenticationUser={"username":"operator","password":"open:sesame"}"#,
];

pub const SECRET: &str = "clusterSecret=known to both of them";

/// With a name server of its own.
pub fn slave_of(master: &Server) -> Result<Server> {
    let address = format!("haMasterAddress=127.0.0.1:{}", master.ports.replication());
    let settings =
        ["brokerRole=SLAVE", "brokerId=1", "brokerName=broker-a", "cores=1", SECRET, &address];
    Server::started(&[KEROLOX], &settings)
}

/// Has pika declare a vhost's worth of durable queues and exchanges, and fill some.
pub fn furnish(server: &Server, vhosts: &[&str]) -> Result<()> {
    let mut python = Command::new(repository().join("target/python/bin/python"));
    python.arg("-B").arg(repository().join("tests/amqp/python/operating.py"));
    python.arg(format!("amqp://{}/%2F", server.ports.amqp_address())).arg("furnish").args(vhosts);
    run(&mut python).map(drop)
}

pub struct Stage(RawClient);

impl Stage {
    pub fn on(server: &Server) -> Result<Self> {
        RawClient::connect(&server.ports.broker_address()).map(Self)
    }

    /// To the first queue of each topic, which is created if it is missing.
    pub fn send(
        &mut self,
        topics: &[impl AsRef<str>],
        properties: &[(&str, &str)],
        body: &str,
    ) -> Result<()> {
        let properties: String =
            properties.iter().flat_map(|&(name, value)| [name, "\x01", value, "\x02"]).collect();
        topics
            .iter()
            .for_each(|topic| self.0.send(topic.as_ref(), 0, &properties, body.as_bytes()));
        topics.iter().try_for_each(|_| self.0.reply()?.success().map(drop))
    }

    /// Leaves a group that has no members at an offset in the first queue.
    pub fn commit(&mut self, group: &str, topic: &str, offset: u64) -> Result<()> {
        let offset = offset.to_string();
        let fields = [
            ("consumerGroup", group),
            ("topic", topic),
            ("queueId", "0"),
            ("commitOffset", &offset),
        ];
        self.0.call(request::UPDATE_CONSUMER_OFFSET, &fields, b"")?.success().map(drop)
    }

    /// Has the group read the first queue, and give up on its first message.
    pub fn dead_letter(&mut self, group: &'static str, topic: &str) -> Result<()> {
        self.0.pull(topic, 0, 0, |pull| pull.group = group);
        let handle = self.0.reply()?.success()?.records()?[0].handle.to_string();
        let fields = [("group", group), ("offset", &handle), ("delayLevel", "-1")];
        self.0.call(request::CONSUMER_SEND_MSG_BACK, &fields, b"")?.success().map(drop)
    }
}
