//! The bytes that are kept for a connection's streams: requests that are arriving or being handled, and replies
//! for which the client has yet to open its window.

use std::cell::Cell;
use std::rc::Rc;

use kerolox_messaging::Allowance;
use kerolox_proto::{Status, code};

pub const CONNECTION_BYTES: usize = 128 << 20;
const CORE_BYTES: usize = 512 << 20;
/// Long requests take turns beyond this, so that they end instead of all growing at once.
const ARRIVING_BYTES: usize = 32 << 20;
/// While the core has no room, so much is still served to each connection.
const FEW_BYTES: usize = 64 << 10;

thread_local! {
    static ON_CORE: Cell<usize> = const { Cell::new(0) };
}

pub struct Holdings {
    bytes: Cell<usize>,
    pub(super) arriving: Rc<Allowance>,
}

/// Dropping it gives its bytes back.
pub struct Held(Rc<Holdings>, usize);

impl Holdings {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { bytes: Cell::new(0), arriving: Allowance::new(ARRIVING_BYTES) })
    }

    pub fn is_core_crowded() -> bool {
        ON_CORE.get() > CORE_BYTES / 4 * 3
    }

    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }

    pub fn check_room_for(&self, length: usize) -> Result<(), Status> {
        let limit = if ON_CORE.get() + length > CORE_BYTES { FEW_BYTES } else { CONNECTION_BYTES };
        let reason = "too many long requests are under way, or earlier replies have not been read";
        (self.bytes() + length <= limit)
            .then_some(())
            .ok_or_else(|| Status::new(code::TOO_MANY_REQUESTS, reason))
    }

    pub fn hold(self: &Rc<Self>, length: usize) -> Held {
        self.bytes.update(|bytes| bytes + length);
        ON_CORE.set(ON_CORE.get() + length);
        Held(self.clone(), length)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.bytes.update(|bytes| bytes - self.1);
        ON_CORE.set(ON_CORE.get() - self.1);
    }
}
