//! One channel: opening and closing it, and which of its methods goes where.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use amq_protocol::protocol::{AMQPClass, access, basic, channel, confirm, exchange, queue, tx};
use kerolox_broker::Delivery;

use crate::acknowledging::{Unacknowledged, Verdict};
use crate::confirms::Confirms;
use crate::consuming::Subscription;
use crate::content::Incoming;
use crate::fault::{Code, Fault, require};
use crate::frames::{Payload, method};
use crate::replies::ReplyConsumer;
use crate::session::Session;
use crate::transactions::Transaction;

pub const PUBLISH: (u16, u16) = (60, 40);

pub(crate) struct Channel {
    pub number: u16,
    /// It has been told why, and all that it sends is dropped until it answers.
    pub is_closing: Cell<bool>,
    pub incoming: RefCell<Incoming>,
    pub confirms: Rc<Confirms>,
    pub transaction: RefCell<Option<Transaction>>,
    /// What an empty name stands for.
    pub last_queue: RefCell<Option<Arc<str>>>,

    /// By tag.
    pub subscriptions: RefCell<BTreeMap<String, Rc<Subscription>>>,
    pub reply_consumer: RefCell<Option<ReplyConsumer>>,
    /// For each consumer that starts from now on, and for all together. 0 is no limit.
    pub prefetch: Cell<u16>,
    pub shared_prefetch: Cell<u16>,
    /// What its consumers have been given, and have yet to be sent.
    pub waiting: RefCell<VecDeque<(Rc<Subscription>, Delivery)>>,
    pub last_tag: Cell<u64>,
    pub unacknowledged: RefCell<BTreeMap<u64, Unacknowledged>>,
}

impl Session {
    /// An error closes the connection.
    #[inline]
    pub async fn handle_frame(&self, number: u16, payload: Payload<'_>) -> Result<(), Fault> {
        let channel = self.channels.borrow().get(&number).cloned();
        let Some(channel) = channel else { return self.open_channel(number, payload) };
        let result = match payload {
            Payload::Method(AMQPClass::Channel(channel::AMQPMethod::CloseOk(_)))
                if channel.is_closing.get() =>
            {
                self.channels.borrow_mut().remove(&number);
                Ok(())
            }
            Payload::Method(AMQPClass::Channel(channel::AMQPMethod::Close(_)))
                if channel.is_closing.get() =>
            {
                self.writer(number).method(method!(channel::CloseOk {}));
                Ok(())
            }
            _ if channel.is_closing.get() => Ok(()),
            Payload::Method(method) if channel.incoming.borrow().is_idle() => {
                let id = (method.get_amqp_class_id(), method.get_amqp_method_id());
                self.handle_method(&channel, method).await.map_err(|fault| fault.about(id))
            }
            payload => {
                self.handle_content(&channel, payload).await.map_err(|fault| fault.about(PUBLISH))
            }
        };
        match result {
            Err(fault) if fault.closes_only_its_channel() => {
                Box::pin(self.close_channel(&channel)).await;
                let ((class_id, method_id), reply_code) = (fault.method, fault.code as u16);
                let close = method!(channel::Close {
                    reply_code,
                    reply_text: fault.text(),
                    class_id,
                    method_id
                });
                self.writer(number).method(close);
                Ok(())
            }
            result => result,
        }
    }

    fn open_channel(&self, number: u16, payload: Payload) -> Result<(), Fault> {
        match payload {
            Payload::Method(AMQPClass::Channel(channel::AMQPMethod::Open(_))) => {}
            // Both ends have closed it at once.
            Payload::Method(AMQPClass::Channel(channel::AMQPMethod::CloseOk(_))) => return Ok(()),
            _ => return Err(Fault::new(Code::ChannelError, "expected 'channel.open'")),
        }
        let most = self.terms.channels;
        let has_room = self.channels.borrow().len() < most.into();
        require(
            has_room,
            Code::NotAllowed,
            format_args!("a connection has at most {most} channels"),
        )?;
        let channel = Channel {
            number,
            confirms: Rc::new(Confirms::new(number, self.bell.clone())),
            is_closing: Cell::default(),
            incoming: RefCell::default(),
            transaction: RefCell::default(),
            last_queue: RefCell::default(),
            subscriptions: RefCell::default(),
            reply_consumer: RefCell::default(),
            prefetch: Cell::default(),
            shared_prefetch: Cell::default(),
            waiting: RefCell::default(),
            last_tag: Cell::default(),
            unacknowledged: RefCell::default(),
        };
        self.channels.borrow_mut().insert(number, channel.into());
        self.writer(number).method(method!(channel::OpenOk {}));
        Ok(())
    }

    async fn close_channel(&self, channel: &Channel) {
        self.until_stored().await;
        self.write_confirms();
        self.vacate(channel).await;
    }

    /// Gives back all that it holds.
    pub async fn vacate(&self, channel: &Channel) {
        channel.is_closing.set(true);
        channel.incoming.take();
        channel.reply_consumer.take();
        self.abandon_transaction(channel).await;
        let subscriptions = Vec::from_iter(channel.subscriptions.take().into_values());
        self.unsubscribe(channel, &subscriptions, || self.requeue_all(channel)).await;
    }

