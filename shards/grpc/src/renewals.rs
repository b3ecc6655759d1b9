//! A push consumer gives no invisible time. The broker renews its leases for as long as it lives.

use std::rc::Rc;

use foldhash::HashMap;
use kerolox_broker::{Broker, Extension, GroupId, Place};
use kerolox_runtime::spawn;

/// So this is how soon a dead consumer's messages go to another.
pub(crate) const LEASE_MS: u64 = 30_000;
const RENEWAL_MS: u64 = 10_000;
/// Three heartbeats and a half.
const SILENCE_MS: u64 = 35_000;
/// Apache's. A handler that hangs does not keep its message for ever.
const LONGEST_MS: u64 = 3 * 3_600_000;
const MAX_RENEWALS: usize = 20_000;

#[derive(Clone, Copy)]
pub(crate) struct Lease {
    pub place: Place,
    pub group: GroupId,
    pub offset: u64,
    pub token: u64,
}

impl Lease {
    fn key(&self) -> (u64, u64) {
        (self.place.queue.0, self.offset)
    }

    /// Returns false if it has ended, or has passed to another consumer.
    pub async fn change(
        self,
        broker: &Broker,
        (new_token, duration_ms): (u64, u64),
        untried: bool,
    ) -> Result<bool, kerolox_broker::Error> {
        let Self { place, group, offset, token: old_token } = self;
        let extension = Extension { offset, old_token, new_token, duration_ms, untried };
        broker.extend(place, group, extension).await
    }

    /// For a message that never reached its consumer.
    pub fn hand_back(self, broker: &Rc<Broker>) {
        self.end_in(0, true, broker);
    }

    /// If that fails, it runs out when it would have.
    fn end_in(self, duration_ms: u64, untried: bool, broker: &Rc<Broker>) {
        let broker = broker.clone();
        spawn(async move { drop(self.change(&broker, (self.token, duration_ms), untried).await) });
    }
}

struct Renewal {
    lease: Lease,
    attempt: Option<u64>,
    lent_ms: u64,
    renewed_ms: u64,
}

/// One client's.
#[derive(Default)]
pub(crate) struct Renewals(HashMap<(u64, u64), Renewal>);

impl Renewals {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_RENEWALS
    }

    pub fn add(&mut self, lease: Lease, attempt: Option<u64>, now_ms: u64) {
        self.0.insert(lease.key(), Renewal { lease, attempt, lent_ms: now_ms, renewed_ms: now_ms });
    }

    pub fn remove(&mut self, lease: &Lease) {
        if self.0.get(&lease.key()).is_some_and(|held| held.lease.token == lease.token) {
            self.0.remove(&lease.key());
        }
    }

    /// The client is making the attempt again, so it has not got these. The delivery counts, or a message that it
    /// cannot read would come for ever.
    pub fn end_attempt(&mut self, attempt: u64, broker: &Rc<Broker>) {
        let lost = self.0.extract_if(|_, renewal| renewal.attempt == Some(attempt));
        lost.for_each(|(_, renewal)| renewal.lease.end_in(0, false, broker));
    }

    pub fn end_in(self, duration_ms: u64, broker: &Rc<Broker>) {
        self.0.into_values().for_each(|it| it.lease.end_in(duration_ms, false, broker));
    }

    pub fn poll_due(&mut self, heard_ms: u64, now_ms: u64) -> impl Iterator<Item = Lease> {
        self.0.retain(|_, it| now_ms < it.lent_ms + LONGEST_MS);
        let is_alive = now_ms < heard_ms + SILENCE_MS;
        let due =
            self.0.values_mut().filter(move |it| is_alive && now_ms >= it.renewed_ms + RENEWAL_MS);
        due.map(move |renewal| {
            renewal.renewed_ms = now_ms;
            renewal.lease
        })
    }
}
