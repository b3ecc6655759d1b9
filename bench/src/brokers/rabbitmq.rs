//! RabbitMQ as one node on its defaults, with no plug-ins.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kerolox_harness::{Ports, Process, run, scratch, temporary_directory};
use tempfile::TempDir;

use super::Broker;
use crate::toolkit::Toolkit;
use crate::usage;

pub const VERSION: &str = "4.2.5";
pub const ERLANG_VERSION: &str = "27.3.4";
/// Idle schedulers would otherwise spin, which would count as work.
const NO_BUSY_WAITING: &str = "+sbwt none +sbwtdcpu none +sbwtdio none";
/// The epmd that Erlang starts is a daemon, which would outlive us.
const CONTAINED: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";
const READY_WITHIN: Duration = Duration::from_secs(120);

/// Returns the directory of its programs.
pub fn install() -> Result<PathBuf> {
    let prefix = scratch()?.join(format!("rabbitmq-{VERSION}-erlang-{ERLANG_VERSION}"));
    let finished = prefix.join("installed");
    if !finished.exists() {
        run(Command::new("micromamba").arg("--version"))
            .context("micromamba must be on the PATH, to install RabbitMQ from conda-forge")?;
        if prefix.exists() {
            std::fs::remove_dir_all(&prefix)?;
        }
        run(Command::new("micromamba")
            .args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"])
            .arg(&prefix)
            .args([format!("rabbitmq-server=={VERSION}"), format!("erlang=={ERLANG_VERSION}")]))?;
        File::create(finished)?;
    }
    Ok(prefix.join("bin"))
}

pub struct RabbitMq {
    // First, so that the processes are gone before their files and ports are released.
    server: Process,
    epmd: Process,
    ports: Ports,
    home: TempDir,
    start_up_time: Duration,
}

impl RabbitMq {
    pub fn start(toolkit: &Toolkit, pinned: &[String]) -> Result<Self> {
        let (ports, home) = (Ports::reserve()?, temporary_directory()?);
        let (epmd_port, peers_port) =
            (ports.name_server.to_string(), ports.controller().to_string());
        let file = |name| home.path().join(name);
        let settings = format!(
            "listeners.tcp.1 = {}\ndistribution.listener.interface = 127.0.0.1\n",
            ports.amqp_address()
        );
        std::fs::write(file("rabbitmq.conf"), settings)?;
        std::fs::write(file("plugins"), "[].")?;
        let path = format!("{}:{}", toolkit.rabbitmq.display(), std::env::var("PATH")?);
        let command = |program| {
            let mut command = Command::new(&pinned[0]);
            command.args(&pinned[1..]).arg(toolkit.rabbitmq.join(program));
            command.env_clear().env("PATH", &path).env("HOME", home.path()).env("LANG", "C.UTF-8");
            command.env("ERL_EPMD_ADDRESS", "127.0.0.1").env("ERL_EPMD_PORT", &epmd_port);
            command
        };
        let started = Instant::now();
        let epmd = Process::spawn(&mut command("epmd"))?;
        let server = Process::spawn(
            command("rabbitmq-server")
                // Makes the script become the server, rather than its parent.
                .env("RUNNING_UNDER_SYSTEMD", "true")
                .env("RABBITMQ_NODENAME", "bench@localhost")
                .env("RABBITMQ_DIST_PORT", peers_port)
                .env("RABBITMQ_CONFIG_FILE", file("rabbitmq.conf"))
                .env("RABBITMQ_ENABLED_PLUGINS_FILE", file("plugins"))
                .env("RABBITMQ_MNESIA_BASE", file("store"))
                .env("RABBITMQ_LOG_BASE", home.path())
                .env("RABBITMQ_LOGS", file("log"))
                .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", [NO_BUSY_WAITING, CONTAINED].join(" ")),
        )?;
        server.wait_for_line("completed with", READY_WITHIN).with_context(|| {
            let log = std::fs::read_to_string(file("log")).unwrap_or_default();
            format!("RabbitMQ did not start\n{log}")
        })?;
        Ok(Self { server, epmd, ports, home, start_up_time: started.elapsed() })
    }
}

impl Broker for RabbitMq {
    fn address(&self) -> String {
        self.ports.amqp_address()
    }

    fn name_server_address(&self) -> String {
        self.address()
    }

    fn amqp_address(&self) -> Result<String> {
        Ok(self.address())
    }

    fn process_id(&self) -> u32 {
        self.server.id()
    }

    fn cpu_seconds(&self) -> Result<f64> {
        usage::family_cpu_seconds(&[self.server.id(), self.epmd.id()])
    }

    fn store(&self) -> PathBuf {
        self.home.path().join("store")
    }

    fn start_up_time(&self) -> Duration {
        self.start_up_time
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.home.path().join("log")).unwrap_or_default()
    }
}
