//! Masters and slaves whose roles are in their settings.

use anyhow::Result;
use kerolox_harness::{assert_mentions, eventually};
use kerolox_wire::code::{request, response};

use crate::rig::{Cluster, Contents, TOPIC, group_offset, put_topic, send};

const SLAVE: [&str; 2] = ["brokerRole=SLAVE", "brokerId=1"];
const SYNC_MASTER: [&str; 2] = ["brokerRole=SYNC_MASTER", "brokerId=0"];

fn refusal(cluster: &Cluster, node: usize) -> Result<String> {
    let sent = send(&mut cluster.connect(node)?, TOPIC, (1, 16), &mut Contents::new());
    Ok(sent.err().map(|error| error.to_string()).unwrap_or_default())
}

#[test]
fn a_slave_serves_reads_without_its_master_and_can_swap_places_with_it() -> Result<()> {
    let (mut cluster, mut sent) =
        (Cluster::new(2, &["mappedFileSizeCommitLog=1048576"])?, Contents::new());
    cluster.start(0, &SYNC_MASTER)?;
    assert_mentions(&refusal(&cluster, 0)?, &["code 14", "too few replicas"]);
    cluster.start(1, &SLAVE)?;
    let mut client = cluster.connect(cluster.wait_for_master(&[0])?)?;
    for shape in [(1, 16), (2_000, 1_024), (5, 2 << 20), (1, 16)] {
        send(&mut client, TOPIC, shape, &mut sent)?;
    }
    group_offset(&mut client, Some("7"))?;
    put_topic(&mut client, "later", "")?;
    client.send("later", 0, "TIMER_DELAY_SEC\x016", b"timed");
    client.reply()?.success()?;
    send(&mut cluster.connect(1)?, TOPIC, (8, 16), &mut sent)?;
    cluster.wait_for_contents(1, TOPIC, &sent)?;

    eventually("the second name server has the topic", || Ok(cluster.route(1, TOPIC).is_ok()))?;
    cluster.nodes[0].kill();
    let only_the_slave = [(1, cluster.address(1))].into();
    eventually("the master leaves the routes", || {
        Ok(cluster.await_route(1, TOPIC)?.broker_datas[0].broker_addrs == only_the_slave)
    })?;
    assert!(cluster.read(1, TOPIC)? == sent);
    assert_mentions(&refusal(&cluster, 1)?, &["code 14", "slave"]);
    assert_eq!(group_offset(&mut cluster.connect(1)?, None)?, 7);

    cluster.assert_stops_with_a_sound_store(1)?;
    cluster.start(1, &SYNC_MASTER)?;
    cluster.start(0, &SLAVE)?;
    send(&mut cluster.connect(cluster.wait_for_master(&[1])?)?, TOPIC, (100, 1_024), &mut sent)?;
    for node in 0..2 {
        cluster.wait_for_contents(node, TOPIC, &sent)?;
        cluster.wait_for_contents(node, "later", &[((0, 0), b"timed".to_vec())].into())?;
    }
    cluster.assert_stops_with_a_sound_store(0)?;
    eventually("sends are refused", || {
        Ok(refusal(&cluster, 1).is_ok_and(|it| it.contains("too few replicas")))
    })?;
    cluster.assert_stops_with_a_sound_store(1)
}

#[test]
fn a_slave_catches_up_from_empty_from_behind_and_after_retention_has_passed_it() -> Result<()> {
    let settings = ["mappedFileSizeCommitLog=1048576", "flushDiskType=ASYNC_FLUSH"];
    let (mut cluster, mut kept, mut brief) =
        (Cluster::new(2, &settings)?, Contents::new(), Contents::new());
    cluster.start(0, &[])?;
    let mut client = cluster.connect(cluster.wait_for_master(&[0])?)?;
    let copies = |cluster: &Cluster| cluster.nodes[1].log().matches("copying a log").count();
    let has_cleaned = |cluster: &Cluster, node: usize| {
        let files = std::fs::read_dir(cluster.nodes[node].store().join("log-1"))?;
        Ok(files.flatten().any(|file| file.path().extension().is_some_and(|it| it == "cleaned")))
    };
    for _ in 0..2 {
        send(&mut client, TOPIC, (3_000, 1_024), &mut kept)?;
        cluster.start(1, &SLAVE)?;
        cluster.wait_for_contents(1, TOPIC, &kept)?;
        cluster.nodes[1].kill();
        assert_eq!(copies(&cluster), 3);
    }

    put_topic(&mut client, "brief", "+retention.ms=1000")?;
    for _ in 0..20 {
        send(&mut client, "brief", (400, 1_024), &mut brief)?;
        send(&mut client, TOPIC, (4, 1_024), &mut kept)?;
    }
    // It waits minutes for a slave that it has known.
    let mut oldest = || {
        client
            .call(request::GET_MIN_OFFSET, &[("topic", "brief"), ("queueId", "0")], b"")?
            .number("offset")
    };
    eventually("the messages expire", || Ok(oldest()? == 2_000))?;
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(!has_cleaned(&cluster, 0)?);
    cluster.assert_stops_with_a_sound_store(0)?;
    cluster.start(0, &[])?;
    let mut client = cluster.connect(0)?;
    eventually("the master cleans", || has_cleaned(&cluster, 0))?;
    cluster.start(1, &[])?;
    cluster.wait_for_contents(1, TOPIC, &kept)?;
    assert!(copies(&cluster) > 3);

    // It now expires and cleans by itself, and recovers from that.
    let segments = |cluster: &Cluster| {
        let files = std::fs::read_dir(cluster.nodes[1].store().join("log-1"))?;
        anyhow::Ok(
            files
                .flatten()
                .filter(|file| file.path().extension().is_some_and(|it| it == "segment"))
                .count(),
        )
    };
    for _ in 0..40 {
        send(&mut client, "brief", (800, 1_024), &mut brief)?;
        send(&mut client, TOPIC, (4, 1_024), &mut kept)?;
    }
    cluster.wait_for_contents(1, TOPIC, &kept)?;
    eventually("the slave cleans", || Ok(segments(&cluster)? < 8))?;
    cluster.nodes[1].kill();
    std::fs::remove_file(cluster.nodes[1].store().join("log-1/checkpoint"))?;
    cluster.start(1, &[])?;
    cluster.wait_for_contents(1, TOPIC, &kept)?;
    cluster.assert_stops_with_a_sound_store(1)
}

