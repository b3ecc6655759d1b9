//! Two reminders are set for later, and one is recalled. Apache's broker needs `recallMessageEnable=true`.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use kerolox_client::{Client, Filter, Message};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::from_env();
    let topic = format!("delay-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());

    let (producer, started) = (client.producer().build(), Instant::now());
    let paid = producer
        .send(Message::new(&topic, "order 1 is unpaid").delay(Duration::from_secs(3)))
        .await?;
    producer.send(Message::new(&topic, "order 2 is unpaid").delay(Duration::from_secs(5))).await?;
    producer.recall(&paid.recall_handle.context("the broker cannot recall")?).await?;

    let mut reminders = client.consumer("delay").subscribe(&topic, Filter::all()).stream().await?;
    let reminder = tokio::time::timeout(Duration::from_secs(30), reminders.receive()).await??;
    reminders.commit().await?;
    reminders.stop().await?;

    println!("{:?} after {:.1?}", str::from_utf8(reminder.body())?, started.elapsed());
    anyhow::ensure!(reminder.body() == b"order 2 is unpaid", "the recalled reminder came");
    Ok(())
}
