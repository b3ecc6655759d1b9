//! Apache RocketMQ's own programs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::{Ports, Process};

const PATIENCE: Duration = Duration::from_secs(120);
const OPENED_PACKAGES: [&str; 4] = ["java.lang", "java.nio", "sun.nio.ch", "jdk.internal.ref"];

/// A release of Apache RocketMQ, and a directory for all the files of its programs.
///
/// A broker's replication port listens on every interface whatever its settings say. So either
/// `jvm` starts with a [`Host::prefix`](crate::Host::prefix), or the caller is in a private namespace.
#[derive(Clone, Copy)]
pub struct ApacheHome<'a> {
    /// The [`classpath`](crate::classpath) of `bench/apache`.
    pub classpath: &'a str,
    pub directory: &'a Path,
}

impl ApacheHome<'_> {
    pub const NAME_SERVER: &'static str = "namesrv.NamesrvStartup";
    pub const BROKER: &'static str = "broker.BrokerStartup";
    /// A broker's setting, for tests and not for benchmarks. Each flush goes through the whole timer wheel, and one a
    /// second is most of what an idle broker costs.
    pub const RARE_TIMER_FLUSHES: &'static str = "timerFlushIntervalMs=60000";

    /// Starts a server and waits until it is ready. `settings` is the text of its configuration file.
    pub fn launch(
        self,
        jvm: &[impl AsRef<str>],
        main_class: &str,
        settings: &str,
    ) -> Result<Process> {
        let settings_path = self.directory.join(format!("{main_class}.conf"));
        std::fs::write(&settings_path, settings)?;
        self.start(self.command(jvm, main_class).arg("-c").arg(settings_path), "boot success")
    }

    /// A broker and its gRPC proxy in one process, with the classpath of `bench/proxy`. The proxy listens everywhere.
    pub fn launch_with_proxy(
        self,
        jvm: &[impl AsRef<str>],
        ports: &Ports,
        settings: &str,
    ) -> Result<Process> {
        let [broker, proxy] = ["broker.conf", "proxy.json"].map(|name| self.directory.join(name));
        std::fs::write(
            &broker,
            format!("bindAddress=127.0.0.1\nlistenPort={}\n{settings}\n", ports.broker),
        )?;
        let proxy_settings = serde_json::json!({
            "rocketMQClusterName": "DefaultCluster",
            "namesrvAddr": ports.name_server_address(),
            "grpcServerPort": ports.grpc(),
            "remotingListenPort": ports.grpc() + 1,
            // Otherwise a topic takes only the kind of message that it was made for.
            "enableTopicMessageTypeCheck": false,
        });
        std::fs::write(&proxy, proxy_settings.to_string())?;
        let mut command = self.command(jvm, "proxy.ProxyStartup");
        command.args(["-pm", "local", "-bc"]).arg(broker).arg("-pc").arg(proxy);
        self.start(&mut command, "startup successfully")
    }

    fn start(self, command: &mut Command, ready: &str) -> Result<Process> {
        let log = File::options().create(true).append(true).open(self.log_path())?;
        let process = Process::spawn(command.stderr(log))?;
        process.wait_for_line(ready, PATIENCE).with_context(|| self.log())?;
        Ok(process)
    }

    /// `jvm` is any prefix, then `java` and its options. `main_class` is within `org.apache.rocketmq`.
    pub fn command(self, jvm: &[impl AsRef<str>], main_class: &str) -> Command {
        let mut command = Command::new(jvm[0].as_ref());
        command
            .args(jvm[1..].iter().map(AsRef::as_ref))
            .args(OPENED_PACKAGES.map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")))
            .arg(format!("-Duser.home={}", self.directory.display()))
            .arg(format!("-Djava.io.tmpdir={}", self.directory.display()))
            // Where a program with no name server would look for one is a public host.
            .arg("-Drocketmq.namesrv.domain=127.0.0.1")
            .args(["-cp", self.classpath])
            .arg(format!("org.apache.rocketmq.{main_class}"))
            .current_dir(self.directory)
            .env("ROCKETMQ_HOME", self.directory)
            .env_remove("NAMESRV_ADDR");
        command
    }

    /// What its servers have written to standard error.
    pub fn log(self) -> String {
        std::fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    fn log_path(self) -> PathBuf {
        self.directory.join("stderr.log")
    }
}
