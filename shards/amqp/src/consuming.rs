//! Starting and cancelling consumers, their prefetch, and taking one message at a time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::basic::{Cancel, Consume, Get, Qos};
use amq_protocol::types::ShortString;
use futures_util::future::join_all;
use kerolox_broker::post::{Letter, Mailbox};
use kerolox_broker::{Actions, Consumer, Delivery, Settlement};

use crate::acknowledging::{Unacknowledged, Verdict};
use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::{Lead, method};
use crate::session::Session;
use crate::{arguments, replies};

/// On one connection.
const MOST_CONSUMERS: usize = 16_384;
/// On one channel, of those that it has asked for one at a time.
const MOST_GOTTEN: usize = 1_000_000;
/// How much may be on its way from a queue to one consumer's socket. Past the first few, each has less.
const WINDOW_BYTES: usize = 1 << 20;
const WHOLE_WINDOWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Running,
    Ended,
}

/// A consumer. One that stands for a single `get` has the number 0.
pub struct Subscription {
    pub number: u64,
    pub channel: u16,
    pub tag: ShortString,
    pub mailbox: Arc<Mailbox>,
    pub acknowledges: bool,
    pub stage: Cell<Stage>,
    prefetch: Cell<u16>,
    /// How many letters it may have out, as the broker has been told.
    granted: Cell<u16>,
    pub settlement: RefCell<Option<Settlement>>,
}

impl Subscription {
    fn new(
        number: u64,
        channel: &Channel,
        (mailbox, tag): (Arc<Mailbox>, ShortString),
        no_ack: bool,
    ) -> Rc<Self> {
        let (stage, prefetch) = (Cell::new(Stage::Starting), channel.prefetch.clone());
        let (granted, settlement, channel) = (Cell::new(0), RefCell::default(), channel.number);
        Rc::new(Self {
            number,
            channel,
            tag,
            mailbox,
            acknowledges: !no_ack,
            stage,
            prefetch,
            granted,
            settlement,
        })
    }
}

impl Session {
    pub async fn consume(&self, channel: &Channel, request: &Consume) -> Result<(), Fault> {
        let tag = match request.consumer_tag.is_empty() {
            true => format!("amq.ctag-{:032x}", crate::random()).into(),
            false => request.consumer_tag.clone(),
        };
        let is_taken = channel.subscriptions.borrow().contains_key(tag.as_str())
            || channel.takes_replies_as(&tag);
        require(
            !is_taken,
            Code::NotAllowed,
            format_args!("attempt to reuse consumer tag '{tag}'"),
        )?;
        let answer = method!(basic::ConsumeOk { consumer_tag: tag.clone() });
        let answer = || (!request.nowait).then(|| self.writer(channel.number).method(answer));
        if request.queue.as_str() == replies::QUEUE {
            channel.take_replies(tag, request.no_ack)?;
            answer();
            return Ok(());
        }
        let has_room = self.subscriptions.borrow().len() < MOST_CONSUMERS;
        require(
            has_room,
            Code::PreconditionFailed,
            format_args!("a connection has at most {MOST_CONSUMERS} consumers"),
        )?;
        let mailbox = self.mailbox(channel, &request.queue, Actions::SUB)?;
        let priority = arguments::consumer_priority(
            &request.arguments,
            &self.describe("queue", &mailbox.name),
        )?;
        self.subscriptions_made.update(|count| count + 1);
        let number = self.subscriptions_made.get();
        let subscription =
            Subscription::new(number, channel, (mailbox.clone(), tag), request.no_ack);
        self.subscriptions.borrow_mut().insert(number, subscription.clone());
        let consumer =
            Consumer { peer: self.peer, number, priority, is_exclusive: request.exclusive };
        if let Err(error) = self.broker.consume(&mailbox, consumer).await {
            self.subscriptions.borrow_mut().remove(&number);
            return Err(self.fault_of(error, &mailbox.name));
        }
        answer();
        channel
            .subscriptions
            .borrow_mut()
            .insert(subscription.tag.to_string(), subscription.clone());
        if subscription.stage.replace(Stage::Running) == Stage::Ended {
            self.dismiss(&subscription);
        }
        let window_bytes =
            WINDOW_BYTES / self.subscriptions.borrow().len().div_ceil(WHOLE_WINDOWS).max(1);
        self.settle(&subscription, |settlement| settlement.credit.1 += window_bytes as i64);
        self.grant(channel, &subscription);
        Ok(())
    }

    pub fn set_prefetch(&self, channel: &Channel, request: &Qos) -> AMQPClass {
        let setting = if request.global { &channel.shared_prefetch } else { &channel.prefetch };
        setting.set(request.prefetch_count);
        for subscription in channel.subscriptions.borrow().values() {
            self.terms.is_py_amqp.then(|| subscription.prefetch.set(channel.prefetch.get()));
            self.grant(channel, subscription);
        }
        self.bell.ring_for(channel.number);
        method!(basic::QosOk {})
    }

