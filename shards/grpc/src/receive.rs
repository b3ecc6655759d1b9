//! Receiving: a POP, whose messages are converted, or are dead letters if they have had all their attempts.

use std::cell::Cell;
use std::future::poll_fn;
use std::hash::BuildHasher;
use std::pin::pin;

use futures_util::future::join_all;
use kerolox_broker::{Actions, Group, MAX_WAIT_MS};
use kerolox_messaging::filter::RequestFilter;
use kerolox_messaging::{Leased, Pop, Popped, Refused};
use kerolox_proto::framing::push;
use kerolox_proto::{Message, ReceiveMessageRequest, ReceiveMessageResponse, Status, Time, code};
use kerolox_runtime::Now;
use kerolox_wire::code::response;
use kerolox_wire::names::RETRY_PREFIX;
use kerolox_wire::record::Record;

use crate::calls::{Call, reply};
use crate::clients::{Client, filter_of};
use crate::outgoing;
use crate::receipts::{Receipt, invisible_ms};
use crate::renewals::{LEASE_MS, Lease};
use crate::status::{Failed, require};
use crate::telemetry::{POLLING, PUSHED};
use crate::transport::Output;

/// Apache's. A lease can be shortened afterwards.
const LEAST_INVISIBLE_MS: u64 = 10_000;
const USUAL_REQUEST_TIMEOUT_MS: u64 = 3_000;
/// Bodies grow as they are decompressed, so what is past this is left for the next receive.
const REPLY_BYTES: usize = 4 << 20;
/// About what a receipt and a digest add to a record.
const ADDED_BYTES: usize = 64;

/// It is worth waiting for messages while there is room for this much.
const SHORT_REPLY_BYTES: usize = 32 << 10;

/// What a receive has asked for.
struct Order<'a> {
    pop: Pop,
    group: Group,
    client: &'a Client,
    is_renewed: bool,
    attempt: Option<u64>,
}

impl Call {
    pub async fn receive(
        &self,
        request: ReceiveMessageRequest,
        output: &mut Output,
    ) -> Result<Vec<u8>, Failed> {
        let client = self.client()?;
        let mut order = self.order(&client, request).await?;
        let (until_ms, is_cancelled) = (self.started_ms + order.pop.wait_ms, Cell::new(false));
        let mut receiving = pin!(async {
            loop {
                order.pop.wait_ms = until_ms.saturating_sub(Now::read().steady_ms);
                let is_wanted = || self.check_wanted(is_cancelled.get());
                let Some(popped) = self.session.messaging.pop(&order.pop, is_wanted).await? else {
                    return Ok(reply(Status::new(code::MESSAGE_NOT_FOUND, "no new message")));
                };
                if let Some(framed) = self.deliver(&order, &popped, &is_cancelled).await? {
                    return Ok(framed);
                }
            }
        });
        // It is left to end by itself, so that it hands back whatever it has been lent.
        poll_fn(|context| {
            if !is_cancelled.get() {
                is_cancelled.set(output.poll_cancelled(context).is_ready());
            }
            receiving.as_mut().poll(context)
        })
        .await
    }

    fn check_wanted(&self, is_cancelled: bool) -> Result<(), Refused> {
        let unwanted = |reason| Refused::new(response::SERVICE_NOT_AVAILABLE, reason);
        if is_cancelled {
            return Err(unwanted("the call has been cancelled".to_owned()));
        }
        self.session.check_room_for(SHORT_REPLY_BYTES).map_err(|status| unwanted(status.message))
    }

