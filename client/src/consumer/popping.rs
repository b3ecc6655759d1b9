//! The task that pops one topic's messages from one broker, and acknowledges each.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use kerolox_wire::code::{request, response};
use kerolox_wire::properties::{self, POP_CK};
use kerolox_wire::record::{self, Record};
use kerolox_wire::{Frame, FrameWriter, Refusal};

use super::claim::{Claim, DEAD};
use super::handling::{Handler, Handling, Outcome};
use super::pulling::{HELD_BYTES, within_grace};
use crate::delivery::{Origin, Parcel, Sealed};
use crate::source::{AT_ONCE, LONG_POLL};
use crate::{Error, Position, Queue, epoch_ms};

const ANY_QUEUE: i32 = -1;
/// Apache refuses to be asked for more.
const MESSAGES_PER_POP: usize = 32;
/// For a message that this member leaves to the others.
const RETURN_DELAY: Duration = Duration::from_secs(1);

pub(super) async fn run<H: Handler>(
    claim: Arc<Claim>,
    handling: Arc<Handling<H>>,
    invisible: Duration,
) -> Result<(), Error> {
    let (most_running, mut held_bytes) = (claim.member.settings.concurrency, 0);
    let (mut running, mut popping) = (FuturesUnordered::new(), std::pin::pin!(Fuse::terminated()));
    loop {
        if popping.is_terminated() && running.len() <= most_running / 2 && held_bytes < HELD_BYTES {
            let (count, claim) = ((most_running - running.len()).min(MESSAGES_PER_POP), &claim);
            popping.set(claim.insist(move || pop(claim, count, invisible)).fuse());
        }
        tokio::select! {
            () = claim.ending.cancelled() => break,
            Some(bytes) = running.next() => held_bytes -= bytes,
            popped = &mut popping => {
                for (message, lease) in popped {
                    let bytes = message.held_bytes();
                    held_bytes += bytes;
                    running.push(settle(&claim, &handling, message, lease, invisible).map(move |()| bytes));
                }
            }
        }
    }
    // What is not finished by then comes back by itself.
    within_grace(&claim, running.count()).await;
    Ok(())
}

async fn pop(
    claim: &Claim,
    count: usize,
    invisible: Duration,
) -> Result<Vec<(Sealed, Lease)>, Error> {
    let (source, queue) = (&claim.source, claim.queue());
    let route = source.name_servers.route(&queue.topic).await?;
    let write = |frame: FrameWriter| {
        frame
            .text("consumerGroup", &source.group)
            .text("topic", &queue.topic)
            .number("queueId", ANY_QUEUE)
            .number("maxMsgNums", count)
            .number("invisibleTime", invisible.as_millis())
            .number("pollTime", LONG_POLL.as_millis())
            .number("bornTime", epoch_ms(SystemTime::now()))
            .number("initMode", u8::from(claim.member.start_in(&queue.topic) == Position::End))
            .text("expType", source.filter.kind)
            .text("exp", &source.filter.expression)
            .finish(&[]);
    };
    let asked = Instant::now();
    let received = source
        .pool
        .poll(route.master(&queue.broker)?, request::POP_MESSAGE, LONG_POLL, write)
        .await?;
    received.read(|reply| {
        let read = |record: Option<Record>| {
            let record = record.ok_or_else(|| Error::bad_reply("a record is malformed"))?;
            let origin = Origin {
                queue: Queue { id: record.queue_id, ..queue.clone() },
                namespace: source.origin.namespace.clone(),
            };
            let parcel = Parcel { origin: origin.into(), bytes: received.0.clone() };
            Ok((Sealed::new(parcel.into(), &record), Lease::of(&record, reply, claim)?))
        };
        match reply.head.code {
            response::SUCCESS => record::iter(reply.body).map(read).collect(),
            // Apache says this at once to a client whose clock is far behind its own.
            response::POLLING_TIMEOUT | response::PULL_NOT_FOUND if asked.elapsed() >= AT_ONCE => {
                Ok(Vec::new())
            }
            _ => Err(Refusal::from_reply(reply).into()),
        }
    })
}

async fn settle<H: Handler>(
    claim: &Claim,
    handling: &Handling<H>,
    message: Sealed,
    mut lease: Lease,
    invisible: Duration,
) {
    let (settings, delivery) = (&claim.member.settings, &message.delivery);
    let outcome = if claim.source.filter.lets_through(delivery.raw_properties()) {
        let attempt = handling.attempt(claim, &message);
        keep_leased(claim, &mut lease, invisible, attempt).await
    } else {
        Outcome::Done
    };
    let ending = async {
        match outcome {
            Outcome::Done => lease.acknowledge(claim).await,
            Outcome::Left => lease.change(claim, RETURN_DELAY, true).await,
            Outcome::Failed if settings.is_spent(delivery.retries) => {
                claim.send_back(delivery, DEAD).await?;
                lease.acknowledge(claim).await
            }
            Outcome::Failed => {
                lease.change(claim, settings.retry_delay_after(delivery.retries), false).await
            }
        }
    };
    if let Err(error) = ending.await {
        tracing::warn!(queue = %delivery.queue(), offset = delivery.offset, %error, "a message will come back");
    }
}

