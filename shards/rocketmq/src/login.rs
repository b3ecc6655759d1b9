//! Who has signed a request.

use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Arc;

use kerolox_admin::Desk;
use kerolox_broker::{Caller, Denied};
use kerolox_runtime::Now;
use kerolox_wire::signature::{Key, USER_FIELD};
use kerolox_wire::{Frame, Refusal};

use crate::refused::Refused;
use crate::rights;
use crate::session::Session;

const WARNING_INTERVAL_MS: u64 = 10_000;

thread_local! {
    static NEXT_WARNING_MS: Cell<u64> = const { Cell::new(0) };
}

/// That of a connection's last request. Making a key costs as much as using it.
pub(crate) struct Login {
    pub caller: Caller,
    key: Key,
}

impl Session {
    /// For a broker whose access is not open.
    pub fn admit(&self, frame: &Frame) -> Result<(), Refused> {
        let last = self.login.take();
        let (access, catalog) = (&self.front.settings.access, self.front.broker.catalog());
        let user = access.user(&catalog.users, user_of(frame)?).ok_or_else(stranger)?;
        let is_current =
            |last: &Login| last.caller.user().is_some_and(|old| Arc::ptr_eq(old, user));
        let login = last.filter(is_current).unwrap_or_else(|| Login {
            caller: access.caller(user.clone(), self.connection.peer.ip()),
            key: Key::new(&user.secret),
        });
        if !login.key.has_signed(frame) {
            return Err(stranger().into());
        }
        let checked = rights::check(&login.caller, frame, &self.front.settings.cluster);
        self.login.replace(Some(login));
        checked
    }

    /// Of the request that is being handled. Work that goes on [`later`](Session::later) takes it along.
    pub fn caller(&self) -> Caller {
        self.with_caller(Caller::clone)
    }

    #[inline]
    pub fn with_caller<T>(&self, action: impl FnOnce(&Caller) -> T) -> T {
        match &*self.login.borrow() {
            Some(login) => action(&login.caller),
            None => {
                assert!(
                    self.front.settings.access.is_open(),
                    "only an admitted request is handled"
                );
                action(&Caller::ANYONE)
            }
        }
    }

    #[cold]
    pub fn note_denial(&self, reason: &str) {
        self.front.broker.count_denial();
        let now_ms = Now::read().steady_ms;
        if now_ms >= NEXT_WARNING_MS.get() {
            NEXT_WARNING_MS.set(now_ms + WARNING_INTERVAL_MS);
            let peer = self.connection.peer;
            tracing::warn!(%peer, reason, "denied a request. `kerolox user list` shows who may do what");
        }
    }
}

/// For a request that would change a name server's routes.
pub fn admit_to_name_server(
    desk: &Desk,
    cluster: &str,
    frame: &Frame,
    address: IpAddr,
) -> Result<(), Refusal> {
    let admit = || {
        let caller = desk.identify(user_of(frame)?, address, |key| key.has_signed(frame));
        rights::check_for_name_server(&caller.ok_or_else(stranger)?, frame, cluster)
    };
    admit().map_err(|refused| refused.refusal)
}

fn user_of<'a>(frame: &Frame<'a>) -> Result<&'a str, Denied> {
    let remark = "this server needs a user's access key and signature, and the request has none";
    frame.fields.text(USER_FIELD).map_err(|_| Denied(remark.into()))
}

/// It does not say which, so that names cannot be guessed.
#[cold]
fn stranger() -> Denied {
    Denied("the user is unknown or disabled, or the signature is wrong".into())
}
