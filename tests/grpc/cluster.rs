//! Several masters, and a failover.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use kerolox_harness::{Server, eventually};
use kerolox_loadgen::grpc::{message, receive_request};
use kerolox_proto::*;
use serde_json::Value;

use crate::agent::{Access, Agent, Client, Draft, LANGUAGES, Language};
use crate::rig::{KEROLOX, Site, side_by_side};

const SETTINGS: [&str; 3] = ["cores=1", "transactionTimeOut=1000", "transactionCheckInterval=1000"];

fn wait_for_ids(consumer: &Client, ids: &BTreeSet<String>) -> Result<()> {
    eventually("every message has been handled", || {
        Ok(ids.is_subset(&consumer.handled()?.into_iter().map(|it| it.id).collect()))
    })
}

/// As the Rust client does when it is asked about one.
#[tokio::main(flavor = "current_thread")]
async fn end_a_transaction_at_the_wrong_broker(wrong: &Site, right: &Site) -> Result<()> {
    ["t", "other"].into_iter().try_for_each(|topic| wrong.create_topic(topic, 1))?;
    let (wrong, right, mut half) =
        (wrong.channel().await?, right.channel().await?, message("t", "half".into()));
    half.system_properties.get_or_insert_default().message_type = message_type::TRANSACTION;
    let SendResultEntry { message_id, transaction_id, .. } =
        right.send(vec![half]).await?.entries.remove(0);
    let mut request = EndTransactionRequest {
        topic: None,
        message_id,
        transaction_id,
        resolution: resolution::COMMIT,
    };
    for (topic, expected) in [("other", code::INVALID_TRANSACTION_ID), ("t", code::OK)] {
        request.topic = Some(Resource::named(topic));
        let status = wrong.call::<StatusResponse>("EndTransaction", &request).await?.status;
        assert_eq!(status.map(|it| it.code), Some(expected));
    }
    let patient = ReceiveMessageRequest {
        long_polling_timeout: Some(Time::from_ms(20_000)),
        ..receive_request("g", "t")
    };
    assert_eq!(right.receive(&patient).await?.len(), 1);
    Ok(())
}

#[test]
fn a_client_that_knows_one_master_uses_both() -> Result<()> {
    let nodes = Server::several(&[KEROLOX], &SETTINGS, 2, |node, _| {
        vec![format!("brokerName=broker-{node}")]
    })?;
    let site = Site::of(&nodes[0]);
    eventually("both have registered", || Ok(site.run("cluster status")?.contains("broker-1")))?;
    end_a_transaction_at_the_wrong_broker(&site, &Site::of(&nodes[1]))?;
    side_by_side(LANGUAGES, |language| {
        let (agent, name) = (Agent::start(language)?, format!("{language:?}"));
        site.create_topic(&name, 1)?;
        let producer = agent.producer(&site.access, &name)?;
        let (consumer, mut ids) =
            (agent.consumer("push", &site.access, [&name, &name, "*"])?, BTreeSet::new());
        let due_seconds = Some(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 3_600);
        // Each pair goes to the two brokers in turn.
        for _ in 0..2 {
            let timed = producer.send(&Draft { due_seconds, ..Draft::of("recalled") })?;
            assert_eq!(producer.recall(&timed)?, timed.id);
        }
        for ending in ["commit", "commit", "none", "none"] {
            ids.insert(producer.transact(&Draft::of("commit"), ending)?.id);
        }
        wait_for_ids(&consumer, &ids)?;
        let shown: Value = serde_json::from_str(&site.run(&format!("topic show {name} --json"))?)?;
        assert_eq!([0, 1].map(|broker| shown[broker]["messages"].as_u64()), [Some(2); 2]);
        Ok(())
    })
}

/// Each is given only the master, but for Python, which has its own way with a list.
#[test]
fn clients_go_on_when_the_master_is_killed() -> Result<()> {
    let mut nodes = Server::replicas(&[KEROLOX], &SETTINGS)?;
    let site = Site::of(&nodes[0]);
    let everywhere = Vec::from_iter(nodes.iter().map(|it| it.ports.grpc_address())).join(";");
    let (agents, mut running) = (LANGUAGES.map(Agent::start), Vec::new());
    for agent in &agents {
        let agent = agent.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
        let (name, mut access) = (format!("{:?}", agent.language), site.access.clone());
        if agent.language == Language::Python {
            access = Access { endpoints: everywhere.clone(), ..access };
        }
        site.create_topic(&name, 2)?;
        let (producer, consumer) = (
            agent.producer(&access, &name)?,
            agent.consumer("push", &access, [&name, &name, "*"])?,
        );
        let ids = (0..10).map(|number| Ok(producer.send(&Draft::of(number))?.id));
        let ids = ids.collect::<Result<BTreeSet<_>>>()?;
        let simple = agent.consumer("simple", &access, [&format!("simple{name}"), &name, "*"])?;
        running.push((
            agent.language,
            ids,
            producer,
            consumer,
            simple.receive_at_least(10)?,
            simple,
        ));
    }
    // Python opens its stream for checks again only after five minutes.
    for (_, ids, producer, ..) in running.iter_mut().filter(|it| it.0 != Language::Python) {
        ids.insert(producer.transact(&Draft::of("commit when the next master asks"), "none")?.id);
    }
    nodes[0].kill();
    side_by_side(running, |(_, mut ids, producer, consumer, received, simple)| {
        let wanted = ids.len() + 10;
        eventually("ten more are stored", || {
            ids.extend(producer.send(&Draft::of("after")).ok().map(|it| it.id));
            Ok(ids.len() == wanted)
        })?;
        for message in &received {
            eventually("the old master's receipt is taken", || {
                Ok(simple.acknowledge(message).is_ok())
            })?;
        }
        wait_for_ids(&consumer, &ids)
    })
}