/// Extends the lease for as long as `work` goes on.
async fn keep_leased<T>(
    claim: &Claim,
    lease: &mut Lease,
    invisible: Duration,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(futures_util::future::maybe_done(work));
    loop {
        // An extension is never cut short, since its reply has the only receipt that then counts.
        if tokio::time::timeout(invisible / 2, &mut work).await.is_err() {
            let mut extension = Box::pin(lease.change(claim, invisible, true));
            let extended = tokio::select! {
                extended = &mut extension => extended,
                () = &mut work => extension.await,
            };
            _ = extended.inspect_err(|error| tracing::warn!(%error, "cannot extend a lease"));
        }
        if let Some(output) = work.as_mut().take_output() {
            return output;
        }
    }
}

/// What a broker knows a lent message by.
struct Lease {
    first_offset: u64,
    pop_time: u64,
    invisible_ms: u64,
    revive_queue: i32,
    /// 0, or which kind of retry topic Apache has moved it to.
    retry_kind: u8,
    queue_id: u32,
    offset: u64,
}

impl Lease {
    fn of(record: &Record, reply: &Frame, claim: &Claim) -> Result<Self, Error> {
        if let Some(receipt) = properties::get(record.properties, POP_CK) {
            return Self::parse(&String::from_utf8_lossy(receipt))
                .ok_or_else(|| Error::bad_reply("a receipt is malformed"));
        }
        let is_retry = record.topic != claim.queue().topic.as_bytes();
        let retry_kind = u8::from(is_retry) + u8::from(is_retry && record.topic.contains(&b'+'));
        let (fields, prefix) = (reply.fields, format!("{retry_kind} {} ", record.queue_id));
        let starts = fields.optional_text("startOffsetInfo")?.unwrap_or_default();
        let first_offset =
            starts.split(';').find_map(|start| start.strip_prefix(&prefix)?.parse().ok());
        Ok(Self {
            first_offset: first_offset.unwrap_or(record.queue_offset),
            pop_time: fields.value("popTime")?,
            invisible_ms: fields.value("invisibleTime")?,
            revive_queue: fields.value("reviveQid")?,
            retry_kind,
            queue_id: record.queue_id,
            offset: record.queue_offset,
        })
    }

    fn parse(receipt: &str) -> Option<Self> {
        let [
            first_offset,
            pop_time,
            invisible_ms,
            revive_queue,
            retry_kind,
            _broker,
            queue_id,
            offset,
        ] = Vec::from_iter(receipt.split(' ')).try_into().ok()?;
        Some(Self {
            first_offset: first_offset.parse().ok()?,
            pop_time: pop_time.parse().ok()?,
            invisible_ms: invisible_ms.parse().ok()?,
            revive_queue: revive_queue.parse().ok()?,
            retry_kind: retry_kind.parse().ok()?,
            queue_id: queue_id.parse().ok()?,
            offset: offset.parse().ok()?,
        })
    }

    fn write<'out>(&self, frame: FrameWriter<'out>, claim: &Claim) -> FrameWriter<'out> {
        let Self {
            first_offset,
            pop_time,
            invisible_ms,
            revive_queue,
            retry_kind,
            queue_id,
            offset,
        } = self;
        let (Queue { topic, broker, .. }, group) = (claim.queue(), &claim.source.group);
        let topic = match retry_kind {
            0 => topic.to_string(),
            1 => format!("%RETRY%{group}_{topic}"),
            _ => format!("%RETRY%{group}+{topic}"),
        };
        let receipt = format!(
            "{first_offset} {pop_time} {invisible_ms} {revive_queue} {retry_kind} {broker} {queue_id} {offset}"
        );
        frame
            .text("consumerGroup", group)
            .text("topic", &topic)
            .number("queueId", *queue_id)
            .number("offset", *offset)
            .text("extraInfo", &receipt)
    }

    async fn acknowledge(&self, claim: &Claim) -> Result<(), Error> {
        let write = |frame: FrameWriter| self.write(frame, claim).finish(&[]);
        claim.source.call_master(request::ACK_MESSAGE, write).await?.success(|_| Ok(()))
    }

    /// If it `is_untried`, its return does not count as a retry.
    async fn change(
        &mut self,
        claim: &Claim,
        invisible: Duration,
        is_untried: bool,
    ) -> Result<(), Error> {
        let write = |frame: FrameWriter| {
            self.write(frame, claim)
                .number("invisibleTime", invisible.as_millis())
                .boolean("suspend", is_untried)
                .finish(&[])
        };
        claim.source.call_master(request::CHANGE_MESSAGE_INVISIBLETIME, write).await?.success(
            |reply| {
                (self.first_offset, self.pop_time) = (self.offset, reply.fields.value("popTime")?);
                (self.invisible_ms, self.revive_queue) =
                    (reply.fields.value("invisibleTime")?, reply.fields.value("reviveQid")?);
                Ok(())
            },
        )
    }
}
