//! The limit on requests that wait, for protocols whose connections can have many at once.

use std::cell::Cell;

/// While a core has this many, a connection may have only a few.
const MOST_ON_A_CORE: usize = 262_144;
const FEW: usize = 16;

thread_local! {
    static ON_CORE: Cell<usize> = const { Cell::new(0) };
}

/// How many one connection has.
#[derive(Default)]
pub struct Unanswered(Cell<usize>);

impl Unanswered {
    pub fn is_empty(&self) -> bool {
        self.0.get() == 0
    }

    /// `most` is what it may have while its core is not crowded.
    #[inline]
    pub fn has_room(&self, most: usize) -> bool {
        self.0.get() < if ON_CORE.get() >= MOST_ON_A_CORE { FEW } else { most }
    }

    #[inline]
    pub fn begin(&self) {
        self.0.update(|count| count + 1);
        ON_CORE.set(ON_CORE.get() + 1);
    }

    #[inline]
    pub fn end(&self) {
        self.0.update(|count| count - 1);
        ON_CORE.set(ON_CORE.get() - 1);
    }
}
