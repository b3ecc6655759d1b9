//! Masters that the controller chooses.

use anyhow::Result;
use kerolox_harness::{FaultyDisk, Process, RawClient, assert_mentions, eventually, run};
use kerolox_wire::code::request;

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
            // An executor has three rings and a log one, and the name server has one executor.
            Ok(count("/watermark") == 3 && count("io_uring") <= 12)
        })?;
    }
    Ok(())
}

#[test]
fn two_replicas_and_a_third_vote_keep_reads_going_and_writes_only_if_told_to() -> Result<()> {
    for least in ["minInSyncReplicas=2", "minInSyncReplicas=1"] {
        let (mut cluster, mut sent) = (Cluster::with_failover(&[least])?, Contents::new());
        let voter = start_as_a_voter(&cluster, 2)?;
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

#[test]
fn a_replica_that_is_restored_from_a_copy_is_not_elected_for_what_it_once_had() -> Result<()> {
    let (mut cluster, mut sent) = (Cluster::with_failover(&[])?, Contents::new());
    ALL.into_iter().try_for_each(|node| cluster.start(node, &[]))?;
    let restored = (cluster.wait_until_all_are_in_sync()? + 1) % 3;
    let store = cluster.nodes[restored].store();
    let copy = store.with_extension("copy");
    cluster.nodes[restored].terminate()?;
    run(std::process::Command::new("cp").arg("--archive").args([&store, &copy]))?;
    cluster.start(restored, &[])?;
    let id = || std::fs::read(store.join("node-id"));
    let old_id = id()?;
    assert_eq!(old_id, std::fs::read(copy.join("node-id"))?);
    send(
        &mut cluster.connect(cluster.wait_until_all_are_in_sync()?)?,
        TOPIC,
        (100, 256),
        &mut sent,
    )?;

    cluster.nodes.iter_mut().for_each(|node| node.kill());
    std::fs::remove_dir_all(&store)?;
    std::fs::rename(&copy, &store)?;
    (0..3).try_for_each(|turn| cluster.start((restored + turn) % 3, &[]))?;
    assert_ne!(id()?, old_id);
    assert_ne!(cluster.wait_for_master(&ALL)?, restored);
    ALL.into_iter().try_for_each(|node| cluster.wait_for_contents(node, TOPIC, &sent))
}

#[test]
fn a_master_whose_disk_hangs_is_replaced() -> Result<()> {
    let (disk, mut sent) = (FaultyDisk::new()?, Contents::new());
    let mut cluster = Cluster::with_failover(&["cores=1"])?;
    // Whichever starts with the third vote is the master.
    cluster.nodes[0].keep_store_in(disk.path());
    cluster.start(0, &[])?;
    let voter = start_as_a_voter(&cluster, 1)?;
    eventually("the first is elected", || {
        Ok(cluster.nodes[0].log().contains("serving as the master"))
    })?;
    cluster.start(2, &[])?;
    cluster.wait_for_master(&[0])?;
    drop(voter);
    cluster.start(1, &[])?;
    assert_eq!(cluster.wait_until_all_are_in_sync()?, 0);
    let mut client = cluster.connect(0)?;
    send(&mut client, TOPIC, (8, 64), &mut sent)?;

    let _stall = disk.stall();
    client.send(TOPIC, 0, "", b"never answered");
    client.flush()?;
    let stored = cluster.read(cluster.wait_for_master(&[1, 2])?, TOPIC)?;
    assert!(sent.iter().all(|(place, body)| stored.get(place) == Some(body)));
    Ok(())
}

#[test]
fn a_node_that_is_cut_off_sends_clients_to_their_next_name_server() -> Result<()> {
    let mut cluster = Cluster::with_failover(&[])?;
    ALL.into_iter().try_for_each(|node| cluster.start(node, &[]))?;
    let master = cluster.wait_until_all_are_in_sync()?;
    let mut client = RawClient::connect(&cluster.nodes[master].ports.name_server_address())?;
    let mut ask = || client.call(request::GET_ROUTEINFO_BY_TOPIC, &[("topic", TOPIC)], b"");
    (0..2).try_for_each(|_| ask().map(drop))?;
    (1..3).try_for_each(|turn| cluster.nodes[(master + turn) % 3].set_frozen(true))?;
    eventually("it hangs up", || Ok(ask().is_err()))?;
    cluster.await_route(master, TOPIC).map(drop)
}

/// As `kerolox namesrv`, with that node's settings.
fn start_as_a_voter(cluster: &Cluster, node: usize) -> Result<Process> {
    let serve = cluster.nodes[node].command();
    let settings = serve.get_args().skip_while(|&argument| argument != "serve").skip(1);
    Process::spawn(std::process::Command::new(KEROLOX).arg("namesrv").args(settings))
}
