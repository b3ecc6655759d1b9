//! The real `kerolox serve`, with its own ports and store.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};

use crate::{Host, Ports, Process, temporary_directory};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    // First, so that the process is gone before its store and ports are released.
    process: Option<Process>,
    program: Vec<OsString>,
    /// `key=value` arguments for the next start. A later one overrides an earlier one.
    pub settings: Vec<String>,
    pub ports: Ports,
    store: PathBuf,
    directory: tempfile::TempDir,
}

impl Server {
    /// A server that has not been started. `program` is the binary, after any wrapper such as
    /// `taskset -c 0`.
    pub fn new(program: &[impl Into<OsString> + Clone], settings: &[&str]) -> Result<Self> {
        let directory = temporary_directory()?;
        Ok(Self {
            process: None,
            program: program.iter().cloned().map(Into::into).collect(),
            settings: settings.iter().map(ToString::to_string).collect(),
            ports: Ports::reserve()?,
            store: directory.path().join("store"),
            directory,
        })
    }

    /// Like [`Server::new`], but on `host` and at its address. All such servers share a secret.
    pub fn on(
        host: &Host,
        program: &[impl Into<OsString> + Clone],
        settings: &[&str],
    ) -> Result<Self> {
        let address = format!("brokerIP1={}", host.ip);
        let own = [&address, "allowAnonymous=true", "clusterSecret=known to the whole network"];
        let mut server = Self::new(program, &[&own, settings].concat())?;
        server.program.splice(..0, host.prefix().into_iter().map(Into::into));
        server.ports.ip = host.ip;
        Ok(server)
    }

    /// A server that is ready for clients.
    pub fn started(program: &[impl Into<OsString> + Clone], settings: &[&str]) -> Result<Self> {
        let mut server = Self::new(program, settings)?;
        server.start()?;
        Ok(server)
    }

    /// On loopback. Each has a name server, registers with all of them, and has the settings that `own` gives it.
    pub fn several(
        program: &[&str],
        common: &[&str],
        count: usize,
        own: impl Fn(usize, &[Self]) -> Vec<String>,
    ) -> Result<Vec<Self>> {
        let common = [common, &["clusterSecret=known to all of these nodes"]].concat();
        let mut nodes =
            (0..count).map(|_| Self::new(program, &common)).collect::<Result<Vec<_>>>()?;
        let name_servers =
            Vec::from_iter(nodes.iter().map(|it| it.ports.name_server_address())).join(";");
        for node in 0..count {
            let own = own(node, &nodes);
            nodes[node]
                .settings
                .extend(own.into_iter().chain([format!("namesrvAddr={name_servers}")]));
            nodes[node].start()?;
        }
        Ok(nodes)
    }

    /// Three of one broker, which are in sync. The first is the master.
    pub fn replicas(program: &[&str], common: &[&str]) -> Result<Vec<Self>> {
        let mut nodes = Self::several(program, common, 3, |node, all| {
            let voters =
                Vec::from_iter(all.iter().map(|it| format!("127.0.0.1:{}", it.ports.controller())));
            vec![
                "brokerName=broker-a".to_owned(),
                "enableControllerMode=true".to_owned(),
                format!("controllerAddr={}", voters.join(";")),
                format!("controllerListenPort={}", all[node].ports.controller()),
            ]
        })?;
        let is_master = |node: &Self| node.in_sync_replicas() == Some(3);
        crate::eventually("all are in sync", || Ok(nodes.iter().any(is_master)))?;
        let master = nodes.iter().position(is_master).context("no master")?;
        nodes.swap(0, master);
        Ok(nodes)
    }

    /// The command that [`Server::start`] runs.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .arg("serve")
            .arg(format!("namesrvListenPort={}", self.ports.name_server))
            .arg(format!("listenPort={}", self.ports.broker))
            .arg(format!("storePathRootDir={}", self.store().display()))
            .args(&self.settings)
            .env_remove("NAMESRV_ADDR");
        command
    }

    /// Starts the broker on the same store and ports as before, and waits until it is ready.
    pub fn start(&mut self) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let process = Process::spawn(self.command().stderr(log))?;
        process.wait_for_line("Kerolox is ready", PATIENCE).with_context(|| self.log())?;
        self.process = Some(process);
        Ok(())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// SIGTERM.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.process.take().context("not running")?.terminate(PATIENCE)
    }

    /// SIGSTOP, or SIGCONT.
    pub fn set_frozen(&self, is_frozen: bool) -> Result<()> {
        self.process.as_ref().context("not running")?.set_frozen(is_frozen)
    }

    /// SIGUSR1.
    pub fn hand_over(&self) -> Result<()> {
        let process = Pid::from_raw(self.process_id()?.try_into()?).context("no process")?;
        Ok(kill_process(process, Signal::USR1)?)
    }

    /// For a broker that is to stop by itself.
    pub fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        self.process.take().context("not running")?.wait(PATIENCE)
    }

    pub fn process_id(&self) -> Result<u32> {
        Ok(self.process.as_ref().context("not running")?.id())
    }

    pub fn store(&self) -> PathBuf {
        self.store.clone()
    }

    /// From the next start on, the store is in `directory`, which the caller deletes.
    pub fn keep_store_in(&mut self, directory: &Path) {
        self.store = directory.join("store");
    }

    /// Sets the running broker's soft limit on open files, and returns what it was.
    pub fn limit_descriptors(&self, limit: Option<u64>) -> Result<Option<u64>> {
        let process = Pid::from_raw(self.process_id()?.try_into()?);
        // The broker has inherited our hard limit.
        let limits = Rlimit { current: limit, ..getrlimit(Resource::Nofile) };
        Ok(prlimit(process, Resource::Nofile, limits)?.current)
    }

    /// What every run so far wrote to standard error.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    /// By what it has last logged, since only a master knows.
    pub fn in_sync_replicas(&self) -> Option<usize> {
        let log = self.log();
        let last = log
            .lines()
            .rfind(|line| line.contains("in-sync set") || line.contains("serving as"))?;
        last.split_once("replicas=")?.1.parse().ok()
    }

    fn log_path(&self) -> PathBuf {
        self.directory.path().join("kerolox.log")
    }
}

/// The server's own binary, as the command line that works on it. The arguments are split at spaces.
pub fn kerolox(server: &Server, arguments: &str) -> Command {
    let mut command = Command::new(server.program.last().expect("a server has a program"));
    command.args(arguments.split(' ')).env("NAMESRV_ADDR", server.ports.name_server_address());
    command
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- broker log ---\n{}", self.log());
        }
    }
}
