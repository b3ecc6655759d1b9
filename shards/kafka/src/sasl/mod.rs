//! Logging in with SASL, as one of the broker's users.

mod scram;

use bytes::Bytes;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use kerolox_broker::{Caller, Rebuff};
use kerolox_messaging::plain_credentials;
use kerolox_runtime::{Now, on_helper};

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
        let step = self.next_step(self.login.replace(Login::Failed), said).await;
        let answer = step.map(|(login, answer)| (self.login.replace(login), answer).1);
        let answer = answer.map_err(|rebuff| {
            let denied = rebuff.denied("password");
            self.messaging.note_denial(self.connection.peer, &denied.0);
            if rebuff == Rebuff::TooManyGuesses {
                // Clients try again after this, but give up for good after the error.
                self.connection.close();
            }
            Fault::new(Code::SaslAuthenticationFailed, denied)
        });
        let reply = SaslAuthenticateResponse::default()
            .with_error_code(answer.code())
            .with_error_message(answer.reason());
        reply.with_auth_bytes(Bytes::from(answer.unwrap_or_default()))
    }

    /// With the answer to what the client has said.
    async fn next_step(&self, login: Login, said: &str) -> Result<(Login, String), Rebuff> {
        let (messaging, address) = (&self.messaging, self.connection.peer.ip());
        match login {
            Login::Chosen(None) => {
                let credentials = plain_credentials(said.as_bytes()).ok_or(Rebuff::Wrong)?;
                Ok((Login::Done(messaging.check_password(credentials, address)?), String::new()))
            }
            Login::Chosen(Some(hash)) => {
                let (challenge, answer) = Challenge::of(hash, said).ok_or(Rebuff::Wrong)?;
                Ok((Login::Challenged(challenge.into()), answer))
            }
            Login::Challenged(challenge) => {
                // An unknown user takes as long, so that names cannot be guessed.
                let (name, said) = (challenge.name.clone(), said.to_owned());
                let user = messaging.user(&name);
                let secret = user.as_ref().map(|user| user.secret.clone()).unwrap_or_default();
                let answer = on_helper(move || challenge.check(&said, &secret)).await;
                let (proven, answer) = user.zip(answer).unzip();
                let caller =
                    messaging.settings.access.log_in((&name, address), proven, Now::read())?;
                Ok((Login::Done(caller), answer.unwrap_or_default()))
            }
            Login::Due | Login::Done(_) | Login::Failed => Err(Rebuff::Wrong),
        }
    }
}
