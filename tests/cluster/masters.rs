//! Several masters and name servers.

use anyhow::Result;
use kerolox_harness::eventually;

use crate::rig::{Cluster, Contents, TOPIC, send};

#[test]
fn every_name_server_has_each_masters_queues_for_as_long_as_it_lives() -> Result<()> {
    let mut cluster = Cluster::new(3, &[])?;
    let brokers = |cluster: &Cluster, asked, expected: &[&str]| {
        eventually(&format!("name server {asked} has {expected:?}"), || {
            let queues =
                cluster.route(asked, TOPIC).map(|route| route.queue_datas).unwrap_or_default();
            Ok(queues.iter().map(|queues| &queues.broker_name).eq(expected))
        })
    };
    for (node, name) in ["a", "b", "c"].into_iter().enumerate() {
        cluster.start(node, &[&format!("brokerName={name}")])?;
        cluster.wait_for_master(&[node])?;
    }
    (0..3).try_for_each(|asked| brokers(&cluster, asked, &["a", "b", "c"]))?;

    let mut client = cluster.connect(2)?;
    (0..2).for_each(|node| cluster.nodes[node].kill());
    brokers(&cluster, 2, &["c"])?;
    send(&mut client, TOPIC, (8, 64), &mut Contents::new())?;
    cluster.start(0, &[])?;
    [0, 2].into_iter().try_for_each(|asked| brokers(&cluster, asked, &["a", "c"]))
}
