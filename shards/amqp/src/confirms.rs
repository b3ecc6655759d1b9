//! Tells a publisher, in order, when every copy of each of its messages has been stored.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use amq_protocol::protocol::AMQPClass;
use kerolox_broker::{Error, Placed, Rejection, Sender};

use crate::channel::Channel;
use crate::courier::Bell;
use crate::fault::{Code, Fault, require};
use crate::frames::{Writer, method};

/// One channel's.
pub struct Confirms {
    channel: u16,
    bell: Rc<Bell>,
    pub is_on: Cell<bool>,
    /// The number of the last that has been answered.
    answered: Cell<u64>,
    /// For each of the others, how many copies are under way, and whether all have been stored so far.
    open: RefCell<VecDeque<(u32, bool)>>,
}

impl Confirms {
    pub fn new(channel: u16, bell: Rc<Bell>) -> Self {
        Self {
            channel,
            bell,
            is_on: Cell::new(false),
            answered: Cell::new(0),
            open: RefCell::default(),
        }
    }

    /// Returns the message's number, or 0 if it needs none. It counts as a copy itself, so that it is not answered
    /// before all have been added.
    #[inline]
    pub fn begin(&self) -> u64 {
        self.bell.storing.update(|count| count + 1);
        if !self.is_on.get() {
            return 0;
        }
        let mut open = self.open.borrow_mut();
        open.push_back((1, true));
        self.answered.get() + open.len() as u64
    }

    /// To the last message.
    #[inline]
    pub fn add_copy(&self) {
        self.bell.storing.update(|count| count + 1);
        self.open.borrow_mut().back_mut().into_iter().for_each(|(copies, _)| *copies += 1);
    }

    #[inline]
    pub fn end_copy(&self, number: u64, result: Result<(), &Error>) {
        // A queue that has been deleted meanwhile is as if it had not been there.
        let failure = result.err().filter(|error| !matches!(error, Error::Deleted));
        if number > 0 {
            let (mut open, index) =
                (self.open.borrow_mut(), (number - self.answered.get() - 1) as usize);
            open[index] = (open[index].0 - 1, open[index].1 && failure.is_none());
            if index == 0 && open[0].0 == 0 {
                self.bell.ring_for(self.channel);
            }
        } else if let Some(error) =
            failure.filter(|it| !matches!(it, Error::Rejected(Rejection::Overflow)))
        {
            // There is no other way to tell it.
            self.bell.fail(error.clone());
        }
        self.bell.storing.update(|count| count - 1);
        if self.bell.storing.get() == 0 {
            self.bell.stored.changed();
        }
    }

    pub fn write(&self, writer: Writer) {
        let mut open = self.open.borrow_mut();
        while let Some(&(0, is_stored)) = open.front() {
            let count =
                std::iter::from_fn(|| open.pop_front_if(|it| *it == (0, is_stored))).count();
            self.answered.update(|number| number + count as u64);
            let (delivery_tag, multiple) = (self.answered.get(), count > 1);
            writer.method(match is_stored {
                true => method!(basic::Ack { delivery_tag, multiple }),
                false => method!(basic::Nack { delivery_tag, multiple, requeue: false }),
            });
        }
    }
}

impl Sender for Confirms {
    fn appended(&self, request: u64, result: Result<Placed, &Error>) {
        self.end_copy(request, result.map(drop));
    }
}

impl Channel {
    pub fn select_confirms(&self) -> Result<AMQPClass, Fault> {
        let reason = "cannot switch from tx to confirm mode";
        require(self.transaction.borrow().is_none(), Code::PreconditionFailed, reason)?;
        self.confirms.is_on.set(true);
        Ok(method!(confirm::SelectOk {}))
    }
}
