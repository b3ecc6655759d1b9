//! Masters that the controller chooses.

use anyhow::Result;
use kerolox_harness::{Process, assert_mentions, eventually};

use crate::rig::{Cluster, Contents, KEROLOX, TOPIC, send};

const ALL: [usize; 3] = [0, 1, 2];

#[test]
fn changing_role_leaks_no_descriptors() -> Result<()> {
    let mut cluster = Cluster::with_failover(&[])?;
    ALL.into_iter().try_for_each(|node| cluster.start(node, &["cores=2"]))?;
    cluster.wait_until_all_are_in_sync()?;
    // Each has opened its store at least twice by now, and has three logs.
    for node in &cluster.nodes {
        let descriptors = format!("/proc/{}/fd", node.process_id()?);
        eventually("only one tenure's files and rings are open", || {
            let targets = std::fs::read_dir(&descriptors)?
                .flatten()
                .flat_map(|entry| entry.path().read_link());
            let targets: Vec<_> = targets.map(|target| target.display().to_string()).collect();
            let count = |part| targets.iter().filter(|target| target.contains(part)).count();
            // An executor has three rings, and the name server has one executor.
            Ok(count("/watermark") == 3 && count("io_uring") <= 9)
        })?;
    }
    Ok(())
}

#[test]
fn two_replicas_and_a_third_vote_keep_reads_going_and_writes_only_if_told_to() -> Result<()> {
    for least in ["minInSyncReplicas=2", "minInSyncReplicas=1"] {
        let (mut cluster, mut sent) = (Cluster::with_failover(&[least])?, Contents::new());
        let serve = cluster.nodes[2].command();
        let settings = serve.get_args().skip_while(|&argument| argument != "serve").skip(1);
        let voter =
            Process::spawn(std::process::Command::new(KEROLOX).arg("namesrv").args(settings))?;
        (0..2).try_for_each(|node| cluster.start(node, &[]))?;
        let master = cluster.wait_for_master(&[0, 1])?;
        eventually("both are in sync", || Ok(cluster.nodes[master].log().contains("replicas=2")))?;
        send(&mut cluster.connect(master)?, TOPIC, (100, 256), &mut sent)?;

        cluster.nodes[master].kill();
        let (other, address) = (1 - master, cluster.address(1 - master));
        eventually("the other is elected", || {
            Ok(cluster
                .route(2, TOPIC)
                .is_ok_and(|route| route.master_address("orders") == Some(&address)))
        })?;
        cluster.wait_for_contents(other, TOPIC, &sent)?;
        if least.ends_with('2') {
            let refusal =
                send(&mut cluster.connect(other)?, TOPIC, (1, 16), &mut sent).unwrap_err();
            assert_mentions(&refusal.to_string(), &["too few replicas"]);
            cluster.start(master, &[])?;
        }
        send(&mut cluster.connect(cluster.wait_for_master(&[other])?)?, TOPIC, (1, 16), &mut sent)?;
        drop(voter);
    }
    Ok(())
}