    #[inline]
    async fn handle_method(&self, channel: &Rc<Channel>, method: AMQPClass) -> Result<(), Fault> {
        use basic::AMQPMethod::{Ack, Nack, Publish, Reject};
        let verdict = |requeue| if requeue { Verdict::Return } else { Verdict::Reject };
        match method {
            AMQPClass::Basic(Publish(publish)) => self.begin_publish(channel, publish).await,
            AMQPClass::Basic(Ack(it)) => {
                self.acknowledge(channel, (it.delivery_tag, it.multiple), Verdict::Finish)
            }
            AMQPClass::Basic(Nack(it)) => {
                self.acknowledge(channel, (it.delivery_tag, it.multiple), verdict(it.requeue))
            }
            AMQPClass::Basic(Reject(it)) => {
                self.acknowledge(channel, (it.delivery_tag, false), verdict(it.requeue))
            }
            // Boxed, so that every connection does not carry their state.
            request => Box::pin(self.handle_request(channel, request)).await,
        }
    }

    /// It sees the effect of all that came before it.
    async fn handle_request(&self, channel: &Rc<Channel>, request: AMQPClass) -> Result<(), Fault> {
        self.send_settlements();
        self.until_stored().await;
        self.connection.room_for_output().await;
        let unless = |nowait: bool, answer| (!nowait).then_some(answer);
        let answer = match request {
            AMQPClass::Channel(channel::AMQPMethod::Close(_)) => {
                self.close_channel(channel).await;
                self.channels.borrow_mut().remove(&channel.number);
                Some(method!(channel::CloseOk {}))
            }
            AMQPClass::Channel(channel::AMQPMethod::Open(_)) => {
                return Err(Fault::new(Code::ChannelError, "second 'channel.open' seen"));
            }
            AMQPClass::Channel(channel::AMQPMethod::Flow(flow)) => {
                require(flow.active, Code::NotImplemented, "active=false")?;
                Some(method!(channel::FlowOk { active: true }))
            }
            AMQPClass::Access(access::AMQPMethod::Request(_)) => {
                Some(method!(access::RequestOk {}))
            }
            AMQPClass::Exchange(method) => match method {
                exchange::AMQPMethod::Declare(it) => {
                    unless(it.nowait, self.declare_exchange(&it).await?)
                }
                exchange::AMQPMethod::Delete(it) => {
                    unless(it.nowait, self.delete_exchange(&it).await?)
                }
                exchange::AMQPMethod::Bind(it) => unless(it.nowait, self.bind_exchange(&it).await?),
                exchange::AMQPMethod::Unbind(it) => {
                    unless(it.nowait, self.unbind_exchange(&it).await?)
                }
                _ => return Err(not_a_request()),
            },
            AMQPClass::Queue(method) => match method {
                queue::AMQPMethod::Declare(it) => {
                    unless(it.nowait, self.declare_queue(channel, &it).await?)
                }
                queue::AMQPMethod::Delete(it) => {
                    unless(it.nowait, self.delete_queue(channel, &it).await?)
                }
                queue::AMQPMethod::Purge(it) => unless(it.nowait, self.purge(channel, &it).await?),
                queue::AMQPMethod::Bind(it) => {
                    unless(it.nowait, self.bind_queue(channel, &it).await?)
                }
                queue::AMQPMethod::Unbind(it) => Some(self.unbind_queue(channel, &it).await?),
                _ => return Err(not_a_request()),
            },
            AMQPClass::Basic(method) => match method {
                basic::AMQPMethod::Qos(it) => Some(self.set_prefetch(channel, &it)),
                basic::AMQPMethod::Consume(it) => {
                    self.consume(channel, &it).await.map(|()| None)?
                }
                basic::AMQPMethod::Cancel(it) => unless(it.nowait, self.cancel(channel, &it).await),
                basic::AMQPMethod::CancelOk(_) => None,
                basic::AMQPMethod::Get(it) => self.get(channel, &it).await.map(|()| None)?,
                basic::AMQPMethod::Recover(it) => Some(self.recover(channel, it.requeue)?),
                basic::AMQPMethod::RecoverAsync(it) => {
                    self.recover(channel, it.requeue).map(|_| None)?
                }
                _ => return Err(not_a_request()),
            },
            AMQPClass::Confirm(confirm::AMQPMethod::Select(it)) => {
                unless(it.nowait, channel.select_confirms()?)
            }
            AMQPClass::Tx(tx::AMQPMethod::Select(_)) => Some(channel.select_transactions()?),
            AMQPClass::Tx(tx::AMQPMethod::Commit(_)) => Some(self.commit(channel).await?),
            AMQPClass::Tx(tx::AMQPMethod::Rollback(_)) => Some(self.roll_back(channel).await?),
            _ => return Err(not_a_request()),
        };
        answer.into_iter().for_each(|answer| self.writer(channel.number).method(answer));
        Ok(())
    }
}

fn not_a_request() -> Fault {
    Fault::new(Code::CommandInvalid, "a client does not send that method on a channel")
}
