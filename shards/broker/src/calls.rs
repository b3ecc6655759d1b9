//! The questions that this core has asked and not yet had answered.

use std::any::Any;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use crate::Error;

enum Call {
    Waiting(Option<Waker>),
    Answered(Box<dyn Any + Send + Sync>),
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
        if let Call::Waiting(Some(waker)) =
            std::mem::replace(&mut self.0[call], Call::Answered(answer))
        {
            waker.wake();
        }
    }

    pub fn poll<T: 'static>(&mut self, call: usize, context: &Context) -> Poll<Result<T, Error>> {
        match std::mem::replace(&mut self.0[call], Call::Waiting(None)) {
            Call::Waiting(_) => {
                self.0[call] = Call::Waiting(Some(context.waker().clone()));
                Poll::Pending
            }
            Call::Answered(answer) => {
                self.0.remove(call);
                Poll::Ready(*answer.downcast().expect("a reply's type fixes its answer's"))
            }
        }
    }
}
