//! Each order's steps are handled in the order in which they were sent, and different orders side by side.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use kerolox_client::{Client, Delivery, Filter, Message};

const ORDERS: u64 = 5;
const STEPS: [&str; 3] = ["placed", "paid", "shipped"];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::from_env();
    let topic = format!("ordering-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());

    let producer = client.producer().build();
    for step in STEPS {
        for order in 0..ORDERS {
            producer.send(Message::json(&topic, &(order, step))?.ordered_by(order)).await?;
        }
    }

    let (results, mut handled) = tokio::sync::mpsc::unbounded_channel();
    let handler = move |delivery: Delivery| {
        let results = results.clone();
        async move { Ok(results.send(delivery.json::<(u64, String)>()?)?) }
    };
    let consumer = client
        .consumer("ordering")
        .subscribe(&topic, Filter::all())
        .ordered()
        .handle(handler)
        .await?;
    let mut histories = BTreeMap::<_, Vec<_>>::new();
    for _ in 0..ORDERS * STEPS.len() as u64 {
        if let Some((order, step)) =
            tokio::time::timeout(Duration::from_secs(30), handled.recv()).await?
        {
            histories.entry(order).or_default().push(step);
        }
    }
    consumer.stop().await?;

    println!("{histories:?}");
    anyhow::ensure!(
        histories.values().all(|steps| *steps == STEPS),
        "some order's steps were mixed up"
    );
    Ok(())
}
