//! An order's message is delivered if and only if its row is committed, even if the process dies in between.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kerolox_client::{Client, Delivery, Filter, Message, Verdict};
use rusqlite::Connection;
use tokio::sync::Mutex;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::from_env();
    let topic = format!("transactions-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
    let database = Arc::new(Mutex::new(Connection::open_in_memory()?));
    database
        .lock()
        .await
        .execute_batch("CREATE TABLE orders (number TEXT PRIMARY KEY, total CHECK (total > 0), is_void DEFAULT FALSE)")?;

    let checked = database.clone();
    let check = move |half: Delivery| {
        let database = checked.clone();
        async move {
            // Another instance may still be placing the order. Taking its key makes that fail, and not come late.
            let query = "INSERT INTO orders (number, is_void) VALUES (?, TRUE)
                         ON CONFLICT DO UPDATE SET is_void = is_void RETURNING is_void";
            match database.lock().await.query_one(query, [half.keys().next()], |row| row.get(0)) {
                Ok(false) => Verdict::Commit,
                Ok(true) => Verdict::Rollback,
                Err(_) => Verdict::Unknown,
            }
        }
    };
    let producer = client.producer().transactions(&topic, &[&topic], check).build();

    for (number, total) in [("order-1", -5), ("order-2", 20)] {
        let transaction = producer.begin(Message::new(&topic, number).key(number)).await?;
        let insert = "INSERT INTO orders (number, total) VALUES (?, ?)";
        let inserted = database.lock().await.execute(insert, (number, total));
        match inserted {
            Ok(_) => transaction.commit().await?,
            Err(_) => transaction.rollback().await?,
        }
    }

    let mut orders =
        client.consumer("transactions").subscribe(&topic, Filter::all()).stream().await?;
    let order = tokio::time::timeout(Duration::from_secs(30), orders.receive()).await??;
    orders.commit().await?;
    orders.stop().await?;

    println!("received {:?}", str::from_utf8(order.body())?);
    anyhow::ensure!(order.body() == b"order-2", "an order that was rolled back came");
    Ok(())
}
