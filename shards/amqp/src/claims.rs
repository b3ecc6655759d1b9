//! The memory of messages that have come in part.
//!
//! When a core has too much of it, the connection whose message has been coming for longest is closed. So those
//! that stall cannot keep out those that do not.

use std::cell::Cell;
use std::rc::Rc;

use kerolox_runtime::steady_us;

use crate::fault::{Code, Fault, require};
use crate::session::Session;

const MOST_CONNECTION_BYTES: usize = 64 << 20;
const MOST_CORE_BYTES: usize = 1 << 30;
const TOO_MANY: &str = "too many long messages are on their way in at once";

/// One message's bytes, which count towards its connection's total and its core's.
pub struct Claim {
    bytes: usize,
    since_us: u64,
    totals: [Rc<Cell<usize>>; 2],
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.totals.iter().for_each(|total| total.update(|bytes| bytes - self.bytes));
    }
}

impl Session {
    pub fn claim(&self, claim: &mut Option<Claim>, more_bytes: usize) -> Result<(), Fault> {
        let (own, core) = (&self.gathered_bytes, &self.front.gathered_bytes);
        require(own.get() < MOST_CONNECTION_BYTES, Code::ResourceError, TOO_MANY)?;
        let claim = claim.get_or_insert_with(|| Claim {
            bytes: 0,
            since_us: steady_us(),
            totals: [own.clone(), core.clone()],
        });
        while core.get() >= MOST_CORE_BYTES {
            self.close_slowest(claim.since_us)?;
        }
        claim.bytes += more_bytes;
        claim.totals.iter().for_each(|total| total.update(|bytes| bytes + more_bytes));
        Ok(())
    }

    /// It is an error if that is this connection, whose message in hand has been coming since `own_since_us`.
    #[cold]
    fn close_slowest(&self, own_since_us: u64) -> Result<(), Fault> {
        let (fault, sessions) =
            (Fault::new(Code::ResourceError, TOO_MANY), self.front.sessions.borrow());
        let claimants = sessions.values().filter_map(|it| Some((it.oldest_claim_us()?, it)));
        match claimants.min_by_key(|&(since_us, _)| since_us) {
            Some((since_us, slowest)) if since_us <= own_since_us && slowest.peer != self.peer => {
                slowest.hang_up(&fault);
                slowest.channels.borrow().values().for_each(|it| drop(it.incoming.take()));
                Ok(())
            }
            _ => Err(fault),
        }
    }

    fn oldest_claim_us(&self) -> Option<u64> {
        let channels = self.channels.borrow();
        channels.values().filter_map(|it| Some(it.incoming.borrow().claim.as_ref()?.since_us)).min()
    }
}
