//! One topic in three protocols.

use std::time::Duration;

use anyhow::Result;
use kerolox_client::{Client, Filter, Message};
use kerolox_harness::{eventually, run};
use kerolox_loadgen::kafka::Connection;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::rig::{PATIENCE, kerolox, started, step};

#[tokio::test(flavor = "multi_thread")]
async fn each_protocol_reads_what_the_others_wrote() -> Result<()> {
    let server = started(&[])?;
    let kafka = server.ports.kafka_address();
    assert_eq!(Connection::open(&kafka)?.create_topic("Orders", 1, &[])?, 0);
    let client = Client::new(&server.ports.name_server_address());
    let is_routed = async {
        while client.readable_queues("Orders").await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, is_routed).await?;
    let producer = client.producer().build();
    let message = Message::new("Orders", "from rocketmq").tag("created").property("colour", "red");
    producer.send(message).await?;

    run(&mut step(&server, &format!("bridge {kafka}")))?;

    // The broker filters by tag, so this also shows that the routing key was indexed as one.
    let subscription = client.consumer("audit").subscribe("Orders", Filter::tags("shipped"));
    let mut deliveries = subscription.stream().await?;
    let delivery = timeout(PATIENCE, deliveries.receive()).await??;
    assert_eq!(
        (delivery.offset(), delivery.body(), delivery.tag(), delivery.get("colour")),
        (2, &b"from amqp"[..], Some("shipped"), Some("blue"))
    );
    deliveries.stop().await?;

    // One is named after its queue, and the other by `x-group`.
    for group in ["shipping", "billing"] {
        eventually("the group has no lag", || {
            let shown = run(&mut kerolox(&server, &format!("group show {group} --json")))?;
            Ok(serde_json::from_str::<Value>(&shown)?[0]["lag"] == 0)
        })?;
    }
    Ok(())
}
