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
    /// The others.
    open: RefCell<VecDeque<Unanswered>>,
}

struct Unanswered {
    /// How many are under way.
    copies: u32,
    has_failed: bool,
    /// It is mandatory, has not been returned, and is in no queue yet.
    needs_a_queue: bool,
}

impl Unanswered {
    /// Whether it gets an ack, once that is known.
    fn outcome(&self) -> Option<bool> {
        (self.copies == 0).then_some(!self.has_failed && !self.needs_a_queue)
    }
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
    pub fn begin(&self, needs_a_queue: bool) -> u64 {
        self.bell.storing.update(|count| count + 1);
        if !self.is_on.get() {
            return 0;
        }
        let mut open = self.open.borrow_mut();
        open.push_back(Unanswered { copies: 1, has_failed: false, needs_a_queue });
        self.answered.get() + open.len() as u64
    }

    /// To the last message.
    #[inline]
    pub fn add_copy(&self) {
        self.bell.storing.update(|count| count + 1);
        self.open.borrow_mut().back_mut().into_iter().for_each(|it| it.copies += 1);
    }

    /// Once all of a message's copies have been added, or one could not be.
    #[inline]
    pub fn end(&self, number: u64, failure: Option<&Error>) {
        self.end_copy(number, false, failure);
    }

    #[inline]
    fn end_copy(&self, number: u64, is_stored: bool, failure: Option<&Error>) {
        if number > 0 {
            let (mut open, index) =
                (self.open.borrow_mut(), (number - self.answered.get() - 1) as usize);
            let message = &mut open[index];
            message.copies -= 1;
            message.has_failed |= failure.is_some();
            message.needs_a_queue &= !is_stored;
            if index == 0 && message.copies == 0 {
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
        while let Some(is_stored) = open.front().and_then(Unanswered::outcome) {
            let count =
                std::iter::from_fn(|| open.pop_front_if(|it| it.outcome() == Some(is_stored)))
                    .count();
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
        // A queue that has been deleted meanwhile is as if it had not been there.
        let failure = result.err().filter(|error| !matches!(error, Error::Deleted));
        self.end_copy(request, result.is_ok(), failure);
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
