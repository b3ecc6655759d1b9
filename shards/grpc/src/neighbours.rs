//! A client asks whichever broker it was first given to recall a message, and some do the same with a
//! transaction's outcome. That broker passes the request on.

use kerolox_client::{Client, Error};
use kerolox_messaging::{Messaging, Refused};
use kerolox_wire::code::response;
use tokio::runtime::Handle;

/// The other brokers, as a remoting client reaches them.
#[derive(Clone)]
pub struct Neighbours {
    pub client: Client,
    pub runtime: Handle,
}

impl Neighbours {
    /// It has this node's rights, so the caller's must have been checked.
    pub(crate) async fn ask(
        &self,
        messaging: &Messaging,
        (topic, broker): (&str, &str),
        code: i32,
        fields: Vec<(&'static str, String)>,
    ) -> Result<(), Refused> {
        let unavailable = |error: &dyn std::fmt::Display| {
            Refused::new(response::SERVICE_NOT_AVAILABLE, format!("cannot ask {broker}: {error}"))
        };
        let route = messaging.registrar.route(topic).await;
        let address = route.as_ref().and_then(|route| route.master_address(broker));
        let admin = self.client.admin(address.ok_or_else(|| unavailable(&"it has no master"))?);
        let asked = self.runtime.spawn(async move {
            let fields = Vec::from_iter(fields.iter().map(|(key, value)| (*key, &**value)));
            admin.order(code, &fields, &[]).await
        });
        asked.await.map_err(|error| unavailable(&error))?.map_err(|error| match error {
            Error::Refused(refusal) if refusal.code == response::SYSTEM_ERROR => {
                Refused::missing(refusal.remark)
            }
            error => unavailable(&error),
        })
    }
}
