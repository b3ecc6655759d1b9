//! Three replicas under a controller, each in a network namespace of its own.
//!
//! Starting them moves the calling thread, and those that it then starts, to the clients' host.

mod apache;
mod kerolox;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kerolox_wire::body::{self, Route};
use kerolox_wire::code::request;
use rustix::process::{Pid, Signal, kill_process};

use crate::{Network, RawClient, eventually};

const NODES: [usize; 3] = [0, 1, 2];
const BROKER_NAME: &str = "broker-a";
/// Both products make a topic of this name for themselves.
const OWN_TOPIC: &str = BROKER_NAME;
const PATIENCE: Duration = Duration::from_secs(3);

/// What differs between the products.
pub trait Nodes {
    fn address(&self, node: usize) -> String;
    fn name_server_addresses(&self) -> Vec<String>;
    fn process_id(&self, node: usize) -> Result<u32>;
    /// Once the last process has been signalled to end. Returns when the next is ready.
    fn restart(&self, node: usize) -> Result<()>;
    fn are_all_in_sync(&self, master: usize) -> Result<bool>;
    /// The node whose process also leads the voters, if any does.
    fn vote_leader(&self) -> Option<usize>;
    fn log(&self) -> String;
}

pub struct Trio {
    pub nodes: Box<dyn Nodes>,
    pub network: Network,
}

impl Trio {
    /// `prefix` goes before each command.
    pub fn kerolox(binary: &Path, prefix: &[String]) -> Result<Self> {
        Self::start(|network| kerolox::Nodes::start(binary, network, prefix))
    }

    /// `jvm` is any prefix, then `java` and its options. `settings` are further lines for each broker.
    pub fn apache(classpath: &str, jvm: &[String], settings: &str) -> Result<Self> {
        Self::start(|network| apache::Nodes::start(classpath, network, jvm, settings))
    }

    fn start<N: Nodes + 'static>(start_nodes: impl FnOnce(&Network) -> Result<N>) -> Result<Self> {
        let network = Network::new(NODES.len() as u8)?;
        network.clients().enter()?;
        let nodes = Box::new(start_nodes(&network)?);
        let trio = Self { nodes, network };
        trio.wait_until_all_are_in_sync()?;
        Ok(trio)
    }

    /// Returns the master.
    pub fn wait_until_all_are_in_sync(&self) -> Result<usize> {
        let mut master = 0;
        eventually("all three are in sync", || {
            // A master that has just been thawed may not know that it is one no longer.
            let [Some(found), others @ ..] =
                NODES.map(|node| self.master_as_seen_without(node).ok())
            else {
                return Ok(false);
            };
            master = found;
            if others != [Some(master); 2] {
                return Ok(false);
            }
            self.nodes.are_all_in_sync(master)
        })?;
        Ok(master)
    }

    /// By the routes of a name server that goes on when `node` does not.
    pub fn master_as_seen_without(&self, node: usize) -> Result<usize> {
        let name_servers = self.nodes.name_server_addresses();
        let name_server = &name_servers[(node + 1) % name_servers.len()];
        let fields = [("topic", OWN_TOPIC), ("acceptStandardJsonOnly", "true")];
        let mut client = RawClient::connect_with_patience(name_server, PATIENCE)?;
        let reply = client.call(request::GET_ROUTEINFO_BY_TOPIC, &fields, b"")?.success()?;
        let route: Route = body::decode(&reply.body).ok().context("the route is malformed")?;
        let address = route.master_address(BROKER_NAME).context("there is no master")?;
        let is_there = |&node: &usize| self.nodes.address(node) == address;
        NODES.into_iter().find(is_there).context("the master is a stranger")
    }

    pub fn signal(&self, node: usize, signal: Signal) -> Result<()> {
        let process =
            Pid::from_raw(self.nodes.process_id(node)?.try_into()?).context("no process")?;
        Ok(kill_process(process, signal)?)
    }
}
