//! Three nodes on a private network, whose master fails in every way while clients keep a record.
//!
//! The Java application uses the cluster as users do. The raw clients of a [`History`] add pipelined
//! sends, and pulls from every node, whether it is the master, a slave or a master that was replaced.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kerolox_harness::{Cut, Network, eventually};
use kerolox_wire::code::request;

use crate::application::{APPLICATION_TOPIC, Application};
use crate::history::History;
use crate::journal::Journal;
use crate::rig::{BROKER, Cluster, group_offset, put_topic};

const ALL: [usize; 3] = [0, 1, 2];
const SETTINGS: [&str; 3] =
    ["mappedFileSizeCommitLog=4194304", "transactionTimeOut=2000", "transactionCheckInterval=1000"];
const WORK: [&str; 4] = ["plain", "delayed", "transactional", "topics"];
const WRITES: [&str; 4] = ["stored", "delayed", "committed", "created"];
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Stop,
    Wipe,
    Partition(Cut),
    KillAll,
}

const FAULTS: [Fault; 7] = [
    Fault::Kill,
    Fault::Freeze,
    Fault::Stop,
    Fault::Partition(Cut::Everybody),
    Fault::Wipe,
    Fault::Partition(Cut::Peers),
    Fault::KillAll,
];

/// Each kind of fault once, or as many as `KEROLOX_FAILOVERS` says.
#[test]
fn nothing_acknowledged_or_seen_is_lost_whatever_becomes_of_the_master() -> Result<()> {
    let rounds =
        std::env::var("KEROLOX_FAILOVERS").map_or(Ok(FAULTS.len()), |rounds| rounds.parse())?;
    let network = Network::new(3)?;
    let mut cluster = Cluster::with_failover_in(&network, &SETTINGS)?;
    ALL.into_iter().try_for_each(|node| cluster.start(node, &[]))?;
    put_topic(&mut cluster.connect(cluster.wait_until_all_are_in_sync()?)?, APPLICATION_TOPIC, "")?;
    let name_servers = ALL.map(|node| cluster.nodes[node].ports.name_server_address()).join(";");
    let mut application =
        Application::start(network.clients(), &name_servers, REQUEST_TIMEOUT, &WORK)?;
    let history = History::record(&cluster);

    for (round, fault) in (0..).zip(FAULTS.into_iter().cycle().take(rounds)) {
        let mut fail_over = || {
            application.wait_for_more(&["consumed"])?;
            application.wait_for_more(&WRITES)?;
            history.wait_for_sends()?;
            let master = cluster.wait_until_all_are_in_sync()?;
            group_offset(&mut cluster.connect(master)?, Some(&round.to_string()))?;

            let started = Instant::now();
            fault.strike(&mut cluster, &network, master)?;
            let elected = cluster.wait_for_master(&others(master))?;
            eprintln!("round {round}, {fault:?}: a new master after {:.2?}", started.elapsed());
            assert_eq!(group_offset(&mut cluster.connect(elected)?, None)?, round);
            history.wait_for_sends()?;
            application.wait_for_more(&WRITES)?;
            fault.mend(&mut cluster, &network, master)
        };
        fail_over().with_context(|| format!("round {round}, {fault:?}"))?;
    }

    cluster.wait_until_all_are_in_sync()?;
    history.check(&cluster, &ALL)?;
    let journal = application.finish()?;
    journal.check_timers()?;
    ALL.into_iter().try_for_each(|node| check_node(&cluster, node, &journal))
}

impl Fault {
    fn strike(self, cluster: &mut Cluster, network: &Network, master: usize) -> Result<()> {
        match self {
            Self::Kill | Self::Wipe => cluster.nodes[master].kill(),
            Self::Freeze => cluster.nodes[master].set_frozen(true)?,
            Self::Stop => cluster.assert_stops_with_a_sound_store(master)?,
            Self::Partition(cut) => network.cut(master, cut)?,
            Self::KillAll => {
                cluster.nodes.iter_mut().for_each(|node| node.kill());
                others(master).into_iter().try_for_each(|node| cluster.start(node, &[]))?;
            }
        }
        Ok(())
    }

    fn mend(self, cluster: &mut Cluster, network: &Network, master: usize) -> Result<()> {
        match self {
            Self::Freeze => cluster.nodes[master].set_frozen(false),
            Self::Partition(_) => network.heal(),
            Self::Wipe => {
                std::fs::remove_dir_all(cluster.nodes[master].store())?;
                cluster.start(master, &[])
            }
            Self::Kill | Self::Stop | Self::KillAll => cluster.start(master, &[]),
        }
    }
}

fn others(node: usize) -> Vec<usize> {
    ALL.into_iter().filter(|&other| other != node).collect()
}

fn check_node(cluster: &Cluster, node: usize, journal: &Journal) -> Result<()> {
    let check = || {
        journal.check_replica(BROKER, &cluster.read(node, APPLICATION_TOPIC)?)?;
        let mut client = cluster.connect(node)?;
        journal.topics.iter().try_for_each(|topic| {
            let reply = client.call(request::GET_TOPIC_CONFIG, &[("topic", topic)], b"")?;
            reply.success().map(drop).with_context(|| format!("{topic} has been lost"))
        })
    };
    // A slave shows a message a moment after its master does. The last try gives the reason.
    eventually("it has everything", || Ok(check().is_ok()))
        .or_else(|_| check())
        .with_context(|| format!("node {node}"))
}
