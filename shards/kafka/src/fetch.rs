//! Fetches. Their replies are written here and not by `kafka-protocol`, so that batches are sent from where they are.

use std::cell::Cell;

use bytes::BufMut;
use kafka_protocol::messages::FetchRequest;
use kerolox_broker::{Aborted, Catch, Fetch, Fetched, MAX_WAIT_MS, QueueSpan, Tally, Want};
use kerolox_runtime::net::Part;
use kerolox_runtime::{Now, next_tick, unless};

use crate::fault::{Code, Fault, Outcome};
use crate::produce::put_text;
use crate::reach::{Once, place_in};
use crate::repacking;
use crate::requests::Head;
use crate::session::{Closing, Session};

/// Of one reply's batches, but for its first.
const MAX_BYTES: usize = 8 << 20;
/// Once it has decompressed this much, a fetch converts no more, since it holds up its core.
pub const MAX_WORK_BYTES: usize = 8 << 20;
const READ_COMMITTED: i8 = 1;

/// What one partition is answered with.
#[derive(Default)]
struct Portion {
    span: QueueSpan,
    aborted: Vec<Aborted>,
    batches: Vec<Part>,
}

impl Session {
    pub async fn fetch(
        &self,
        head: Head,
        request: FetchRequest,
        may_wait: bool,
    ) -> Result<(), Closing> {
        let (mut asked, once) = (Vec::new(), Once::default());
        for wanted in &request.topics {
            let topic = self.readable_topic(&wanted.topic);
            asked.extend(wanted.partitions.iter().map(|it| {
                // A negative offset becomes one that is out of range.
                let (offset, bytes) =
                    (it.fetch_offset as u64, it.partition_max_bytes.max(0) as usize);
                Ok::<_, Fault>(Want {
                    place: once.check(place_in(&topic, it.partition)?)?,
                    offset,
                    bytes,
                })
            }));
        }
        let wants = Vec::from_iter(asked.iter().flatten().copied());
        let mut room_bytes = (request.max_bytes.max(1) as usize).min(MAX_BYTES);
        let wait_ms = if wants.len() < asked.len() || !may_wait {
            0
        } else {
            request.max_wait_ms.max(0) as u64
        };
        let (takes_unstable, least_bytes) =
            (request.isolation_level != READ_COMMITTED, request.min_bytes.max(0) as usize);
        let fetch = Fetch {
            peer: self.peer,
            takes_unstable,
            bytes: room_bytes,
            wants_more: least_bytes > 1,
        };
        let mut fetched = self.wait_for(fetch, &wants, (least_bytes, wait_ms)).await.into_iter();
        let (mut is_first, mut work_bytes) = (true, MAX_WORK_BYTES);
        let portions = asked.into_iter().map(|want| {
            let (want, Fetched { span, catch }) =
                (want?, fetched.next().expect("each is answered")?);
            let limit_bytes = want.bytes.min(room_bytes);
            match catch {
                Catch::OutOfRange => Err(Fault::new(Code::OffsetOutOfRange, "")),
                Catch::Records { mut whole, .. }
                    if is_first || whole.found.length_bytes <= limit_bytes && room_bytes > 0 =>
                {
                    let aborted = std::mem::take(&mut whole.aborted);
                    let (batches, next_offset) =
                        repacking::batches(whole, (want.offset, limit_bytes), &mut work_bytes)?;
                    let (messages, bytes) = (next_offset - want.offset, length_of(&batches) as u64);
                    self.messaging.broker.count_fetched(Tally { messages, bytes });
                    (room_bytes, is_first) =
                        (room_bytes.saturating_sub(length_of(&batches)), false);
                    Ok(Portion { span, aborted, batches })
                }
                _ => Ok(Portion { span, ..Portion::default() }),
            }
        });
        self.write_reply(head, &request, portions);
        Ok(())
    }

