//! What consumers say of their messages, gathered so that the broker hears of many at once.

use std::rc::Rc;

use amq_protocol::protocol::AMQPClass;
use kerolox_broker::{Settlement, Ticket};

use crate::channel::Channel;
use crate::consuming::Subscription;
use crate::fault::{Code, Fault, require};
use crate::frames::method;
use crate::session::Session;

pub struct Unacknowledged {
    pub subscription: Rc<Subscription>,
    pub ticket: Ticket,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Finish,
    Return,
    Reject,
}

impl Session {
    #[inline]
    pub fn acknowledge(
        &self,
        channel: &Channel,
        (tag, multiple): (u64, bool),
        verdict: Verdict,
    ) -> Result<(), Fault> {
        let mut unacknowledged = channel.unacknowledged.borrow_mut();
        let tags = match (tag, multiple) {
            (0, true) => 0..=u64::MAX,
            _ if !unacknowledged.contains_key(&tag) => {
                return Err(Fault::precondition(format_args!("unknown delivery tag {tag}")));
            }
            _ => (if multiple { 0 } else { tag })..=tag,
        };
        let taken = unacknowledged.extract_if(tags, |_, _| true);
        match &mut *channel.transaction.borrow_mut() {
            Some(transaction) => {
                transaction.verdicts.extend(taken.map(|(tag, it)| (tag, it, verdict)))
            }
            None => taken.for_each(|(_, it)| self.apply_verdict(channel, it, verdict)),
        }
        Ok(())
    }

    #[inline]
    pub fn apply_verdict(
        &self,
        channel: &Channel,
        Unacknowledged { subscription, ticket }: Unacknowledged,
        verdict: Verdict,
    ) {
        self.settle(&subscription, |settlement| {
            settlement.credit.0 += 1;
            match verdict {
                Verdict::Finish => settlement.finished.push(ticket),
                Verdict::Return => settlement.returned.push(ticket),
                Verdict::Reject => settlement.rejected.push(ticket),
            }
        });
        if channel.shared_prefetch.get() > 0 {
            self.bell.ring_for(channel.number);
        }
    }

    pub fn recover(&self, channel: &Channel, requeue: bool) -> Result<AMQPClass, Fault> {
        require(requeue, Code::NotImplemented, "requeue=false")?;
        self.requeue_all(channel);
        Ok(method!(basic::RecoverOk {}))
    }

    pub fn requeue_all(&self, channel: &Channel) {
        channel
            .unacknowledged
            .take()
            .into_values()
            .for_each(|it| self.apply_verdict(channel, it, Verdict::Return));
    }

    /// Adds to what [`Session::send_settlements`] will say.
    #[inline]
    pub fn settle(&self, subscription: &Rc<Subscription>, add: impl FnOnce(&mut Settlement)) {
        add(subscription.settlement.borrow_mut().get_or_insert_with(|| {
            self.unsettled.borrow_mut().push(subscription.clone());
            Settlement::default()
        }));
    }

    pub fn send_settlements(&self) {
        for it in self.unsettled.borrow_mut().drain(..) {
            self.broker.settle_letters(
                &it.mailbox,
                (self.peer, it.number),
                it.settlement.take().unwrap_or_default(),
            );
        }
    }
}
