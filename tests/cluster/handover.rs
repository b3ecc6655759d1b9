//! A master that makes way when it is told to, and clients that have not heard of it yet.

use anyhow::Result;
use kerolox_harness::eventually;
use kerolox_wire::code::request;

use crate::rig::{Cluster, Contents, TOPIC, group_offset, send};

const HEARTBEAT: &[u8] =
    br#"{"clientID":"stale","consumerDataSet":[{"groupName":"raw","consumeType":
    "CONSUME_PASSIVELY","messageModel":"CLUSTERING","subscriptionDataSet":[]}]}"#;

#[test]
fn the_old_master_relays_to_the_one_that_it_has_handed_over_to() -> Result<()> {
    let (mut cluster, mut sent) = (Cluster::with_failover(&[])?, Contents::new());
    (0..3).try_for_each(|node| cluster.start(node, &[]))?;
    for _ in 0..3 {
        let old = cluster.wait_until_all_are_in_sync()?;
        let mut client = cluster.connect(old)?;
        send(&mut client, TOPIC, (100, 256), &mut sent)?;
        cluster.nodes[old].hand_over()?;
        assert!(client.reply().is_err());

        let mut stale = cluster.connect(old)?;
        stale.call(request::HEART_BEAT, &[], HEARTBEAT)?.success()?;
        let new = cluster.wait_for_master(&Vec::from_iter((0..3).filter(|&node| node != old)))?;
        assert_eq!(cluster.wait_until_all_are_in_sync()?, new);
        for shape in [(1, 16), (2_000, 1_024), (3, 2 << 20)] {
            send(&mut stale, TOPIC, shape, &mut sent)?;
        }
        let offset = sent.len().to_string();
        assert_eq!(group_offset(&mut stale, Some(&offset))?, sent.len() as u64);
        eventually("the new master has the stale client in its group", || {
            let group = [("consumerGroup", "raw")];
            let list =
                cluster.connect(new)?.call(request::GET_CONSUMER_LIST_BY_GROUP, &group, b"")?;
            Ok(String::from_utf8_lossy(&list.body).contains("stale"))
        })?;
        let (mut seen, mut offset) = (Contents::new(), 0);
        while crate::rig::pull(&mut stale, (TOPIC, 0), &mut offset, &mut seen)? {}
        assert!(seen.iter().eq(sent.range(..(1, 0))));
    }
    (0..3).try_for_each(|node| cluster.wait_for_contents(node, TOPIC, &sent))
}

#[test]
fn a_relayed_client_is_cut_off_with_its_master_and_a_master_with_no_successor_stays() -> Result<()>
{
    let mut cluster = Cluster::with_failover(&["minInSyncReplicas=1"])?;
    (0..3).try_for_each(|node| cluster.start(node, &[]))?;
    let (master, mut sent) = (cluster.wait_until_all_are_in_sync()?, Contents::new());
    let others = [(master + 1) % 3, (master + 2) % 3];
    let mut relayed = cluster.connect(others[0])?;
    send(&mut relayed, TOPIC, (8, 16), &mut sent)?;
    cluster.nodes[master].set_frozen(true)?;
    let error = send(&mut relayed, TOPIC, (1, 16), &mut sent).unwrap_err();
    assert!(error.to_string().contains("closed"), "{error:#}");

    let elected = cluster.wait_for_master(&others)?;
    cluster.nodes[others[0] + others[1] - elected].kill();
    eventually("it refuses", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        cluster.nodes[elected].hand_over()?;
        Ok(cluster.nodes[elected].log().contains("no other replica is in sync"))
    })?;
    assert!(cluster.read(elected, TOPIC)? == sent);
    Ok(())
}
