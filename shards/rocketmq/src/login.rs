//! Who has signed a request.

use std::net::IpAddr;

use kerolox_admin::Desk;
use kerolox_broker::{Caller, Denied};
use kerolox_messaging::Refused;
use kerolox_wire::signature::USER_FIELD;
use kerolox_wire::{Frame, Refusal};

use crate::rights;
use crate::session::Session;

impl Session {
    /// For a broker whose access is not open.
    pub fn admit(&self, frame: &Frame) -> Result<(), Refused> {
        let (mut signer, claim) =
            (self.signer.borrow_mut(), (user_of(frame)?, self.connection.peer.ip()));
        let caller =
            self.messaging.check_signature(&mut signer, claim, |key| key.has_signed(frame))?;
        rights::check(caller, frame, &self.messaging.settings.cluster)
    }

    /// Of the request that is being handled. Work that goes on [`later`](Session::later) takes it along.
    pub fn caller(&self) -> Caller {
        self.with_caller(Caller::clone)
    }

    #[inline]
    pub fn with_caller<T>(&self, action: impl FnOnce(&Caller) -> T) -> T {
        match self.signer.borrow().caller() {
            Some(caller) => action(caller),
            None => {
                assert!(
                    self.messaging.settings.access.is_open(),
                    "only an admitted request is handled"
                );
                action(&Caller::ANYONE)
            }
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
        rights::check_for_name_server(&caller.map_err(|it| it.denied("signature"))?, frame, cluster)
    };
    admit().map_err(|refused| refused.refusal)
}

fn user_of<'a>(frame: &Frame<'a>) -> Result<&'a str, Denied> {
    let remark = "this server needs a user's access key and signature, and the request has none";
    frame.fields.text(USER_FIELD).map_err(|_| Denied(remark.into()))
}
