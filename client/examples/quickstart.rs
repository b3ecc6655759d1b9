//! Sends to a new topic, consumes it, and checks the result.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use kerolox_client::{Client, Delivery, Filter, Message};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Order {
    number: u32,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::from_env();
    let topic = format!("quickstart-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());

    let producer = client.producer().build();
    let sent = BTreeSet::from_iter((1..=10).map(|number| Order { number }));
    for order in &sent {
        let receipt = producer.send(Message::json(&topic, order)?).await?;
        println!("sent {order:?} to {}", receipt.queue);
    }

    let (results, mut handled) = tokio::sync::mpsc::unbounded_channel();
    let handler = move |delivery: Delivery| {
        let results = results.clone();
        async move { Ok(results.send(delivery.json::<Order>()?)?) }
    };
    let consumer =
        client.consumer("quickstart").subscribe(&topic, Filter::all()).handle(handler).await?;
    let mut received = BTreeSet::new();
    while received.len() < sent.len() {
        received.extend(tokio::time::timeout(Duration::from_secs(30), handled.recv()).await?);
    }
    consumer.stop().await?;

    anyhow::ensure!(received == sent, "received {received:?}");
    println!("received all {}", received.len());
    Ok(())
}
