//! Logging in with SASL, as one of the broker's users.

mod scram;

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use kerolox_broker::{Caller, User};
use kerolox_runtime::on_helper;

use crate::fault::{Code, Fault, Outcome, require};
use crate::requests::Call;
use crate::session::{Closing, Session};
use scram::{Challenge, Hash};

const MECHANISMS: [(&str, Option<Hash>); 3] =
    [("PLAIN", None), ("SCRAM-SHA-256", Some(Hash::Sha256)), ("SCRAM-SHA-512", Some(Hash::Sha512))];

pub(crate) enum Login {
    Due,
    /// `None` is PLAIN.
    Chosen(Option<Hash>),
    Challenged(Box<Challenge>),
    Done(Caller),
    Failed,
}

impl Login {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }
}

impl Session {
    /// Before each request, since users and their rights change.
    pub fn renew_login(&self) -> Result<(), Closing> {
        match &mut *self.login.borrow_mut() {
            Login::Done(caller) if caller.user().is_some() => {
                let renewed = caller.renewed(&self.messaging.broker.catalog().users);
                *caller = renewed.ok_or_else(|| {
                    Closing::because("its user has been removed, or has a new password")
                })?;
            }
            Login::Failed => return Err(Closing(None)),
            _ => {}
        }
        Ok(())
    }

    fn user(&self, name: &str) -> Option<Arc<User>> {
        self.messaging.settings.access.user(&self.messaging.broker.catalog().users, name).cloned()
    }
}

impl Call<'_> {
    pub async fn choose_mechanism(&self, request: SaslHandshakeRequest) -> SaslHandshakeResponse {
        let is_due = matches!(*self.login.borrow(), Login::Due);
        let choose = || {
            require(is_due, Code::IllegalSaslState, "")?;
            // Version 0 goes on outside any request.
            require(self.version > 0, Code::UnsupportedVersion, "")?;
            let known = MECHANISMS.iter().find(|(name, _)| request.mechanism == **name);
            self.login.replace(Login::Chosen(
                known.ok_or(Fault::new(Code::UnsupportedSaslMechanism, ""))?.1,
            ));
            Ok(())
        };
        let offered = MECHANISMS.iter().filter(|_| is_due).map(|&(name, _)| name.into());
        SaslHandshakeResponse::default()
            .with_error_code(choose().code())
            .with_mechanisms(offered.collect())
    }

    pub async fn authenticate(&self, request: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
        let said = str::from_utf8(&request.auth_bytes).unwrap_or_default();
        let done = |user| {
            Login::Done(self.messaging.settings.access.caller(user, self.connection.peer.ip()))
        };
        let step = match self.login.replace(Login::Failed) {
            Login::Chosen(None) => kerolox_messaging::plain_credentials(said.as_bytes())
                .and_then(|(name, password)| self.messaging.user_with_password(name, password))
                .map(|user| (done(user), String::new())),
            Login::Chosen(Some(hash)) => {
                Challenge::of(hash, said).map(|(it, answer)| (Login::Challenged(it.into()), answer))
            }
            Login::Challenged(challenge) => {
                // An unknown user takes as long, so that names cannot be guessed.
                let (user, said) = (self.user(&challenge.name), said.to_owned());
                let secret = user.as_ref().map(|user| user.secret.clone()).unwrap_or_default();
                let answer = on_helper(move || challenge.check(&said, &secret)).await;
                user.map(done).zip(answer)
            }
            Login::Due | Login::Done(_) | Login::Failed => None,
        };
        let answer =
            step.map(|(login, answer)| (self.login.replace(login), answer).1).ok_or_else(|| {
                let reason = "the user is unknown or disabled, or the password is wrong";
                self.messaging.note_denial(self.connection.peer, reason);
                Fault::new(Code::SaslAuthenticationFailed, reason)
            });
        let reply = SaslAuthenticateResponse::default()
            .with_error_code(answer.code())
            .with_error_message(answer.reason());
        reply.with_auth_bytes(Bytes::from(answer.unwrap_or_default()))
    }
}
