//! What a consumer does with a message that it has received: acknowledge it, hide it for longer, or give up on it.

use bytes::Bytes;
use futures_util::future::join_all;
use kerolox_broker::Actions;
use kerolox_messaging::stored;
use kerolox_proto::framing::frame;
use kerolox_proto::{
    AckMessageEntry, AckMessageRequest, AckMessageResponse, AckMessageResultEntry,
    ChangeInvisibleDurationRequest, ChangeInvisibleDurationResponse,
    ForwardMessageToDeadLetterQueueRequest, Resource, Status, Time, code, name_of,
};
use kerolox_runtime::{Now, spawn};
use kerolox_wire::names::RETRY_PREFIX;
use prost::Message;

use crate::calls::{Call, reply};
use crate::renewals::{LEASE_MS, Lease};
use crate::status::{Failed, require};
use crate::transport::Output;

/// Apache's.
const MAX_INVISIBLE_MS: u64 = 12 * 3_600_000;
const MAX_ENTRIES: usize = 1_024;
const USUAL_RECEIPT_BYTES: usize = 48;

/// An entry of an acknowledgement, with the lease that it names.
type Named = (Result<Lease, Failed>, AckMessageEntry);

/// It names a lease in full, so it is good on any connection, and after a restart or a failover.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Receipt {
    /// Whether the queue is in the group's retry topic.
    pub is_retry: bool,
    pub queue_id: u32,
    /// Its id in the store, which a topic that is made again does not have.
    pub queue: u64,
    pub offset: u64,
    /// When the lease began, by the date.
    pub token: u64,
    /// `None` if the broker renews it.
    pub duration_ms: Option<u64>,
}

impl Receipt {
    pub fn text(self) -> String {
        let Self { is_retry, queue_id, queue, offset, token, duration_ms } = self;
        let mut text = String::with_capacity(USUAL_RECEIPT_BYTES);
        text.push(if is_retry { '1' } else { '0' });
        for number in [queue_id.into(), queue, offset, token].into_iter().chain(duration_ms) {
            text.extend([" ", itoa::Buffer::new().format(number)]);
        }
        text
    }

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(' ').map(str::parse::<u64>);
        let mut next = || numbers.next()?.ok();
        Some(Self {
            is_retry: next()? != 0,
            queue_id: next()?.try_into().ok()?,
            queue: next()?,
            offset: next()?,
            token: next()?,
            duration_ms: next(),
        })
    }
}

/// Applications look for Apache's words in these.
pub(crate) fn invisible_ms(duration: Option<Time>, least_ms: u64) -> Result<u64, Failed> {
    let (ms, code) = (duration.unwrap_or_default().ms(), code::ILLEGAL_INVISIBLE_TIME);
    let small = format_args!("the invisibleTime is too small: it is at least {least_ms} ms");
    require(ms >= least_ms as i64, code, small)?;
    require(
        ms <= MAX_INVISIBLE_MS as i64,
        code,
        "the invisibleTime is too large: it is at most 12 hours",
    )?;
    Ok(ms as u64)
}

/// Applications look for the code's name in it.
fn invalid(reason: &str) -> Failed {
    Failed::new(code::INVALID_RECEIPT_HANDLE, format_args!("INVALID_RECEIPT_HANDLE: {reason}"))
}

fn lost() -> Failed {
    invalid("the message has been acknowledged, or received again")
}

impl Call {
    /// The broker renews it no longer.
    fn lease_of(
        &self,
        (group, topic): (&Option<Resource>, &Option<Resource>),
        handle: &str,
    ) -> Result<(Receipt, Lease), Failed> {
        let (messaging, name) = (&self.session.messaging, self.group(group)?);
        let receipt = Receipt::parse(handle).ok_or_else(|| invalid("that is not a receipt"))?;
        let place = match receipt.is_retry {
            true => messaging.place(&format!("{RETRY_PREFIX}{name}"), receipt.queue_id),
            false => messaging.place(self.topic(topic, Actions::SUB)?, receipt.queue_id),
        };
        // Push consumers try again for ever after any other refusal.
        let (place, group) = (place.ok().filter(|it| it.queue.0 == receipt.queue))
            .zip(messaging.group_id(name).ok())
            .ok_or_else(|| invalid("its topic or group has been deleted"))?;
        if receipt
            .duration_ms
            .is_some_and(|ms| self.started_wall_ms > receipt.token.saturating_add(ms))
        {
            return Err(invalid("its invisible time has run out, so it will be received again"));
        }
        let lease = Lease { place, group, offset: receipt.offset, token: receipt.token };
        self.known_client().inspect(|client| client.renewals.borrow_mut().remove(&lease));
        Ok((receipt, lease))
    }

