//! Network namespaces that cannot outlive their owner, and partitions between them.
//!
//! Each is kept by a shell that waits for its input to close, which happens however we end. Every
//! host has one link, to a router in a namespace of its own, and nothing leads to the machine's
//! network. A partition is a rule in the router, so neither end is told of it.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::geteuid;

use crate::{Process, RawClient, run};

pub struct Network {
    nodes: Vec<Host>,
    clients: Host,
    router: Host,
    _shells: Vec<Process>,
}

/// A namespace with one address. It is of use for as long as its [`Network`] lives.
#[derive(Clone)]
pub struct Host {
    pub ip: Ipv4Addr,
    shell_id: u32,
}

/// Which of a node's packets are dropped.
#[derive(Debug, Clone, Copy)]
pub enum Cut {
    Everybody,
    /// To and from the other nodes. Clients still reach it.
    Peers,
    /// It hears the other nodes, and they do not hear it.
    ToPeers,
    /// The other nodes hear it, and it does not hear them.
    FromPeers,
}

impl Network {
    pub fn new(node_count: u8) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        if !geteuid().is_root() {
            unshare.args(["--user", "--map-root-user"]);
        }
        let mut shells = vec![keep_namespace(unshare)?];
        let router = Host { ip: Ipv4Addr::LOCALHOST, shell_id: shells[0].id() };
        // A check of the return path would make a one-way cut work both ways.
        router.run(
            "cd /proc/sys/net/ipv4; echo 1 >ip_forward
             echo 0 >conf/all/rp_filter; echo 0 >conf/default/rp_filter",
        )?;
        let mut add_host = |subnet: u8| {
            let shell = keep_namespace(router.command("unshare"))?;
            let host = Host { ip: Ipv4Addr::new(10, 0, subnet, 2), shell_id: shell.id() };
            shells.push(shell);
            let (Host { ip, shell_id }, gateway) = (&host, Ipv4Addr::new(10, 0, subnet, 1));
            router.run(&format!(
                "ip link add name to{subnet} up type veth peer name eth0 netns {shell_id}
                 ip address add {gateway}/24 dev to{subnet}"
            ))?;
            host.run(&format!(
                "ip link set lo up; ip link set eth0 up; ip address add {ip}/24 dev eth0
                 ip route add default via {gateway}"
            ))?;
            Ok(host)
        };
        let clients = add_host(0)?;
        let nodes = (1..=node_count).map(add_host).collect::<Result<_>>()?;
        Ok(Self { nodes, clients, router, _shells: shells })
    }

    pub fn node(&self, node: usize) -> &Host {
        &self.nodes[node]
    }

    pub fn clients(&self) -> &Host {
        &self.clients
    }

    /// Cuts add up, until [`Network::heal`].
    pub fn cut(&self, node: usize, cut: Cut) -> Result<()> {
        let own = self.nodes[node].ip;
        let clients = matches!(cut, Cut::Everybody).then_some(&self.clients);
        let mut rules = Vec::new();
        for other in self.nodes.iter().chain(clients).map(|host| host.ip).filter(|&ip| ip != own) {
            rules.extend((!matches!(cut, Cut::FromPeers)).then_some((own, other)));
            rules.extend((!matches!(cut, Cut::ToPeers)).then_some((other, own)));
        }
        // With no priority given, each rule gets a new one, so a repeated rule is no error.
        let rules =
            rules.iter().map(|(from, to)| format!("rule add from {from} to {to} blackhole"));
        let rules = rules.collect::<Vec<_>>().join("\n");
        self.router.run(&format!("echo '{rules}' | ip -batch -"))
    }

    pub fn heal(&self) -> Result<()> {
        self.router
            .run("while ip rule delete type blackhole; do :; done; ! ip rule | grep blackhole")
    }
}

impl Host {
    /// Goes before a program and its arguments. The program keeps the process id, and is killed
    /// when the thread that started it ends, so that it cannot keep the namespace alive.
    pub fn prefix(&self) -> Vec<String> {
        let target = format!("--target={}", self.shell_id);
        let mut prefix = vec!["nsenter", &target, "--net"];
        if !geteuid().is_root() {
            prefix.extend(["--user", "--preserve-credentials"]);
        }
        prefix.into_iter().chain(["setpriv", "--pdeathsig=KILL"]).map(str::to_owned).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let prefix = self.prefix();
        let mut command = Command::new(&prefix[0]);
        command.args(&prefix[1..]).arg(program);
        command
    }

    /// Moves this thread here, and so those that it starts. It takes root, if only in a user namespace.
    pub fn enter(&self) -> Result<()> {
        let namespace = std::fs::File::open(format!("/proc/{}/ns/net", self.shell_id))?;
        Ok(rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?)
    }

    /// A connection from this host, which takes a few milliseconds to make. `patience` limits
    /// that, and the wait for each reply.
    pub fn connect(&self, address: &str, patience: Duration) -> Result<RawClient> {
        // A process with threads cannot enter a user namespace, but can use a socket made in one.
        let address: SocketAddr = address.parse()?;
        let script = format!("exec 3<>/dev/tcp/{}/{}", address.ip(), address.port());
        let shell = wait_after(&script, self.command("bash").stderr(Stdio::null()), patience)
            .with_context(|| format!("cannot connect to {address}"))?;
        RawClient::over(shell.descriptor(3)?.into(), patience)
    }

    fn run(&self, script: &str) -> Result<()> {
        // An ordinary user's path may lack the directories that have `ip`.
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        run(self.command("sh").args(["-ec", &script])).map(drop)
    }
}

fn keep_namespace(mut unshare: Command) -> Result<Process> {
    // Its input decides how long it lives, and not the thread that starts it.
    unshare.args(["--net", "setpriv", "--pdeathsig=clear", "sh"]);
    wait_after(":", &mut unshare, Duration::from_secs(60))
        .context("cannot make a network namespace, which takes root or user namespaces")
}

/// A shell that has run `script`, and now waits for its input to close.
fn wait_after(script: &str, shell: &mut Command, patience: Duration) -> Result<Process> {
    shell.arg("-ec").arg(format!("{script}; echo ready; read -r _")).stdin(Stdio::piped());
    let shell = Process::spawn(shell)?;
    shell.wait_for_line("ready", patience).map(|_| shell)
}

/// For a test that calls [`Host::enter`]. For an ordinary user, it runs that test again in a user namespace.
pub fn as_root(test: impl FnOnce() -> Result<()>) -> Result<()> {
    if geteuid().is_root() {
        return test();
    }
    let name = std::thread::current().name().context("this is not a test's thread")?.to_owned();
    let mut again = Command::new("unshare");
    again
        .args(["--user", "--map-root-user"])
        .arg(std::env::current_exe()?)
        .args(["--exact", &name]);
    run(&mut again).map(|printed| crate::assert_mentions(&printed, &["1 passed"]))
}
