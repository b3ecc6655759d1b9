//! Apache RocketMQ. Its name server is a second JVM, which stays on the load's CPU and counts in
//! none of the figures.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_harness::{
    ApacheHome, Ports, Process, RawClient, SmallDisk, eventually, temporary_directory,
};
use tempfile::TempDir;

use super::{Broker, Guard, Setup, Shape};
use crate::toolkit::Toolkit;

const STORE: &str = "store";

/// The serial collector has no threads of its own to compete for a single CPU, and a large young
/// generation makes its pauses rare.
pub const BROKER_JVM: &[&str] = &["java", "-Xms4g", "-Xmx4g", "-Xmn2g", "-XX:+UseSerialGC"];
const NAME_SERVER_JVM: &[&str] = &["java", "-Xmx256m", "-XX:+UseSerialGC"];

/// By default a send is refused once it has waited 200 ms, or the log has been locked for a second.
const QUEUE_RATHER_THAN_SHED: &str =
    "brokerFastFailureEnable=false\nosPageCacheBusyTimeOutMills=30000";

pub struct Apache {
    // First, so that the processes are gone before their files and ports are released.
    broker: Process,
    _slave: Option<(Process, Ports, TempDir)>,
    _slave_disk: Option<SmallDisk>,
    name_server: Process,
    ports: Ports,
    home: TempDir,
    guard: Guard,
    classpath: String,
    start_up_time: Duration,
}

impl Apache {
    pub fn start(setup: Setup, toolkit: &Toolkit, pinned: &[String]) -> Result<Self> {
        let (ports, home) = (Ports::reserve()?, temporary_directory()?);
        let launch = |jvm: &[&str], main_class, port, settings: &str| {
            let settings = format!("bindAddress=127.0.0.1\nlistenPort={port}\n{settings}\n");
            at(&home, &toolkit.apache_classpath).launch(jvm, main_class, &settings)
        };
        let name_server = launch(NAME_SERVER_JVM, ApacheHome::NAME_SERVER, ports.name_server, "")?;

        let guard = Guard::of(setup.shape)?;
        let settings = [
            "brokerName=broker-a",
            "brokerIP1=127.0.0.1",
            "brokerIP2=127.0.0.1",
            &format!("namesrvAddr={}", ports.name_server_address()),
            &format!("storePathRootDir={STORE}"),
            setup.flush.setting(),
            QUEUE_RATHER_THAN_SHED,
            "enablePropertyFilter=true",
            &guard.settings().join("\n"),
            &format!("haListenPort={}", ports.replication()),
            if setup.shape.has_slave() {
                "brokerRole=SYNC_MASTER\ntotalReplicas=2\ninSyncReplicas=2"
            } else {
                ""
            },
        ];
        let properties = Vec::from_iter(guard.properties().iter().map(|it| format!("-D{it}")));
        let jvm = pinned.iter().map(String::as_str).chain(BROKER_JVM.iter().copied());
        let jvm = Vec::from_iter(jvm.chain(properties.iter().map(String::as_str)));
        let started = Instant::now();
        let broker = if setup.shape == Shape::WithProxy {
            at(&home, &toolkit.apache_classpath).launch_with_proxy(
                &jvm,
                &ports,
                &settings.join("\n"),
            )?
        } else {
            launch(&jvm, ApacheHome::BROKER, ports.broker, &settings.join("\n"))?
        };
        let start_up_time = started.elapsed();
        let _slave_disk = setup.shape.slave_disk()?;
        let store = _slave_disk.as_ref().map_or(STORE.into(), |disk| disk.path().join(STORE));
        let slaves = format!("{}\nstorePathRootDir={}", settings.join("\n"), store.display());
        let _slave =
            setup.shape.has_slave().then(|| start_slave(toolkit, &ports, &slaves)).transpose()?;
        let classpath = toolkit.apache_classpath.clone();
        Ok(Self {
            start_up_time,
            broker,
            _slave,
            _slave_disk,
            name_server,
            ports,
            home,
            guard,
            classpath,
        })
    }
}

/// It has the master's settings, but for its role and ports. Returns once the master takes sends.
fn start_slave(
    toolkit: &Toolkit,
    master: &Ports,
    settings: &str,
) -> Result<(Process, Ports, TempDir)> {
    let (ports, home) = (Ports::reserve()?, temporary_directory()?);
    let settings = format!(
        "{settings}\nbindAddress=127.0.0.1\nlistenPort={}\nhaListenPort={}\nbrokerRole=SLAVE\nbrokerId=1\n",
        ports.broker,
        ports.replication()
    );
    let slave =
        at(&home, &toolkit.apache_classpath).launch(BROKER_JVM, ApacheHome::BROKER, &settings)?;
    let mut client = RawClient::connect(&master.broker_address())?;
    eventually("the slave is in sync", || {
        client.send("first", 0, "", b"first");
        Ok(client.reply()?.success().is_ok())
    })?;
    Ok((slave, ports, home))
}

fn at<'a>(directory: &'a TempDir, classpath: &'a str) -> ApacheHome<'a> {
    ApacheHome { classpath, directory: directory.path() }
}

impl Broker for Apache {
    fn address(&self) -> String {
        self.ports.broker_address()
    }

    fn name_server_address(&self) -> String {
        self.ports.name_server_address()
    }

    fn process_id(&self) -> u32 {
        self.broker.id()
    }

    fn store(&self) -> PathBuf {
        self.home.path().join(STORE)
    }

    fn start_up_time(&self) -> Duration {
        self.start_up_time
    }

    fn set_paused(&self, is_paused: bool) -> Result<()> {
        self.broker.set_frozen(is_paused)?;
        self.name_server.set_frozen(is_paused)
    }

    fn guard(&self) -> &Guard {
        &self.guard
    }

    fn grpc_address(&self) -> Result<String> {
        Ok(self.ports.grpc_address())
    }

    fn log(&self) -> String {
        at(&self.home, &self.classpath).log()
    }
}
