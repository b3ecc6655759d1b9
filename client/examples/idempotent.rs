//! Two ways to make a repeated message harmless, each in the same SQLite transaction as the work: a unique key
//! for a payment, and a version check for a change of address.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kerolox_client::{Client, Delivery, Filter, HandlerError, Ledger, Message, once};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};

#[derive(Serialize, Deserialize)]
enum Event {
    Paid { payment: String, amount: i64 },
    Moved { version: i64, address: String },
}

#[derive(Clone)]
struct Database(Arc<Mutex<Connection>>);

struct Transaction(OwnedMutexGuard<Connection>);

impl Drop for Transaction {
    fn drop(&mut self) {
        // It fails if the transaction has been committed.
        let _ = self.0.execute_batch("ROLLBACK");
    }
}

impl Ledger for Database {
    type Transaction = Transaction;
    type Error = rusqlite::Error;

    async fn begin(&self) -> rusqlite::Result<Transaction> {
        let transaction = Transaction(self.0.clone().lock_owned().await);
        transaction.0.execute_batch("BEGIN IMMEDIATE").map(|()| transaction)
    }

    async fn record(&self, transaction: &mut Transaction, key: &str) -> rusqlite::Result<bool> {
        Ok(transaction.0.execute("INSERT OR IGNORE INTO handled VALUES (?)", [key])? == 1)
    }

    async fn commit(&self, transaction: Transaction) -> rusqlite::Result<()> {
        transaction.0.execute_batch("COMMIT")
    }
}

async fn apply(database: &Database, event: Event) -> Result<(), HandlerError> {
    match event {
        Event::Paid { payment, amount } => {
            let credit = async move |transaction: &mut Transaction| {
                transaction.0.execute("UPDATE account SET balance = balance + ?", [amount])
            };
            once(database, &payment, credit).await?;
        }
        // This needs no table of keys, and also drops an old event that comes late.
        Event::Moved { version, address } => {
            let update = "UPDATE account SET address = ?1, version = ?2 WHERE version < ?2";
            database.0.lock().await.execute(update, (address, version))?;
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::from_env();
    let topic = format!("idempotent-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
    let database = Database(Arc::new(Mutex::new(Connection::open_in_memory()?)));
    database.0.lock().await.execute_batch(
        "CREATE TABLE handled (key TEXT PRIMARY KEY);
         CREATE TABLE account (balance, address, version);
         INSERT INTO account VALUES (0, '', 0)",
    )?;

    let paid = |payment: &str, amount| Event::Paid { payment: payment.into(), amount };
    let moved = |version, address: &str| Event::Moved { version, address: address.into() };
    let events = [paid("a", 30), moved(2, "Lyon"), paid("a", 30), paid("b", 12), moved(1, "Oslo")];
    let producer = client.producer().build();
    for event in &events {
        producer.send(Message::json(&topic, event)?).await?;
    }

    let (results, mut handled) = tokio::sync::mpsc::unbounded_channel();
    let shared = database.clone();
    let handler = move |delivery: Delivery| {
        let (database, results) = (shared.clone(), results.clone());
        async move {
            apply(&database, delivery.json()?).await?;
            Ok(results.send(())?)
        }
    };
    let consumer =
        client.consumer("idempotent").subscribe(&topic, Filter::all()).handle(handler).await?;
    for _ in &events {
        tokio::time::timeout(Duration::from_secs(30), handled.recv()).await?;
    }
    consumer.stop().await?;

    let query = "SELECT balance, address FROM account";
    let account: (i64, String) =
        database.0.lock().await.query_one(query, [], |row| row.try_into())?;
    println!("{account:?}");
    anyhow::ensure!(account == (42, "Lyon".into()), "an event was applied twice, or out of order");
    Ok(())
}
