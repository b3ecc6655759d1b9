//! The brokers under test.

mod apache;
mod guard;
mod kafka;
mod kerolox;
pub mod rabbitmq;
mod trio;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use kerolox_harness::{SmallDisk, Trio};

use crate::machine::Cpus;
use crate::toolkit::Toolkit;
use crate::trial::Effort;
use crate::usage;
use guard::Guard;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Product {
    Kerolox,
    Apache,
    #[value(name = "rabbitmq")]
    RabbitMQ,
}

impl Product {
    /// A JVM is slow until it has compiled its hot paths, so it gets long warm-ups and one process
    /// serves many scenarios. So does Erlang's machine. Kerolox gets a new process and an empty store for each.
    pub fn runs_on_vm(self) -> bool {
        self != Self::Kerolox
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    Async,
    Sync,
}

impl Flush {
    fn setting(self) -> &'static str {
        match self {
            Self::Async => "flushDiskType=ASYNC_FLUSH",
            Self::Sync => "flushDiskType=SYNC_FLUSH",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub product: Product,
    pub cpus: usize,
    pub flush: Flush,
    pub shape: Shape,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Alone,
    /// A synchronous one, on the load's CPU.
    WithSlave,
    /// The same, with the slave's store in memory, to stand for another machine's disk.
    WithRemoteSlave,
    Trio,
    WithAcl,
    WithTls,
    /// Apache has its gRPC proxy in its broker's process.
    WithProxy,
    /// Apache is Kafka.
    ForKafka,
    ForAmqp,
}

impl Shape {
    pub fn is_measured_in_pairs(self) -> bool {
        matches!(self, Self::WithProxy | Self::ForKafka | Self::ForAmqp)
    }

    /// Replicas would take each other for dead if they were paused.
    pub fn can_pause(self) -> bool {
        !self.has_slave() && self != Self::Trio
    }

    fn has_slave(self) -> bool {
        matches!(self, Self::WithSlave | Self::WithRemoteSlave)
    }

    fn slave_disk(self) -> Result<Option<SmallDisk>> {
        (self == Self::WithRemoteSlave).then(remote_disk).transpose()
    }
}

/// Memory, which stands for the disk of another machine.
pub fn remote_disk() -> Result<SmallDisk> {
    SmallDisk::new(16 << 30)
}

impl Setup {
    pub fn start(self, toolkit: &Toolkit, cpus: &Cpus, effort: &Effort) -> Result<Box<dyn Broker>> {
        let pinned = cpus.broker_prefix(self.cpus);
        Ok(match self.product {
            _ if self.shape == Shape::Trio => {
                Box::new(trio::start(self.product, toolkit, &cpus.broker_prefix(usize::MAX))?)
            }
            Product::Kerolox => {
                Box::new(kerolox::Kerolox::start(self, toolkit, &pinned, effort.kerolox_settings)?)
            }
            Product::Apache if self.shape == Shape::ForKafka => {
                Box::new(kafka::Kafka::start(toolkit, &pinned)?)
            }
            Product::Apache => Box::new(apache::Apache::start(self, toolkit, &pinned)?),
            Product::RabbitMQ => Box::new(rabbitmq::RabbitMq::start(toolkit, &pinned)?),
        })
    }
}

/// A running broker. Dropping it kills it and deletes its store.
pub trait Broker {
    fn address(&self) -> String;
    fn name_server_address(&self) -> String;
    fn process_id(&self) -> u32;
    fn cpu_seconds(&self) -> Result<f64> {
        usage::cpu_seconds(self.process_id())
    }
    fn store(&self) -> PathBuf;
    /// From the start of the process to its saying that it is ready.
    fn start_up_time(&self) -> Duration;
    /// Returns how long it took to be ready again after `kill -9`.
    fn kill_and_restart(&self) -> Result<Duration> {
        self.restart_after(&|| Ok(()))
    }
    /// Like [`Broker::kill_and_restart`], with something to do while the broker is down.
    fn restart_after(&self, _meanwhile: &dyn Fn() -> Result<()>) -> Result<Duration> {
        bail!("the benchmark cannot restart this broker")
    }
    /// Keeps it off the CPUs during the other's turn. A broker that is quiet when idle need not.
    fn set_paused(&self, _is_paused: bool) -> Result<()> {
        Ok(())
    }
    fn guard(&self) -> &Guard {
        &Guard::None
    }
    fn http_address(&self) -> Result<String> {
        bail!("this broker has no console")
    }
    fn grpc_address(&self) -> Result<String> {
        bail!("this broker has no gRPC port")
    }
    fn kafka_address(&self) -> Result<String> {
        bail!("this broker has no port for Kafka's clients")
    }
    fn amqp_address(&self) -> Result<String> {
        bail!("this broker has no AMQP port")
    }
    fn trio(&self) -> Result<&Trio> {
        bail!("this broker has no controller")
    }
    /// What it has complained of.
    fn log(&self) -> String;
}
