//! The machine, and who runs where on it.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use kerolox_harness::{run, scratch};
use procfs::{CpuInfo, Current, Meminfo};

use crate::brokers::rabbitmq::{ERLANG_VERSION, VERSION};
use crate::suites::Peer;

/// For the docs.
pub fn describe() -> Result<String> {
    let kernel_setting = |name| std::fs::read_to_string(format!("/proc/sys/{name}"));
    let cpus = CpuInfo::current()?;
    let mounts = run(Command::new("findmnt").args(["-n", "-o", "FSTYPE", "-T"]).arg(scratch()?))?;
    Ok(format!(
        "Measured on {} ({} CPUs, {:.0} GiB), Linux {}, {}, TCP congestion control {}.",
        cpus.model_name(0).unwrap_or(std::env::consts::ARCH),
        cpus.num_cores(),
        Meminfo::current()?.mem_total as f64 / f64::from(1 << 30),
        kernel_setting("kernel/osrelease")?.trim(),
        mounts.lines().last().context("findmnt names no file system")?,
        kernel_setting("net/ipv4/tcp_congestion_control")?.trim(),
    ))
}

pub fn describe_peer(peer: Peer) -> String {
    let Peer::Apache { name, version, .. } = peer else {
        return format!("RabbitMQ {VERSION} on Erlang {ERLANG_VERSION}");
    };
    let java = run(Command::new("java").arg("--version")).unwrap_or_default();
    let java = Vec::from_iter(java.split_whitespace().take(2)).join(" ");
    format!("Apache {name} {version} on {java}")
}

/// Brokers take CPUs from the front of those we may use, and the load takes the last.
pub struct Cpus(Vec<usize>);

impl Cpus {
    /// Pins this thread, and so the threads and processes that it starts, to the load's CPU.
    pub fn pin_load() -> Result<Self> {
        let cpus = core_affinity::get_core_ids().context("cannot list the CPUs")?;
        ensure!(
            cpus.len() >= 2,
            "the benchmark needs two CPUs, one for the broker and one for the load"
        );
        ensure!(
            core_affinity::set_for_current(cpus[cpus.len() - 1]),
            "cannot pin the load to a CPU"
        );
        Ok(Self(cpus.iter().map(|cpu| cpu.id).collect()))
    }

    /// The words to put before a broker's command.
    pub fn broker_prefix(&self, count: usize) -> [String; 3] {
        let list: Vec<_> = self.0.iter().take(count).map(ToString::to_string).collect();
        ["taskset".into(), "--cpu-list".into(), list.join(",")]
    }
}
