//! Keeps sends that have failed for good in SQLite, and sends them again later.
//!
//! A send that failed may have been stored all the same. So each message has an id of its own, which it keeps
//! when it is sent again, and by which a consumer can tell a repeat.

use std::time::{Duration, SystemTime};

use kerolox_client::{Client, Filter, Message, Producer};
use rusqlite::Connection;

struct Outbox(Connection);

impl Outbox {
    fn open(path: &std::path::Path) -> rusqlite::Result<Self> {
        let database = Connection::open(path)?;
        database.execute_batch(
            "CREATE TABLE IF NOT EXISTS outbox (id TEXT PRIMARY KEY, topic TEXT, body BLOB)",
        )?;
        Ok(Self(database))
    }

    async fn send(
        &self,
        producer: &Producer,
        (id, topic, body): (&str, &str, &[u8]),
    ) -> rusqlite::Result<()> {
        if let Err(error) = producer.send(Message::new(topic, body.to_vec()).id(id)).await {
            println!("keeping {id}: {error}");
            self.0.execute("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", (id, topic, body))?;
        }
        Ok(())
    }

    /// A service would call this every few seconds. Those that fail again stay.
    async fn resend(&self, producer: &Producer) -> rusqlite::Result<()> {
        let mut oldest =
            self.0.prepare("SELECT id, topic, body FROM outbox ORDER BY rowid LIMIT 1000")?;
        let kept = oldest.query_map([], |row| <(String, String, Vec<u8>)>::try_from(row))?;
        for (id, topic, body) in kept.collect::<Result<Vec<_>, _>>()? {
            if producer.send(Message::new(topic, body).id(&id)).await.is_ok() {
                self.0.execute("DELETE FROM outbox WHERE id = ?", [id])?;
            }
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let topic = format!("outbox-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("outbox.sqlite");

    // No name server stands for an outage.
    let cut_off = Client::new("").producer().build();
    Outbox::open(&path)?.send(&cut_off, ("order-1-paid", &topic, b"2 lamps")).await?;

    let client = Client::from_env();
    Outbox::open(&path)?.resend(&client.producer().build()).await?;

    let mut orders = client.consumer("outbox").subscribe(&topic, Filter::all()).stream().await?;
    let order = tokio::time::timeout(Duration::from_secs(30), orders.receive()).await??;
    orders.commit().await?;
    orders.stop().await?;

    println!("received {:?}", str::from_utf8(order.body())?);
    anyhow::ensure!(order.id() == Some("order-1-paid"), "some other message came");
    Ok(())
}
