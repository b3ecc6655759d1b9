//! Doing a message's work once, however often it is delivered.

/// A database in which the work is done, and which can also keep a set of keys.
///
/// `examples/idempotent.rs` has one on SQLite.
pub trait Ledger {
    /// Dropping it must roll it back.
    type Transaction: Send;
    type Error;

    fn begin(&self) -> impl Future<Output = Result<Self::Transaction, Self::Error>> + Send;

    /// Adds the key, or returns false because it is there. If another transaction is adding it, this must
    /// wait for that one or fail, as an insert into a unique index does.
    fn record(
        &self,
        transaction: &mut Self::Transaction,
        key: &str,
    ) -> impl Future<Output = Result<bool, Self::Error>> + Send;

    fn commit(
        &self,
        transaction: Self::Transaction,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Does `work` unless it has been done under this key, and returns what it returned if it was run.
///
/// The key is recorded in the same transaction as the work, so a crash leaves both or neither. Use the
/// business's own key where there is one: [`Delivery::id`](crate::Delivery::id) does not show that an
/// application sent the same thing twice.
pub async fn once<L: Ledger, T, E: From<L::Error>>(
    ledger: &L,
    key: &str,
    work: impl AsyncFnOnce(&mut L::Transaction) -> Result<T, E>,
) -> Result<Option<T>, E> {
    let mut transaction = ledger.begin().await?;
    if !ledger.record(&mut transaction, key).await? {
        return Ok(None);
    }
    let output = work(&mut transaction).await?;
    ledger.commit(transaction).await?;
    Ok(Some(output))
}