    pub fn acknowledge(mut self, request: Bytes, output: Output) {
        let (is_ordered, mut leases) = match self.leases_to_end(request) {
            Ok(found) => found,
            Err(failed) => return self.session.answer(Err(failed), output),
        };
        self.drop_headers();
        if let [(Ok(lease), _)] = leases[..]
            && !is_ordered
        {
            let (_, AckMessageEntry { message_id, receipt_handle }) = leases.remove(0);
            let entries = vec![AckMessageResultEntry {
                message_id,
                receipt_handle,
                status: Some(Status::ok()),
            }];
            let success = frame(&AckMessageResponse { status: Some(Status::ok()), entries });
            return self.acknowledge_with_others(lease, output, success);
        }
        spawn(async move {
            let framed = self.acknowledge_each(is_ordered, leases).await;
            self.session.answer(Ok(framed), output);
        });
    }

    /// With whether the group consumes in order.
    fn leases_to_end(&self, request: Bytes) -> Result<(bool, Vec<Named>), Failed> {
        let AckMessageRequest { group, topic, entries } = Message::decode(request)?;
        let reason = "an acknowledgement has 1 to 1,024 messages";
        require((1..=MAX_ENTRIES).contains(&entries.len()), code::BAD_REQUEST, reason)?;
        let lease_of = |entry: AckMessageEntry| {
            (self.lease_of((&group, &topic), &entry.receipt_handle).map(|it| it.1), entry)
        };
        let known = self.session.messaging.broker.catalog().group(name_of(&group));
        Ok((
            known.is_some_and(|it| it.settings.ordered),
            entries.into_iter().map(lease_of).collect(),
        ))
    }

    async fn acknowledge_each(&self, is_ordered: bool, leases: Vec<Named>) -> Vec<u8> {
        let (session, broker) = (&self.session, &self.session.messaging.broker);
        let acknowledge = async |(lease, AckMessageEntry { message_id, receipt_handle })| {
            let acknowledged = match lease {
                Ok(Lease { place, group, offset, .. }) if is_ordered => {
                    broker.acknowledge_in_order(place, group, offset).await.map_err(Failed::from)
                }
                Ok(Lease { place, group, offset, .. }) => {
                    broker.acknowledge(place, group, vec![offset]).await.map_err(Failed::from)
                }
                Err(failed) => Err(failed),
            };
            let status =
                acknowledged.map_or_else(|failed| session.noted(failed).status, |()| Status::ok());
            AckMessageResultEntry { message_id, receipt_handle, status: Some(status) }
        };
        let entries = join_all(leases.into_iter().map(acknowledge)).await;
        let code = |entry: &AckMessageResultEntry| entry.status.as_ref().map(|it| it.code);
        let status = match entries.array_windows().all(|[one, next]| code(one) == code(next)) {
            true => entries[0].status.clone(),
            false => Some(Status::new(code::MULTIPLE_RESULTS, "some of them have failed")),
        };
        frame(&AckMessageResponse { status, entries })
    }

    pub async fn change_invisible_time(
        &self,
        request: ChangeInvisibleDurationRequest,
    ) -> Result<Vec<u8>, Failed> {
        let changed = async {
            let duration_ms = invisible_ms(request.invisible_duration, 0)?;
            let (receipt, lease) =
                self.lease_of((&request.group, &request.topic), &request.receipt_handle)?;
            // A new token, so that no renewal that is on its way can undo this.
            let token = Now::read().wall_ms.max(lease.token.saturating_add(1));
            let broker = &self.session.messaging.broker;
            match lease.change(broker, (token, duration_ms), request.suspend).await? {
                true => Ok(Receipt { token, duration_ms: Some(duration_ms), ..receipt }),
                false => Err(lost()),
            }
        };
        // Clients take the handle from the reply even if it is a refusal.
        let (status, receipt_handle) = match changed.await {
            Ok(receipt) => (Status::ok(), receipt.text()),
            Err(failed) => (self.session.noted(failed).status, request.receipt_handle),
        };
        Ok(frame(&ChangeInvisibleDurationResponse { status: Some(status), receipt_handle }))
    }

    /// A FIFO push consumer makes its attempts itself, and then asks for this.
    pub async fn dead_letter(
        &self,
        request: ForwardMessageToDeadLetterQueueRequest,
    ) -> Result<Vec<u8>, Failed> {
        let (messaging, name) = (&self.session.messaging, self.group(&request.group)?);
        // Clients try again for ever after any refusal, and a message whose lease is lost comes again anyway.
        let lease = match self.lease_of((&request.group, &request.topic), &request.receipt_handle) {
            Err(failed) if failed.status.code == code::INVALID_RECEIPT_HANDLE => None,
            found => Some(found?.1),
        };
        if let Some(lease) = lease
            && lease.change(&messaging.broker, (lease.token, LEASE_MS), false).await?
            && let Some(found) = messaging.broker.message_at(lease.place, lease.offset).await?
        {
            let (group, attempts) =
                (messaging.group(name).await?, request.delivery_attempt.max(1) as u32);
            let dead = (lease.place, stored::record(&found)?);
            messaging.bury((name, &group), dead, attempts, self.session.hosts.store).await?;
        }
        Ok(reply(Status::ok()))
    }
}
