//! A mailbox's last moments. The metadata log decides a deletion, but only the mailbox's own core knows whether it
//! is empty or unused. So that core checks first, and then keeps it so until the deletion has been written.

use kerolox_runtime::Now;

use super::Depth;
use super::postbox::Postbox;
use crate::post::Mishap;

const REMINDER_INTERVAL_MS: u64 = 1_000;

/// What must hold for a mailbox to be deleted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Proviso {
    pub if_unused: bool,
    /// Letters that are with a consumer do not count.
    pub if_empty: bool,
}

impl Postbox {
    /// With `awaits_dead_letters`, it is not closed while any has yet to be stored elsewhere.
    pub fn close(
        &mut self,
        proviso: Proviso,
        awaits_dead_letters: bool,
        depth: Depth,
    ) -> Result<(), Mishap> {
        let name = || self.mailbox.name.clone();
        if proviso.if_unused && depth.consumers > 0 {
            Err(Mishap::InUse(name()))
        } else if proviso.if_empty && depth.ready + self.admitted.0 > 0 {
            Err(Mishap::NotEmpty(name()))
        } else if awaits_dead_letters && depth.dying > 0 {
            Err(Mishap::Going(name()))
        } else {
            self.closed = Some(proviso);
            Ok(())
        }
    }

    pub fn abandoned_ms(&self) -> Option<u64> {
        let is_idle = |_: &u64| self.consumers.seats.is_empty() && self.burial.count() == 0;
        let life_ms = self.mailbox.settings.idle_life_ms.filter(is_idle);
        self.reminder_ms.or(life_ms.map(|life_ms| self.used_ms.saturating_add(life_ms)))
    }

    /// It is then closed, so that a client who declares it gets a new one. It says so again now and then, in case
    /// it could not be deleted.
    pub fn is_abandoned(&mut self, now: Now) -> bool {
        let is_abandoned = self.abandoned_ms().is_some_and(|ms| ms <= now.steady_ms);
        if is_abandoned {
            self.closed.get_or_insert(Proviso { if_unused: true, if_empty: false });
            self.reminder_ms = Some(now.steady_ms + REMINDER_INTERVAL_MS);
        }
        is_abandoned
    }

    #[inline]
    pub fn must_stay_empty(&self) -> bool {
        self.closed.is_some_and(|proviso| proviso.if_empty)
    }
}

#[test]
fn an_abandoned_mailbox_is_closed_and_stays_abandoned_whoever_asks_for_it() {
    use kerolox_store::{LogId, QueueId};

    use crate::Place;
    use crate::post::{Mailbox, MailboxSettings};

    let settings = MailboxSettings { idle_life_ms: Some(60_000), ..MailboxSettings::default() };
    let (place, now) = (Place { log: LogId(1), queue: QueueId(0) }, Now::read());
    let mailbox = Mailbox { realm: "/".into(), name: "q".into(), settings, place };
    let mut postbox = Postbox::new(mailbox.into(), |_| 0, now);
    assert!(!postbox.is_abandoned(now.after(59_999)) && postbox.closed.is_none());
    assert!(postbox.is_abandoned(now.after(60_000)) && postbox.closed.is_some());
    postbox.used_ms = now.after(60_500).steady_ms;
    assert_eq!([60_999, 61_000].map(|ms| postbox.is_abandoned(now.after(ms))), [false, true]);
}
