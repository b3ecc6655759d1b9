//! Apache Kafka as one node, which is its own controller. It has the JVM options that RocketMQ is given.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_harness::{Ports, Process, eventually, run, temporary_directory};
use tempfile::TempDir;

use super::Broker;
use super::apache::BROKER_JVM;
use crate::toolkit::Toolkit;

pub struct Kafka {
    // First, so that the process is gone before its files and ports are released.
    process: Process,
    ports: Ports,
    home: TempDir,
    start_up_time: Duration,
}

impl Kafka {
    pub fn start(toolkit: &Toolkit, pinned: &[String]) -> Result<Self> {
        let (ports, home) = (Ports::reserve()?, temporary_directory()?);
        let (clients, controller) =
            (ports.kafka_address(), format!("127.0.0.1:{}", ports.controller()));
        let settings = [
            "process.roles=broker,controller\nnode.id=1\ncontroller.listener.names=CONTROLLER\nlog.dirs=store",
            &format!("listeners=PLAINTEXT://{clients},CONTROLLER://{controller}"),
            &format!("controller.quorum.voters=1@{controller}"),
            // Or deleted topics would fill the disk.
            "log.segment.delete.delay.ms=100",
        ];
        std::fs::write(home.path().join("server.properties"), settings.join("\n"))?;
        let java = |arguments: &str| {
            let mut command = Command::new(&pinned[0]);
            command.args(&pinned[1..]).args(BROKER_JVM).args(["-cp", &toolkit.apache_classpath]);
            command.args(arguments.split(' ')).current_dir(&home);
            command
        };
        run(&mut java(
            "kafka.tools.StorageTool format -t a2Vyb2xveC1iZW5jaG1hcg -c server.properties",
        ))?;
        let (started, log) = (Instant::now(), File::create(home.path().join("log"))?);
        let process = Process::spawn(java("kafka.Kafka server.properties").stderr(log))?;
        eventually("Kafka listens", || Ok(std::net::TcpStream::connect(&clients).is_ok()))?;
        Ok(Self { process, ports, home, start_up_time: started.elapsed() })
    }
}

impl Broker for Kafka {
    fn address(&self) -> String {
        self.ports.kafka_address()
    }

    fn name_server_address(&self) -> String {
        self.address()
    }

    fn kafka_address(&self) -> Result<String> {
        Ok(self.address())
    }

    fn process_id(&self) -> u32 {
        self.process.id()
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
