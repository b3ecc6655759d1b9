//! Who has signed a request.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use kerolox_broker::{Caller, Denied};
use kerolox_runtime::Now;
use kerolox_wire::signature::Key;

use crate::Messaging;

const WARNING_INTERVAL_MS: u64 = 10_000;

thread_local! {
    static NEXT_WARNING_MS: Cell<u64> = const { Cell::new(0) };
}

/// That of a connection's last request. Making a key costs as much as using it.
pub struct Login {
    pub caller: Caller,
    key: Key,
}

impl Messaging {
    /// For a broker whose access is not open.
    pub fn log_in(
        &self,
        last: Option<Login>,
        (name, address): (&str, IpAddr),
        has_signed: impl FnOnce(&Key) -> bool,
    ) -> Result<Login, Denied> {
        let (access, catalog) = (&self.settings.access, self.broker.catalog());
        let user = access.user(&catalog.users, name).ok_or_else(stranger)?;
        let is_current =
            |last: &Login| last.caller.user().is_some_and(|old| Arc::ptr_eq(old, user));
        let login = last.filter(is_current).unwrap_or_else(|| Login {
            caller: access.caller(user.clone(), address),
            key: Key::new(&user.secret),
        });
        if has_signed(&login.key) { Ok(login) } else { Err(stranger()) }
    }

    #[cold]
    pub fn note_denial(&self, peer: SocketAddr, reason: &str) {
        self.broker.count_denial();
        let now_ms = Now::read().steady_ms;
        if now_ms >= NEXT_WARNING_MS.get() {
            NEXT_WARNING_MS.set(now_ms + WARNING_INTERVAL_MS);
            tracing::warn!(%peer, reason, "denied a request. `kerolox user list` shows who may do what");
        }
    }
}

/// It does not say which, so that names cannot be guessed.
#[cold]
pub fn stranger() -> Denied {
    Denied("the user is unknown or disabled, or the signature is wrong".into())
}
