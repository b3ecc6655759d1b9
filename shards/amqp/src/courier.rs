//! Writes a connection's deliveries and confirms, as fast as its socket takes them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use kerolox_broker::{Error, Notice, Peer};
use kerolox_runtime::{Condition, Signal};

use crate::channel::Channel;
use crate::consuming::{Stage, Subscription};
use crate::session::Session;

/// Deliveries wait while this much is unsent, so that an answer is never far behind.
const UNSENT_BYTES: usize = 256 << 10;
/// Direct replies are dropped past this, since nothing slows their senders.
const MOST_REPLY_BYTES: usize = 32 << 20;

/// How the broker reaches a connection. It may not call back, so all that it does here is noted for the courier.
#[derive(Default)]
pub struct Bell {
    pub signal: Signal,
    notices: RefCell<VecDeque<Notice>>,
    reply_bytes: Cell<usize>,
    /// The channels that may have something to write.
    lively: RefCell<BTreeSet<u16>>,
    failure: Cell<Option<Error>>,
    /// How many copies of published messages are under way.
    pub storing: Cell<usize>,
    pub stored: Condition,
}

impl Bell {
    pub fn ring_for(&self, channel: u16) {
        self.lively.borrow_mut().insert(channel);
        self.signal.raise();
    }

    pub fn fail(&self, error: Error) {
        self.failure.set(Some(error));
        self.signal.raise();
    }
}

impl Peer for Bell {
    fn tell(&self, notice: Notice) {
        match &notice {
            Notice::Reply(..) if self.reply_bytes.get() > MOST_REPLY_BYTES => return,
            Notice::Reply(_, record) => self.reply_bytes.update(|bytes| bytes + record.len()),
            _ => {}
        }
        self.notices.borrow_mut().push_back(notice);
        self.signal.raise();
    }
}

impl Session {
    pub async fn run_courier(self: Rc<Self>) {
        // Where it left off, so that no channel is starved.
        let mut last = 0;
        loop {
            self.bell.signal.wait().await;
            self.connection.output_below(UNSENT_BYTES).await;
            self.report_failure();
            if self.is_closing.get() {
                return;
            }
            self.sort_notices();
            let lively = self.bell.lively.take();
            for &number in lively
                .range(last..)
                .skip_while(|&&it| it == last)
                .chain(lively.range(..=last))
                .collect::<Vec<_>>()
            {
                let channel = self.channels.borrow().get(&number).cloned();
                if let Some(channel) = channel.filter(|it| !it.is_closing.get()) {
                    channel.confirms.write(self.writer(number));
                    last = if self.write_deliveries(&channel) { number } else { last };
                }
            }
            self.send_settlements();
        }
    }

    /// Of a message that was published without confirms.
    pub fn report_failure(&self) {
        self.bell.failure.take().into_iter().for_each(|error| self.hang_up(&error.into()));
    }

    /// All that are ready, before a close.
    pub fn write_confirms(&self) {
        for number in self.bell.lively.borrow().iter().filter(|_| !self.is_closing.get()) {
            let channel = self.channels.borrow().get(number).cloned();
            channel
                .filter(|it| !it.is_closing.get())
                .inspect(|it| it.confirms.write(self.writer(*number)));
        }
    }

    pub fn sort_notices(&self) {
        let subscription = |number| self.subscriptions.borrow().get(&number).cloned();
        for notice in self.bell.notices.take() {
            match notice {
                Notice::Letters(number, letters)
                    if let Some(subscription) = subscription(number) =>
                {
                    let channel = self.channels.borrow()[&subscription.channel].clone();
                    channel
                        .waiting
                        .borrow_mut()
                        .extend(letters.into_iter().map(|it| (subscription.clone(), it)));
                    self.bell.ring_for(channel.number);
                }
                Notice::Dismissed(number) => {
                    subscription(number).iter().for_each(|it| self.dismiss(it))
                }
                Notice::Reply(secret, record) => {
                    self.bell.reply_bytes.update(|bytes| bytes - record.len());
                    self.write_reply(secret, &record);
                }
                _ => {}
            }
        }
    }

    /// Returns whether it has written any.
    fn write_deliveries(&self, channel: &Channel) -> bool {
        let may_go = |subscription: &Subscription| {
            let limit = usize::from(channel.shared_prefetch.get());
            let is_within = limit == 0
                || !subscription.acknowledges
                || channel.unacknowledged.borrow().len() < limit;
            is_within && subscription.stage.get() == Stage::Running
        };
        let mut has_written = false;
        while !self.connection.is_broken() {
            if self.connection.unsent_bytes() >= UNSENT_BYTES {
                self.bell.ring_for(channel.number);
                break;
            }
            let Some(next) = channel.waiting.borrow_mut().pop_front_if(|it| may_go(&it.0)) else {
                break;
            };
            self.hand_over(channel, next, None);
            has_written = true;
        }
        has_written
    }
}