    /// Reads until there is enough, or something to tell, or the time is up.
    pub async fn wait_for(
        &self,
        fetch: Fetch,
        wants: &[Want],
        (least_bytes, wait_ms): (usize, u64),
    ) -> Vec<Result<Fetched, Fault>> {
        let broker = &self.messaging.broker;
        let (deadline_ms, awaits_disk) =
            (Now::read().steady_ms + wait_ms.min(MAX_WAIT_MS), Cell::new(false));
        let is_over =
            || broker.is_stopping() || !awaits_disk.get() && Now::read().steady_ms >= deadline_ms;
        self.has_fetched.set(true);
        loop {
            let fetched = broker.fetch(fetch, wants).await;
            let fetched =
                fetched.unwrap_or_else(|error| wants.iter().map(|_| Err(error.clone())).collect());
            let (mut found_bytes, mut is_enough) = (0, false);
            for one in &fetched {
                match one.as_ref().map(|it| &it.catch) {
                    Ok(Catch::Records { whole, is_all }) => {
                        (found_bytes, is_enough) =
                            (found_bytes + whole.found.length_bytes.max(1), is_enough || !is_all)
                    }
                    Ok(Catch::Nothing | Catch::Coming) => {}
                    Ok(Catch::OutOfRange) | Err(_) => is_enough = true,
                }
            }
            // The disk always answers, and a client that does not wait would otherwise spin.
            awaits_disk.set(
                found_bytes == 0
                    && fetched.iter().flatten().any(|it| matches!(it.catch, Catch::Coming)),
            );
            is_enough |= found_bytes >= least_bytes && !awaits_disk.get();
            if is_enough || is_over() || unless(is_over, self.readable.0.wait()).await.is_none() {
                return fetched.into_iter().map(|one| one.map_err(Fault::from)).collect();
            } else if found_bytes > 0 {
                // It is about to read all that again, which is not worth doing for each new message.
                next_tick().await;
            }
        }
    }

    fn write_reply(
        &self,
        head: Head,
        request: &FetchRequest,
        mut portions: impl Iterator<Item = Result<Portion, Fault>>,
    ) {
        // The fields, and each partition's batches with where among the fields they go.
        let (mut fields, mut inserts) = (Vec::with_capacity(256), Vec::new());
        [0, head.correlation_id, 0].into_iter().for_each(|it| fields.put_i32(it));
        if head.version >= 7 {
            // No error, and no session: the client then names every partition each time.
            fields.put_bytes(0, 6);
        }
        fields.put_i32(request.topics.len() as i32);
        for topic in &request.topics {
            put_text(&topic.topic, &mut fields);
            fields.put_i32(topic.partitions.len() as i32);
            for (wanted, portion) in topic.partitions.iter().zip(&mut portions) {
                fields.put_i32(wanted.partition);
                fields.put_i16(portion.code());
                let ends = |Portion { span, .. }: &Portion| {
                    [span.unstable_end, span.offsets.end, span.offsets.start].map(|it| it as i64)
                };
                let ends = portion.as_ref().map_or([-1; 3], ends);
                ends.into_iter()
                    .take(if head.version >= 5 { 3 } else { 2 })
                    .for_each(|it| fields.put_i64(it));
                let Portion { mut aborted, batches, .. } = portion.unwrap_or_default();
                aborted.retain(|_| request.isolation_level == READ_COMMITTED);
                fields.put_i32(aborted.len() as i32);
                aborted
                    .iter()
                    .flat_map(|it| [it.producer_id, it.first_offset as i64])
                    .for_each(|it| fields.put_i64(it));
                if head.version >= 11 {
                    // No other replica to read from.
                    fields.put_i32(-1);
                }
                fields.put_i32(length_of(&batches) as i32);
                inserts.extend((!batches.is_empty()).then_some((fields.len(), batches)));
            }
        }
        let length =
            fields.len() - 4 + inserts.iter().map(|(_, batches)| length_of(batches)).sum::<usize>();
        fields[..4].copy_from_slice(&(length as u32).to_be_bytes());
        let mut written = 0;
        for (at, batches) in inserts.into_iter().chain([(fields.len(), Vec::new())]) {
            self.connection.write(|out| {
                out.extend_from_slice(&fields[std::mem::replace(&mut written, at)..at])
            });
            self.connection.write_parts(batches);
        }
    }
}

fn length_of(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.bytes().len()).sum()
}
