//! How the broker is doing, and what is wrong with it.

use std::collections::BTreeMap;

use kerolox_broker::{Vitals, WriteError};
use kerolox_runtime::Now;
use kerolox_wire::operation::{
    Core, Disk, LATENCY_BOUNDS_US, Node, Replica, Role, Status, Traffic,
};

use crate::{Failure, Operator};

/// With less of the disk free than this, it is time to say so.
const LOW_DISK_PERCENT: u64 = 10;

impl Operator {
    pub async fn status(&self) -> Result<Status, Failure> {
        let vitals = self.broker.vitals().await?;
        let space = vitals.iter().find_map(|core| core.space);
        let disk = space.map(|it| Disk { total_bytes: it.total_bytes, free_bytes: it.free_bytes });
        let (disk, replicas) = (disk.unwrap_or_default(), self.replicas(&vitals));
        let mut problems =
            Vec::from_iter(self.outage(&vitals).map(|(what, remedy)| format!("{what}. {remedy}")));
        if disk.free_bytes * 100 < disk.total_bytes * LOW_DISK_PERCENT {
            problems.push(format!("under {LOW_DISK_PERCENT}% of the disk is free. Free some, or lower fileReservedTime"));
        }
        let absent = replicas.iter().filter(|replica| !replica.is_connected);
        problems.extend(absent.map(|it| {
            format!("the slave {} is not connected. See that it is running", it.broker_id)
        }));
        let catalog = self.broker.catalog();
        Ok(Status {
            cluster: self.settings.cluster.clone(),
            broker: self.settings.broker_name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            role: match self.broker.role() {
                kerolox_broker::Role::Master => Role::AsyncMaster,
                kerolox_broker::Role::SyncMaster => Role::SyncMaster,
                kerolox_broker::Role::Slave => Role::Slave,
            },
            problems,
            started_ms: self.settings.started_ms,
            now_ms: Now::read().wall_ms,
            topics: catalog.topics().len() as u64,
            groups: catalog.group_count() as u64,
            pending_timers: vitals.iter().map(|core| core.timers).sum(),
            pending_transactions: vitals.iter().map(|core| core.transactions).sum(),
            traffic: traffic(&vitals),
            cores: vitals
                .iter()
                .map(|it| Core { busy_us: it.busy_us, connections: it.connections })
                .collect(),
            disk,
            replicas,
            master: self.surroundings.whereabouts().master().map(|it| it.address.to_string()),
        })
    }

    /// A full disk leaves a broker ready, since its consumers are what will make room.
    pub(crate) async fn check_ready(&self) -> Result<(), Failure> {
        let mut vitals = self.broker.vitals().await?;
        vitals
            .iter_mut()
            .for_each(|core| _ = core.blockage.take_if(|it| matches!(it, WriteError::Full)));
        self.outage(&vitals).map_or(Ok(()), |(what, _)| Err(Failure::Unavailable(what.to_owned())))
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<Node>, Failure> {
        let silent = || Failure::Unavailable("no name server answers. Check namesrvAddr".into());
        let mut nodes = Vec::new();
        for broker in self.surroundings.nodes().await.ok_or_else(silent)? {
            nodes.extend(broker.broker_addrs.into_iter().map(|(broker_id, address)| Node {
                cluster: broker.cluster.clone(),
                broker: broker.broker_name.clone(),
                broker_id,
                address,
            }));
        }
        Ok(nodes)
    }

    /// What keeps it from its job, and what to do.
    fn outage(&self, vitals: &[Vitals]) -> Option<(&'static str, &'static str)> {
        let is_slave = self.broker.role() == kerolox_broker::Role::Slave;
        Some(match vitals.iter().find_map(|core| core.blockage.as_ref()) {
            Some(WriteError::Full) => (
                "the disk is full, so sends are refused",
                "Free some of it, or lower fileReservedTime",
            ),
            Some(_) => (
                "the store cannot be written",
                "The log has the cause. Mend it, and restart the broker",
            ),
            None if is_slave && self.surroundings.whereabouts().master().is_none() => (
                "this slave is not following a master",
                "See that the master and the voters are running",
            ),
            None if !is_slave && !self.broker.is_writable() => {
                ("too few replicas are in sync, so sends are refused", "Start the missing replica")
            }
            None if vitals.iter().any(|core| core.is_catching_up) => {
                ("this replica has yet to catch up", "It serves reads once it has")
            }
            None => return None,
        })
    }

    fn replicas(&self, vitals: &[Vitals]) -> Vec<Replica> {
        let mut behind = BTreeMap::<_, u64>::new();
        for (&slave, bytes) in vitals.iter().flat_map(|core| &core.behind_bytes) {
            *behind.entry(slave).or_default() += bytes;
        }
        let slaves = self.surroundings.slaves(behind.keys().copied().collect());
        let describe = |(slave, broker_id, is_in_sync)| Replica {
            broker_id,
            is_connected: behind.contains_key(&slave),
            is_in_sync,
            behind_bytes: behind.get(&slave).copied().unwrap_or(0),
        };
        slaves.into_iter().map(describe).collect()
    }
}

fn traffic(vitals: &[Vitals]) -> Traffic {
    let mut all =
        Traffic { send_latency: vec![0; LATENCY_BOUNDS_US.len() + 1], ..Traffic::default() };
    for Vitals { received, given, latencies, denials, .. } in vitals {
        all.messages_in += received.messages;
        all.bytes_in += received.bytes;
        all.messages_out += given.messages;
        all.bytes_out += given.bytes;
        all.failed_sends += latencies.failures;
        all.denied_requests += denials;
        all.send_latency_sum_us += latencies.sum_us;
        for step in latencies.histogram_us.iter_recorded() {
            let bucket =
                LATENCY_BOUNDS_US.partition_point(|&bound| bound < step.value_iterated_to());
            all.send_latency[bucket] += step.count_at_value();
        }
    }
    all
}