    async fn order<'a>(
        &self,
        client: &'a Client,
        request: ReceiveMessageRequest,
    ) -> Result<Order<'a>, Failed> {
        let (session, messaging) = (&self.session, &self.session.messaging);
        let (queue, is_renewed) = (request.message_queue.unwrap_or_default(), request.auto_renew);
        let (name, topic) = (self.group(&request.group)?, self.topic(&queue.topic, Actions::SUB)?);
        let duration_ms = match is_renewed {
            true => LEASE_MS,
            false => invisible_ms(request.invisible_duration, LEAST_INVISIBLE_MS)?,
        };
        require(request.batch_size > 0, code::BAD_REQUEST, "the batch size must be 1 or more")?;
        let wanted = filter_of(request.filter_expression);
        let filter =
            RequestFilter::parse(wanted.0, &wanted.1, &mut session.selectors.borrow_mut())?
                .map_err(|reason| Failed::new(code::ILLEGAL_FILTER_EXPRESSION, reason))?;
        let (topic, group) =
            (messaging.readable_topic(topic)?, messaging.consuming_group(name).await?);
        let manner = if is_renewed { PUSHED } else { POLLING };
        self.subscribe(client, ((name, group.id), manner), &topic.name, &wanted).await?;

        let attempt = Some(&request.attempt_id).filter(|id| is_renewed && !id.is_empty());
        let attempt = attempt.map(|id| foldhash::quality::FixedState::default().hash_one(id));
        let mut renewals = client.renewals.borrow_mut();
        attempt.into_iter().for_each(|attempt| renewals.end_attempt(attempt, &messaging.broker));
        let reason = "this consumer has 20,000 messages that it has not finished with";
        require(!renewals.is_full(), code::TOO_MANY_REQUESTS, reason)?;

        // Only a FIFO push consumer asks each queue. Any other names one to pick its broker.
        let all = 0..topic.settings.read_queues as usize;
        let own = usize::try_from(queue.id).ok().filter(|id| all.contains(id));
        let own = own.filter(|_| is_renewed && group.settings.ordered);
        let retries = messaging.broker.catalog().topic(&format!("{RETRY_PREFIX}{name}")).cloned();
        let pop = Pop {
            peer: client.peer,
            group: group.id,
            group_name: name.to_owned(),
            queues: own.map_or(all, |id| id..id + 1),
            retries: retries.filter(|it| it.settings.readable && it.name != topic.name),
            topic,
            filter,
            declined_token: Pop::declined_token((wanted.0, &*wanted.1)),
            records: request.batch_size as u32,
            duration_ms,
            ordered: group.settings.ordered,
            from_start: false,
            wait_ms: self.wait_ms(client, request.long_polling_timeout),
        };
        Ok(Order { pop, group, client, is_renewed, attempt })
    }

    /// A client's deadline is its wait and its request timeout together. Older ones send only the deadline.
    fn wait_ms(&self, client: &Client, asked: Option<Time>) -> u64 {
        let margin_ms = client.request_timeout_ms.get().unwrap_or(USUAL_REQUEST_TIMEOUT_MS) / 2;
        let most_ms = self.deadline_ms().map(|ms| (ms - self.started_ms).saturating_sub(margin_ms));
        let asked_ms = asked.map(|it| it.ms().max(0) as u64);
        asked_ms.into_iter().chain(most_ms).min().unwrap_or(0).min(MAX_WAIT_MS)
    }

    /// The framed reply, unless none of the messages is for the client.
    async fn deliver(
        &self,
        order: &Order<'_>,
        popped: &Popped,
        is_cancelled: &Cell<bool>,
    ) -> Result<Option<Vec<u8>>, Failed> {
        let (broker, group) = (&self.session.messaging.broker, &order.group);
        let lease = |leased: &Leased| Lease {
            place: popped.place,
            group: group.id,
            offset: leased.offset,
            token: popped.token,
        };
        let (mut spent, mut live) = (Vec::new(), Vec::new());
        for leased in &popped.messages {
            let Some(record) = Record::parse(leased.record.bytes()) else { continue };
            // Elsewhere, the count in a record is of another group's failures.
            let earlier = if popped.is_retry { record.reconsume_times.max(0) as u32 } else { 0 };
            let attempt = leased.deliveries.saturating_add(earlier);
            match attempt.saturating_sub(1) > group.settings.max_retries {
                true => spent.push((lease(leased), record, attempt - 1)),
                false => live.push((lease(leased), record, attempt, &leased.record)),
            }
        }
        self.bury_all(order, spent).await;

        let (mut framed, mut sent, mut unreadable) = (reply(Status::ok()), Vec::new(), Vec::new());
        framed.reserve(live.iter().map(|(_, record, ..)| record.length + ADDED_BYTES).sum());
        let mut live = live.into_iter();
        while framed.len() < REPLY_BYTES
            && unreadable.is_empty()
            && let Some((lease, record, attempt, stored)) = live.next()
        {
            match outgoing::message(&record, stored, order.client.language.get()) {
                Some(message) => {
                    let message = Some(leased(message, order, (popped, lease), attempt));
                    push(&ReceiveMessageResponse { message, ..Default::default() }, &mut framed);
                    sent.push(lease);
                }
                None => {
                    tracing::warn!(topic = %order.pop.topic.name, offset = lease.offset, "a body cannot be decompressed for a gRPC client, and is a dead letter; check its producer");
                    unreadable.push((lease, record, attempt));
                }
            }
        }
        live.for_each(|(lease, ..)| lease.hand_back(broker));
        self.bury_all(order, unreadable).await;
        if sent.is_empty() {
            return Ok(None);
        }
        let now = Now::read();
        let is_late =
            self.deadline_ms().is_some_and(|ms| now.steady_ms >= ms) || is_cancelled.get();
        let checked = self.session.check_room_for(framed.len()).map_err(Failed::from);
        if let Err(failed) = checked.and(self.check_wanted(is_late).map_err(Failed::from)) {
            sent.into_iter().for_each(|lease| lease.hand_back(broker));
            return Err(failed);
        }
        if order.is_renewed {
            let mut renewals = order.client.renewals.borrow_mut();
            sent.into_iter().for_each(|lease| renewals.add(lease, order.attempt, now.steady_ms));
        }
        let delivery_timestamp = Some(Time::from_ms(now.wall_ms as i64));
        push(&ReceiveMessageResponse { delivery_timestamp, ..Default::default() }, &mut framed);
        Ok(Some(framed))
    }

    /// One that cannot be stored keeps its lease, and comes up again when that ends.
    async fn bury_all(&self, order: &Order<'_>, dead: Vec<(Lease, Record<'_>, u32)>) {
        let (session, group) = (&self.session, (&*order.pop.group_name, &order.group));
        join_all(dead.into_iter().map(|(lease, record, attempts)| {
            session.messaging.bury(group, (lease.place, record), attempts, session.hosts.store)
        }))
        .await;
    }
}

fn leased(
    mut message: Message,
    order: &Order,
    (popped, lease): (&Popped, Lease),
    attempt: u32,
) -> Message {
    // A client acknowledges it under this name, so one that reads a retry topic must be given that.
    if !popped.is_retry && order.pop.topic.name.starts_with(RETRY_PREFIX) {
        message.topic.get_or_insert_default().name = order.pop.topic.name.to_string();
    }
    let (system, duration_ms) =
        (message.system_properties.get_or_insert_default(), order.pop.duration_ms);
    let receipt = Receipt {
        is_retry: popped.is_retry,
        queue_id: popped.queue_id as u32,
        queue: lease.place.queue.0,
        offset: lease.offset,
        token: lease.token,
        duration_ms: (!order.is_renewed).then_some(duration_ms),
    };
    system.receipt_handle = Some(receipt.text());
    system.delivery_attempt = Some(attempt.try_into().unwrap_or(i32::MAX));
    system.invisible_duration = Some(Time::from_ms(duration_ms as i64));
    message
}
