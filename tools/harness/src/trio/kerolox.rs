//! Three processes, each a replica, a name server and a voter.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use super::{BROKER_NAME, NODES};
use crate::{Network, Ports, Server};

pub struct Nodes(Vec<RefCell<Server>>);

impl Nodes {
    pub fn start(binary: &Path, network: &Network, prefix: &[String]) -> Result<Self> {
        let mut program = Vec::from_iter(prefix.iter().map(OsString::from));
        program.push(binary.into());
        let new = |node| Server::on(network.node(node), &program, &["enableControllerMode=true"]);
        let mut servers = NODES.map(new).into_iter().collect::<Result<Vec<_>>>()?;
        let all = |address: fn(&Ports) -> String| {
            Vec::from_iter(servers.iter().map(|server| address(&server.ports))).join(";")
        };
        let name_servers = all(Ports::name_server_address);
        let voters = all(|ports| format!("{}:{}", ports.ip, ports.controller()));
        for server in &mut servers {
            server.settings.extend([
                format!("brokerName={BROKER_NAME}"),
                format!("namesrvAddr={name_servers}"),
                format!("controllerAddr={voters}"),
                format!("controllerListenPort={}", server.ports.controller()),
            ]);
            server.start()?;
        }
        Ok(Self(servers.into_iter().map(RefCell::new).collect()))
    }
}

impl super::Nodes for Nodes {
    fn address(&self, node: usize) -> String {
        self.0[node].borrow().ports.broker_address()
    }

    fn name_server_addresses(&self) -> Vec<String> {
        self.0.iter().map(|server| server.borrow().ports.name_server_address()).collect()
    }

    fn process_id(&self, node: usize) -> Result<u32> {
        self.0[node].borrow().process_id()
    }

    fn restart(&self, node: usize) -> Result<()> {
        let mut server = self.0[node].borrow_mut();
        server.wait_for_exit()?;
        server.start()
    }

    fn are_all_in_sync(&self, master: usize) -> Result<bool> {
        Ok(self.0[master].borrow().in_sync_replicas() == Some(NODES.len()))
    }

    fn vote_leader(&self) -> Option<usize> {
        // A line starts with its time.
        NODES.into_iter().max_by_key(|&node| {
            let log = self.0[node].borrow().log();
            log.lines().rfind(|line| line.contains("leads the voters")).map(str::to_owned)
        })
    }

    fn log(&self) -> String {
        self.0.iter().map(|server| server.borrow().log()).collect::<Vec<_>>().join("\n")
    }
}
