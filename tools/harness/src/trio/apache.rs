//! Three brokers in controller mode. One name server, with the only voter in it, is on the clients' host,
//! where no fault reaches it.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{BROKER_NAME, NODES};
use crate::{ApacheHome, Host, Network, Ports, Process, RawClient, temporary_directory};

const GET_SYNC_STATE_DATA: i32 = 1006;
const STOPPING_PATIENCE: Duration = Duration::from_secs(120);

struct Program {
    process: RefCell<Option<Process>>,
    ports: Ports,
    home: TempDir,
    jvm: Vec<String>,
    main_class: &'static str,
    settings: String,
}

pub struct Nodes {
    brokers: Vec<Program>,
    name_server: Program,
    classpath: String,
}

impl Program {
    fn new(
        host: &Host,
        jvm: &[String],
        main_class: &'static str,
        settings: impl FnOnce(&Ports) -> String,
    ) -> Result<Self> {
        let mut ports = Ports::reserve()?;
        ports.ip = host.ip;
        let jvm = [&host.prefix(), jvm].concat();
        let (process, home) = (RefCell::default(), temporary_directory()?);
        Ok(Self { process, settings: settings(&ports), ports, home, jvm, main_class })
    }

    fn home<'a>(&'a self, classpath: &'a str) -> ApacheHome<'a> {
        ApacheHome { classpath, directory: self.home.path() }
    }

    fn launch(&self, classpath: &str) -> Result<()> {
        let process = self.home(classpath).launch(&self.jvm, self.main_class, &self.settings)?;
        self.process.replace(Some(process));
        Ok(())
    }
}

fn controller_address(name_server: &Ports) -> String {
    format!("{}:{}", name_server.ip, name_server.controller())
}

impl Nodes {
    pub fn start(
        classpath: &str,
        network: &Network,
        jvm: &[String],
        settings: &str,
    ) -> Result<Self> {
        let name_server = Program::new(network.clients(), jvm, ApacheHome::NAME_SERVER, |ports| {
            format!(
                "listenPort={}\nenableControllerInNamesrv=true\ncontrollerStorePath=controller\n\
                 controllerDLegerGroup=voters\ncontrollerDLegerSelfId=n0\ncontrollerDLegerPeers=n0-{}\n",
                ports.name_server,
                controller_address(ports)
            )
        })?;
        let broker = |node| {
            Program::new(
                network.node(node),
                jvm,
                ApacheHome::BROKER,
                |ports @ Ports { ip, .. }| {
                    format!(
                        "brokerName={BROKER_NAME}\nbrokerIP1={ip}\nbrokerIP2={ip}\nlistenPort={}\nhaListenPort={}\n\
                     namesrvAddr={}\ncontrollerAddr={}\nstorePathRootDir=store\nenableControllerMode=true\n\
                     allAckInSyncStateSet=true\nbrokerFastFailureEnable=false\n{settings}\n",
                        ports.broker,
                        ports.replication(),
                        name_server.ports.name_server_address(),
                        controller_address(&name_server.ports),
                    )
                },
            )
        };
        let brokers = NODES.map(broker).into_iter().collect::<Result<Vec<_>>>()?;
        let classpath = classpath.to_owned();
        [&name_server].into_iter().chain(&brokers).try_for_each(|it| it.launch(&classpath))?;
        Ok(Self { brokers, name_server, classpath })
    }
}

impl super::Nodes for Nodes {
    fn address(&self, node: usize) -> String {
        self.brokers[node].ports.broker_address()
    }

    fn name_server_addresses(&self) -> Vec<String> {
        vec![self.name_server.ports.name_server_address()]
    }

    fn process_id(&self, node: usize) -> Result<u32> {
        let process = self.brokers[node].process.borrow();
        process.as_ref().map(Process::id).context("not running")
    }

    fn restart(&self, node: usize) -> Result<()> {
        let broker = &self.brokers[node];
        broker.process.take().map(|mut process| process.wait(STOPPING_PATIENCE)).transpose()?;
        broker.launch(&self.classpath)
    }

    fn are_all_in_sync(&self, master: usize) -> Result<bool> {
        let mut client = RawClient::connect(&controller_address(&self.name_server.ports))?;
        let reply = client.call(GET_SYNC_STATE_DATA, &[], &serde_json::to_vec(&[BROKER_NAME])?)?;
        let state: serde_json::Value = serde_json::from_slice(&reply.success()?.body)?;
        let state = &state["replicasInfoTable"][BROKER_NAME];
        let in_sync = state["inSyncReplicas"].as_array().into_iter().flatten();
        Ok(state["masterAddress"] == self.address(master)
            && in_sync.filter(|replica| replica["alive"] == true).count() == NODES.len())
    }

    fn vote_leader(&self) -> Option<usize> {
        None
    }

    fn log(&self) -> String {
        let programs = self.brokers.iter().chain([&self.name_server]);
        programs.map(|program| program.home(&self.classpath).log()).collect()
    }
}
