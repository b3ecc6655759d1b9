//! Ways for tasks on one core to wait for each other.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};

/// Lets any number of tasks wait for something that others change.
#[derive(Default)]
pub struct Condition {
    waiting: RefCell<Vec<Waker>>,
}

impl Condition {
    /// Returns once `holds` does. It is asked now, and again after each [`Condition::changed`].
    pub async fn until(&self, mut holds: impl FnMut() -> bool) {
        poll_fn(|context| {
            if holds() {
                return Poll::Ready(());
            }
            // A task that also waits for something else is polled many times.
            let mut waiting = self.waiting.borrow_mut();
            if !waiting.last().is_some_and(|last| last.will_wake(context.waker())) {
                waiting.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await;
    }

    pub fn changed(&self) {
        self.waiting.borrow_mut().drain(..).for_each(Waker::wake);
    }
}

/// Tells one task that it has work. Raising it many times wakes the task once, after the tasks
/// that are already runnable, which is how work gets batched.
#[derive(Default)]
pub struct Signal {
    raised: Cell<bool>,
    condition: Condition,
}

impl Signal {
    #[inline]
    pub fn raise(&self) {
        if !self.raised.replace(true) {
            self.condition.changed();
        }
    }

    pub async fn wait(&self) {
        self.condition.until(|| self.raised.take()).await;
    }
}
