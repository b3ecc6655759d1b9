//! How much output one core's connections have yet to send, and how much more each may be given.
//!
//! | The core has | A connection's requests are read | It may be given a long reply |
//! |---|---|---|
//! | Under 64 MiB | While it has under 8 MiB | While it has under 32 MiB |
//! | Under 256 MiB | While it has under 64 KiB | While it has under 64 KiB |
//! | More | The same | If it would still have under 64 KiB |
//!
//! So those that keep up are served while those that do not get no more, and are soon closed.

use std::cell::Cell;

const CORE_BUDGET_BYTES: usize = 64 << 20;
const CORE_CEILING_BYTES: usize = 256 << 20;
const READING_LIMIT_BYTES: usize = 8 << 20;
const REPLYING_LIMIT_BYTES: usize = 32 << 20;
const OVER_BUDGET_LIMIT_BYTES: usize = 64 << 10;
/// Refusing a reply this short would save next to nothing.
const SHORT_REPLY_BYTES: usize = 1 << 10;

thread_local! {
    static CORE_BYTES: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn is_over_budget() -> bool {
    CORE_BYTES.get() >= CORE_BUDGET_BYTES
}

/// One connection's part of the core's total.
#[derive(Default)]
pub(super) struct Unsent(Cell<usize>);

impl Unsent {
    pub fn bytes(&self) -> usize {
        self.0.get()
    }

    #[inline]
    pub fn set(&self, bytes: usize) {
        CORE_BYTES.set(CORE_BYTES.get() - self.0.replace(bytes) + bytes);
    }

    pub fn allows_reading(&self) -> bool {
        self.bytes() < if is_over_budget() { OVER_BUDGET_LIMIT_BYTES } else { READING_LIMIT_BYTES }
    }

    pub fn allows_reply(&self, length: usize) -> bool {
        if length <= SHORT_REPLY_BYTES || !is_over_budget() {
            self.bytes() < REPLYING_LIMIT_BYTES
        } else if CORE_BYTES.get() < CORE_CEILING_BYTES {
            self.bytes() < OVER_BUDGET_LIMIT_BYTES
        } else {
            self.bytes().saturating_add(length) < OVER_BUDGET_LIMIT_BYTES
        }
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[test]
fn a_thousand_that_never_read_stay_under_the_ceiling_and_leave_room_for_short_replies() {
    const REPLY_BYTES: usize = 4 << 20;
    let healthy = Unsent::default();
    let mut stuck: Vec<_> = std::iter::repeat_with(Unsent::default).take(1_000).collect();
    for unsent in &stuck {
        while unsent.allows_reply(REPLY_BYTES) {
            unsent.set(unsent.bytes() + REPLY_BYTES);
        }
    }
    assert_eq!(CORE_BYTES.get(), CORE_CEILING_BYTES);
    assert!(healthy.allows_reading() && healthy.allows_reply(32 << 10));
    stuck.truncate(10);
    assert!(healthy.allows_reply(REPLY_BYTES) && !stuck[9].allows_reply(REPLY_BYTES));
    stuck.clear();
    assert_eq!(CORE_BYTES.get(), 0);
}
