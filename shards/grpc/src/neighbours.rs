//! A client asks whichever broker it was first given to recall a message. That one passes the request on.

use std::sync::{Arc, OnceLock};

use kerolox_client::{Client, Error, Producer};
use kerolox_messaging::Refused;
use kerolox_wire::code::response;
use tokio::runtime::Handle;

/// The other brokers, as a remoting client reaches them.
pub struct Neighbours {
    client: Client,
    producer: OnceLock<Producer>,
    runtime: Handle,
}

impl Neighbours {
    pub fn new(client: Client, runtime: Handle) -> Self {
        Self { client, producer: OnceLock::new(), runtime }
    }

    /// It has this node's rights, so the caller's must have been checked.
    pub(crate) async fn recall(self: Arc<Self>, handle: String) -> Result<(), Refused> {
        let runtime = self.runtime.clone();
        let recalled = runtime.spawn(async move {
            self.producer.get_or_init(|| self.client.producer().build()).recall(&handle).await
        });
        let unavailable = |error: String| Refused::new(response::SERVICE_NOT_AVAILABLE, error);
        match recalled.await.map_err(|error| unavailable(error.to_string()))? {
            Ok(()) => Ok(()),
            Err(Error::Refused(refusal)) if refusal.code == response::SYSTEM_ERROR => {
                Err(Refused::missing(refusal.remark))
            }
            Err(error) => Err(unavailable(format!("cannot ask the message's broker: {error}"))),
        }
    }
}
