//! A queue or an exchange has the rights of a topic with its name.

use std::sync::Arc;

use kerolox_broker::post::rights_name;
use kerolox_broker::{Actions, Kind};

use crate::fault::{Code, Fault};
use crate::session::Session;

/// What may declare one.
pub const USE: Actions = Actions::PUB.or(Actions::SUB).or(Actions::CREATE);
/// Stands for the default exchange where it could lead to any queue.
const DEFAULT_EXCHANGE: &str = "amq.default";

impl Session {
    /// Any one of the actions will do.
    #[inline]
    pub fn check(&self, actions: Actions, name: &str) -> Result<(), Fault> {
        if self.caller.borrow().user().is_none() {
            return Ok(());
        }
        self.check_right(actions, Kind::Topic, &rights_name(&self.terms.realm, name))
    }

    pub fn check_right(&self, actions: Actions, kind: Kind, name: &str) -> Result<(), Fault> {
        self.caller.borrow().check(actions, kind, name).map_err(|denied| {
            self.front.messaging.note_denial(self.connection.peer, &denied.0);
            Fault::new(Code::AccessRefused, denied)
        })
    }

    /// To send to the exchange with that key, or with any.
    pub fn check_sending(&self, exchange: &str, key: Option<&str>) -> Result<(), Fault> {
        self.check(
            Actions::PUB,
            if exchange.is_empty() { key.unwrap_or(DEFAULT_EXCHANGE) } else { exchange },
        )
    }

    /// Users and their rights change, and a consumer asks for nothing more once it has started.
    pub fn renew_login(&self) -> Result<(), Fault> {
        let Some(old) = self.caller.borrow().user().cloned() else { return Ok(()) };
        let renewed = self.caller.borrow().renewed(&self.broker.catalog().users);
        let gone = || {
            Fault::new(Code::ConnectionForced, "the user has been removed, or has a new password")
        };
        let caller = renewed.ok_or_else(gone)?;
        let is_same = caller.user().is_some_and(|new| Arc::ptr_eq(new, &old));
        self.caller.replace(caller);
        let subscriptions = self.subscriptions.borrow();
        subscriptions
            .values()
            .take_while(|_| !is_same)
            .try_for_each(|it| self.check(Actions::SUB, &it.mailbox.name))
    }
}
