//! The real binary, met as an operator, a script or a client that misbehaves would meet it.

mod bad_input;
mod command_line;
mod configuration;
mod deduplication;
mod features;
mod name_servers;
mod protocol;
mod sandboxed;
mod starting;
mod stopping;

use anyhow::{Result, ensure};
use kerolox_harness::{RawClient, Server, assert_mentions, complaint, eventually};

const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");

/// A broker with two cores, unless the settings say otherwise.
fn broker(settings: &[&str]) -> Result<Server> {
    Server::started(&[KEROLOX], &[&["cores=2"], settings].concat())
}

fn connect(server: &Server) -> Result<RawClient> {
    RawClient::connect(&server.ports.broker_address())
}

/// The bodies in one queue.
fn read_queue(client: &mut RawClient, topic: &str, queue: u32) -> Result<Vec<Vec<u8>>> {
    let mut bodies = Vec::new();
    loop {
        client.pull(topic, queue, bodies.len() as i64, |_| {});
        let reply = client.reply()?;
        if reply.head.code == kerolox_wire::code::response::PULL_NOT_FOUND {
            return Ok(bodies);
        }
        for record in reply.success()?.records()? {
            ensure!((record.queue_id, record.queue_offset) == (queue, bodies.len() as u64));
            ensure!(record.body_checksum == kerolox_wire::record::body_checksum(record.body));
            bodies.push(record.body.to_vec());
        }
    }
}
