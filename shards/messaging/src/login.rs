//! Who has signed a request.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use kerolox_broker::{Caller, Denied, User};
use kerolox_runtime::Now;
use kerolox_wire::signature::Key;
use ring::digest::{SHA256, digest};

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

    pub fn user_with_password(&self, name: &str, password: &str) -> Option<Arc<User>> {
        let user = self.settings.access.user(&self.broker.catalog().users, name).cloned()?;
        // Digests, so that the time that comparing takes tells nothing.
        let [given, own] = [password, &user.secret].map(|text| digest(&SHA256, text.as_bytes()));
        (given.as_ref() == own.as_ref()).then_some(user)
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

/// The name and the password in SASL's PLAIN, which has whom to act as first, and a zero between each two.
pub fn plain_credentials(said: &[u8]) -> Option<(&str, &str)> {
    let [acts_as, name, password] = Vec::from_iter(str::from_utf8(said).ok()?.split('\0'))[..]
    else {
        return None;
    };
    (acts_as.is_empty() || acts_as == name).then_some((name, password))
}