#[test]
fn a_backlog_is_read_from_a_slave_that_keeps_up() -> Result<()> {
    let (mut cluster, mut sent) = (Cluster::new(2, &["slaveReadEnable=true"])?, Contents::new());
    cluster.start(0, &[])?;
    let mut client = cluster.connect(cluster.wait_for_master(&[0])?)?;
    (0..20).try_for_each(|_| send(&mut client, TOPIC, (1_000, 16), &mut sent))?;
    let answer = |cluster: &Cluster, node, offset| {
        let mut client = cluster.connect(node)?;
        client.pull(TOPIC, 0, offset, |_| {});
        let reply = client.reply()?;
        anyhow::Ok((reply.head.code, reply.number("suggestWhichBrokerId")?))
    };
    assert_eq!(answer(&cluster, 0, 0)?, (response::SUCCESS, 0));
    cluster.start(1, &SLAVE)?;
    eventually("the master names the slave", || Ok(answer(&cluster, 0, 0)?.1 == 1))?;
    cluster.wait_for_contents(1, TOPIC, &sent)?;
    assert_eq!(answer(&cluster, 1, 32)?, (response::SUCCESS, 1));
    for node in 0..2 {
        assert_eq!(answer(&cluster, node, 4_000)?, (response::SUCCESS, 0));
    }
    cluster.nodes[1].kill();
    eventually("the master serves it again", || Ok(answer(&cluster, 0, 0)?.1 == 0))
}

#[test]
fn a_stranger_is_refused_with_the_reason_and_keeps_its_store() -> Result<()> {
    let (mut cluster, mut own) = (Cluster::new(2, &[])?, Contents::new());
    cluster.start(1, &[])?;
    send(&mut cluster.connect(cluster.wait_for_master(&[1])?)?, TOPIC, (8, 64), &mut own)?;
    cluster.nodes[1].kill();
    cluster.start(0, &[])?;
    let master = format!("haMasterAddress=127.0.0.1:{}", cluster.nodes[0].ports.replication());
    let settings = cluster.nodes[1].settings.clone();
    for (setting, reason) in [
        ("clusterSecret=some other cluster's", "different values of clusterSecret"),
        ("brokerClusterName=other", "and not of \"other/orders\""),
        ("cores=1", "another broker's"),
    ] {
        cluster.start(1, &[SLAVE[0], SLAVE[1], &master, setting])?;
        eventually(reason, || Ok(cluster.nodes[1].log().contains(reason)))?;
        cluster.nodes[1].kill();
        cluster.nodes[1].settings = settings.clone();
    }
    cluster.start(1, &["brokerName=alone"])?;
    assert!(cluster.read(1, TOPIC)? == own);
    Ok(())
}

#[test]
fn an_old_master_with_messages_that_the_new_one_lacks_is_refused() -> Result<()> {
    let (mut cluster, mut sent) = (Cluster::new(2, &[])?, Contents::new());
    cluster.start(0, &[])?;
    cluster.start(1, &SLAVE)?;
    let mut client = cluster.connect(cluster.wait_for_master(&[0])?)?;
    send(&mut client, TOPIC, (8, 64), &mut sent)?;
    cluster.wait_for_contents(1, TOPIC, &sent)?;
    cluster.assert_stops_with_a_sound_store(1)?;
    let copied = sent.clone();
    send(&mut client, TOPIC, (8, 64), &mut sent)?;
    cluster.assert_stops_with_a_sound_store(0)?;

    // It is killed before it has written a snapshot as a master.
    cluster.start(1, &["brokerRole=ASYNC_MASTER", "brokerId=0"])?;
    cluster.nodes[1].kill();
    cluster.start(1, &[])?;
    assert!(cluster.read(1, TOPIC)? == copied);
    cluster.start(0, &SLAVE)?;
    assert_eq!(cluster.nodes[0].wait_for_exit()?.code(), Some(1));
    assert_mentions(&cluster.nodes[0].log(), &["has diverged at position"]);
    cluster.start(0, &["brokerRole=ASYNC_MASTER", "brokerId=0", "brokerName=alone"])?;
    assert!(cluster.read(0, TOPIC)? == sent);
    Ok(())
}
