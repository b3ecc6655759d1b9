//! Who a client is, by its password or by its signature on each request.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use kerolox_broker::{Caller, Denied, Rebuff, User};
use kerolox_runtime::Now;
use kerolox_wire::signature::Key;

use crate::Messaging;

const WARNING_INTERVAL_MS: u64 = 10_000;
/// After a wrong signature, a connection's next in that name are refused unread for this long. A client with an old
/// password would otherwise use up the guesses of all who share its address.
const REST_MS: u64 = 1_000;

thread_local! {
    static NEXT_WARNING_MS: Cell<u64> = const { Cell::new(0) };
}

/// Who has signed a connection's requests.
#[derive(Default)]
pub struct Signer {
    /// Of the last that was right. Making a key costs as much as using it.
    proven: Option<(Caller, Key)>,
    /// The name in the last that was wrong, and when its rest ends.
    resting: Option<(Box<str>, u64)>,
}

impl Signer {
    /// Of the last request that [`Messaging::check_signature`] has passed.
    #[inline]
    pub fn caller(&self) -> Option<&Caller> {
        self.proven.as_ref().map(|(caller, _)| caller)
    }
}

impl Messaging {
    /// For a broker whose access is not open.
    pub fn check_signature<'a>(
        &self,
        signer: &'a mut Signer,
        (name, address): (&str, IpAddr),
        has_signed: impl FnOnce(&Key) -> bool,
    ) -> Result<&'a Caller, Denied> {
        let (access, catalog) = (&self.settings.access, self.broker.catalog());
        let (user, wrong) =
            (access.user(&catalog.users, name), || Rebuff::Wrong.denied("signature"));
        if signer
            .caller()
            .and_then(Caller::user)
            .zip(user)
            .is_none_or(|(old, new)| !Arc::ptr_eq(old, new))
        {
            // Its user may only have new rights.
            let renewed = signer.caller().and_then(|old| old.renewed(&catalog.users));
            let Some(caller) = renewed.filter(|it| it.user().is_some_and(|it| *it.name == *name))
            else {
                return self.check_first_signature(signer, (name, address), has_signed);
            };
            signer.proven = signer.proven.take().map(|(_, key)| (caller, key));
        }
        // It has shown that it knows the secret, so this is no guess.
        let proven = signer.proven.as_ref().filter(|(_, key)| has_signed(key));
        proven.map(|(caller, _)| caller).ok_or_else(wrong)
    }

    fn check_first_signature<'a>(
        &self,
        signer: &'a mut Signer,
        (name, address): (&str, IpAddr),
        has_signed: impl FnOnce(&Key) -> bool,
    ) -> Result<&'a Caller, Denied> {
        let (now, wrong) = (Now::read(), || Rebuff::Wrong.denied("signature"));
        if signer.resting.as_ref().is_some_and(|(last, ms)| **last == *name && now.steady_ms < *ms)
        {
            return Err(wrong());
        }
        let keyed = self.user(name).map(|user| (Key::new(&user.secret), user));
        let (key, proven) = keyed.filter(|(key, _)| has_signed(key)).unzip();
        if proven.is_none() {
            signer.resting =
                User::may_be_named(name).then(|| (name.into(), now.steady_ms + REST_MS));
        }
        let caller = self.settings.access.log_in((name, address), proven, now);
        let caller = caller.map_err(|rebuff| rebuff.denied("signature"))?;
        Ok(&signer.proven.insert((caller, key.ok_or_else(wrong)?)).0)
    }

    /// One that may log in.
    pub fn user(&self, name: &str) -> Option<Arc<User>> {
        self.settings.access.user(&self.broker.catalog().users, name).cloned()
    }

    pub fn check_password(
        &self,
        (name, password): (&str, &str),
        address: IpAddr,
    ) -> Result<Caller, Rebuff> {
        let proven = self.user(name).filter(|user| Key::new(&user.secret).is_of(password));
        self.settings.access.log_in((name, address), proven, Now::read())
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

/// The name and the password in SASL's PLAIN, which has whom to act as first, and a zero between each two.
pub fn plain_credentials(said: &[u8]) -> Option<(&str, &str)> {
    let [acts_as, name, password] = Vec::from_iter(str::from_utf8(said).ok()?.split('\0'))[..]
    else {
        return None;
    };
    (acts_as.is_empty() || acts_as == name).then_some((name, password))
}
