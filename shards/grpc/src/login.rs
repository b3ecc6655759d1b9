//! Who has signed a call.

use http::HeaderMap;
use kerolox_broker::{Caller, Denied};
use kerolox_proto::{Status, code};

use crate::session::Session;
use crate::status::Failed;

impl Session {
    pub fn identify(&self, headers: &HeaderMap) -> Result<Caller, Failed> {
        if self.messaging.settings.access.is_open() {
            return Ok(Caller::ANYONE);
        }
        let unsigned =
            || unauthorized(Denied("this server needs a user's access key and secret key".into()));
        let text = |name| str::from_utf8(headers.get(name)?.as_bytes()).ok();
        let (date, (user, signature)) = text("x-mq-date-time")
            .zip(text("authorization").and_then(credentials))
            .ok_or_else(unsigned)?;
        let (mut signer, claim) = (self.signer.borrow_mut(), (user, self.connection.peer.ip()));
        let caller = self.messaging.check_signature(&mut signer, claim, |key| {
            key.has_signed_text(date.as_bytes(), signature)
        });
        caller.cloned().map_err(unauthorized)
    }
}

fn unauthorized(Denied(reason): Denied) -> Failed {
    Failed { status: Status::new(code::UNAUTHORIZED, reason), is_denial: true }
}

/// The user and the signature in `ALGORITHM Credential=USER/…, SignedHeaders=…, Signature=HEX`.
fn credentials(authorization: &str) -> Option<(&str, &str)> {
    let (_, parts) = authorization.split_once(' ')?;
    let part = |name| parts.split(',').find_map(|part| part.trim().strip_prefix(name));
    Some((
        part("Credential=")?.split('/').next().filter(|user| !user.is_empty())?,
        part("Signature=")?,
    ))
}
