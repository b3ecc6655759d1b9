//! The questions that this core has asked and not yet had answered.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use crate::Error;

enum Call {
    Waiting(Option<Waker>),
    Answered(Box<dyn Any + Send + Sync>),
    /// The caller has gone. The answer will still come, so the slot cannot be reused until then.
    Abandoned,
}

#[derive(Default)]
pub(crate) struct Calls(Slab<Call>);

impl Calls {
    pub fn start(&mut self) -> usize {
        self.0.insert(Call::Waiting(None))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn handle_answer(&mut self, call: usize, answer: Box<dyn Any + Send + Sync>) {
        match std::mem::replace(&mut self.0[call], Call::Answered(answer)) {
            Call::Waiting(Some(waker)) => waker.wake(),
            Call::Abandoned => drop(self.0.remove(call)),
            _ => {}
        }
    }

    fn poll<T: 'static>(&mut self, call: usize, context: &Context) -> Poll<Result<T, Error>> {
        match std::mem::replace(&mut self.0[call], Call::Waiting(Some(context.waker().clone()))) {
            Call::Answered(answer) => {
                self.0.remove(call);
                Poll::Ready(*answer.downcast().expect("a reply's type fixes its answer's"))
            }
            _ => Poll::Pending,
        }
    }

    fn abandon(&mut self, call: usize) {
        if let Call::Answered(_) = std::mem::replace(&mut self.0[call], Call::Abandoned) {
            self.0.remove(call);
        }
    }
}

/// Waits for a call's answer. It may be dropped before that comes.
pub(crate) async fn answer<T: 'static>(calls: &RefCell<Calls>, call: usize) -> Result<T, Error> {
    struct Unanswered<'a>(&'a RefCell<Calls>, usize);
    impl Drop for Unanswered<'_> {
        fn drop(&mut self) {
            self.0.borrow_mut().abandon(self.1);
        }
    }
    let unanswered = Unanswered(calls, call);
    let answer = poll_fn(|context| calls.borrow_mut().poll(call, context)).await;
    std::mem::forget(unanswered);
    answer
}

#[test]
fn a_call_that_is_dropped_is_forgotten_once_it_is_answered() {
    let calls = RefCell::new(Calls::default());
    let call = calls.borrow_mut().start();
    assert!(futures_util::FutureExt::now_or_never(answer::<()>(&calls, call)).is_none());
    assert!(!calls.borrow().is_empty());
    calls.borrow_mut().handle_answer(call, Box::new(()));
    assert!(calls.borrow().is_empty());
}
