//! Bytes that one core's connections share. Those that must wait are served in the order they came.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use crate::Signal;

pub(super) struct Budget {
    limit_bytes: usize,
    claimed_bytes: Cell<usize>,
    queue: RefCell<VecDeque<Weak<Request>>>,
}

/// Dropping it gives its bytes back.
pub(super) struct Claim {
    pub budget: Rc<Budget>,
    pub bytes: usize,
}

struct Request {
    bytes: usize,
    granted: Cell<Option<Claim>>,
    wake: Rc<Signal>,
}

/// A place in the queue. Dropping it gives the place up.
pub(super) struct Ticket {
    budget: Rc<Budget>,
    request: Option<Rc<Request>>,
}

impl Budget {
    pub fn new(limit_bytes: usize) -> Rc<Self> {
        Rc::new(Self { limit_bytes, claimed_bytes: Cell::new(0), queue: RefCell::default() })
    }

    pub fn is_awaited(&self) -> bool {
        !self.queue.borrow().is_empty()
    }

    /// The second half is kept for those that cannot do without.
    pub fn is_tight(&self) -> bool {
        self.claimed_bytes.get() >= self.limit_bytes / 2
    }

    pub fn try_claim(self: &Rc<Self>, bytes: usize) -> Option<Claim> {
        (!self.is_awaited() && self.fits(bytes)).then(|| self.claim(bytes))
    }

    /// `wake` is raised once the ticket has its claim.
    pub fn join_queue(self: &Rc<Self>, bytes: usize, wake: Rc<Signal>) -> Ticket {
        let request = Rc::new(Request { bytes, granted: Cell::new(None), wake });
        self.queue.borrow_mut().push_back(Rc::downgrade(&request));
        self.grant();
        Ticket { budget: self.clone(), request: Some(request) }
    }

    /// A claim on more than the whole is granted alone, so that nothing waits for ever.
    fn fits(&self, bytes: usize) -> bool {
        self.claimed_bytes.get() == 0 || self.claimed_bytes.get() + bytes <= self.limit_bytes
    }

    fn claim(self: &Rc<Self>, bytes: usize) -> Claim {
        self.claimed_bytes.update(|claimed| claimed + bytes);
        Claim { budget: self.clone(), bytes }
    }

    fn grant(self: &Rc<Self>) {
        let mut queue = self.queue.borrow_mut();
        while let Some(first) = queue.front() {
            if let Some(request) = first.upgrade() {
                if !self.fits(request.bytes) {
                    break;
                }
                request.granted.set(Some(self.claim(request.bytes)));
                request.wake.raise();
            }
            queue.pop_front();
        }
    }
}

impl Ticket {
    pub fn poll_claim(&self) -> Option<Claim> {
        self.request.as_ref()?.granted.take()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.request = None;
        self.budget.grant();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.claimed_bytes.update(|claimed| claimed - self.bytes);
        self.budget.grant();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_claim_does_not_overtake_a_large_one() {
        let budget = Budget::new(10);
        let held = budget.try_claim(6).unwrap();
        let [large, small] = [8, 3].map(|bytes| budget.join_queue(bytes, Rc::default()));
        assert!(budget.try_claim(1).is_none() && small.poll_claim().is_none());
        drop(held);
        let held = large.poll_claim().unwrap();
        assert!(small.poll_claim().is_none());
        drop(held);
        assert!(small.poll_claim().is_some() && !budget.is_awaited());
    }

    #[test]
    fn a_ticket_that_is_dropped_holds_up_nobody_and_keeps_nothing() {
        let budget = Budget::new(10);
        let held = budget.try_claim(6).unwrap();
        let [waiting, granted] = [8, 3].map(|bytes| budget.join_queue(bytes, Rc::default()));
        drop(waiting);
        assert!(!budget.is_awaited());
        drop((granted, held));
        assert!(budget.try_claim(11).is_some());
    }
}