    /// One with no limit gets the highest that it could have asked for.
    fn grant(&self, channel: &Channel, subscription: &Rc<Subscription>) {
        let limits = [subscription.prefetch.get(), channel.shared_prefetch.get()];
        let limit = limits
            .into_iter()
            .filter(|&it| it > 0 && subscription.acknowledges)
            .min()
            .unwrap_or(u16::MAX);
        let more = i64::from(limit) - i64::from(subscription.granted.replace(limit));
        self.settle(subscription, |settlement| settlement.credit.0 += more);
    }

    pub async fn cancel(&self, channel: &Channel, request: &Cancel) -> AMQPClass {
        let tag = &request.consumer_tag;
        channel.takes_replies_as(tag).then(|| channel.reply_consumer.take());
        let subscription = channel.subscriptions.borrow_mut().remove(tag.as_str());
        if let Some(subscription) = subscription {
            self.unsubscribe(channel, &[subscription], || {}).await;
        }
        method!(basic::CancelOk { consumer_tag: tag.clone() })
    }

    /// What they have not been sent goes back, with whatever `give_back` adds, before others take their places.
    pub async fn unsubscribe(
        &self,
        channel: &Channel,
        all: &[Rc<Subscription>],
        give_back: impl FnOnce(),
    ) {
        all.iter().for_each(|it| it.stage.set(Stage::Ended));
        join_all(all.iter().map(|it| self.broker.halt(&it.mailbox, (self.peer, it.number)))).await;
        self.sort_notices();
        self.forget_ended(channel, all);
        give_back();
        self.send_settlements();
        join_all(all.iter().map(|it| self.broker.cancel(&it.mailbox, (self.peer, it.number))))
            .await;
    }

    /// Its queue has been deleted.
    pub fn dismiss(&self, subscription: &Rc<Subscription>) {
        let channel = self.channels.borrow().get(&subscription.channel).cloned();
        let was_running = subscription.stage.replace(Stage::Ended) == Stage::Running;
        let Some(channel) = channel.filter(|it| was_running && !it.is_closing.get()) else {
            return;
        };
        channel.subscriptions.borrow_mut().remove(subscription.tag.as_str());
        self.forget_ended(&channel, std::slice::from_ref(subscription));
        if self.terms.hears_of_cancels {
            self.writer(channel.number).method(method!(basic::Cancel {
                consumer_tag: subscription.tag.clone(),
                nowait: true
            }));
        }
    }

    fn forget_ended(&self, channel: &Channel, ended: &[Rc<Subscription>]) {
        ended.iter().for_each(|it| _ = self.subscriptions.borrow_mut().remove(&it.number));
        channel.waiting.borrow_mut().retain(|(own, delivery)| {
            let stays = own.stage.get() != Stage::Ended;
            (!stays)
                .then(|| self.settle(own, |settlement| settlement.returned.push(delivery.ticket)));
            stays
        });
        self.bell.ring_for(channel.number);
    }

    pub async fn get(&self, channel: &Channel, request: &Get) -> Result<(), Fault> {
        let mailbox = self.mailbox(channel, &request.queue, Actions::SUB)?;
        let held = channel.transaction.borrow().as_ref().map_or(0, |it| it.verdicts.len());
        let has_room = held + channel.unacknowledged.borrow().len() < MOST_GOTTEN;
        require(
            has_room,
            Code::PreconditionFailed,
            format_args!("a channel has at most {MOST_GOTTEN} unacknowledged messages"),
        )?;
        let gotten =
            self.broker.get(&mailbox).await.map_err(|error| self.fault_of(error, &mailbox.name))?;
        let Some((delivery, left)) = gotten else {
            self.writer(channel.number).method(method!(basic::GetEmpty {}));
            return Ok(());
        };
        let subscription =
            Subscription::new(0, channel, (mailbox, ShortString::default()), request.no_ack);
        self.hand_over(
            channel,
            (subscription, delivery),
            Some(left.try_into().unwrap_or(u32::MAX)),
        );
        Ok(())
    }

    /// With how many are `left`, it answers a `get`.
    #[inline]
    pub fn hand_over(
        &self,
        channel: &Channel,
        (subscription, Delivery { ticket, is_repeat, record }): (Rc<Subscription>, Delivery),
        left: Option<u32>,
    ) {
        let tag = channel.next_tag();
        let lead = match left {
            Some(left) => Lead::GetOk { left, tag, is_repeat },
            None => Lead::Deliver { consumer: subscription.tag.as_str(), tag, is_repeat },
        };
        self.writer(channel.number).content(lead, &Letter::of(record.bytes()), Some(&record));
        self.settle(&subscription, |settlement| settlement.credit.1 += record.bytes().len() as i64);
        let sent = Unacknowledged { subscription, ticket };
        if sent.subscription.acknowledges {
            channel.unacknowledged.borrow_mut().insert(tag, sent);
        } else {
            self.apply_verdict(channel, sent, Verdict::Finish);
        }
    }
}

impl Channel {
    pub fn next_tag(&self) -> u64 {
        self.last_tag.update(|tag| tag + 1);
        self.last_tag.get()
    }
}
