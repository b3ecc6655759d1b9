//! Leases records to a member, and finds the batches that they are in.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kafka_protocol::messages::ShareFetchRequest;
use kafka_protocol::messages::share_fetch_response::{AcquiredRecords, PartitionData};
use kerolox_broker::{Borrow, Catch, Fetch, Lent, Limits, MAX_WAIT_MS, Place, Start, Want};
use kerolox_runtime::{Now, unless};

use super::{Held, Partition, ShareSession};
use crate::fault::{Code, Fault, Outcome};
use crate::fetch::MAX_WORK_BYTES;
use crate::repacking;
use crate::requests::Call;

/// Of one reply, but for the batches that its records are part of.
const MAX_RECORDS: u32 = 2_000;
const MAX_BYTES: usize = 2 << 20;

impl Call<'_> {
    /// From one of the session's partitions.
    pub(super) async fn acquire(
        &self,
        session: &mut ShareSession,
        request: &ShareFetchRequest,
        answers: &mut BTreeMap<Partition, PartitionData>,
    ) {
        let (mut partitions, mut places, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (partition, place) in self.places_of(session) {
            match place {
                Ok(place) => _ = (partitions.push(partition), places.push(place)),
                Err(fault) => failures.push((partition, Err::<(), _>(fault))),
            }
        }
        let wait_ms = if self.may_wait { request.max_wait_ms.max(0) as u64 } else { 0 };
        if places.is_empty() {
            // Or its client would spin.
            let deadline_ms = Now::read().steady_ms + wait_ms.min(MAX_WAIT_MS);
            let is_over =
                || self.messaging.broker.is_stopping() || Now::read().steady_ms >= deadline_ms;
            unless(is_over, std::future::pending::<()>()).await;
        }
        let limits = Limits {
            records: (request.max_records as u32).min(MAX_RECORDS),
            bytes: (request.max_bytes.max(1) as usize).min(MAX_BYTES),
        };
        let (broker, sharing) = (&self.messaging.broker, session.group.settings.sharing);
        let is_owed = |((id, _), place): &(&Partition, &Place)| {
            let interest = session
                .topic_names
                .get(id)
                .and_then(|name| broker.catalog().interest(session.group.id, name));
            interest.is_some_and(|it| it.predates(**place))
        };
        let owed = BTreeSet::from_iter(
            partitions.iter().zip(&places).filter(is_owed).map(|(_, it)| it.queue),
        );
        let terms = |place: Place| Borrow {
            group: session.group.id,
            filter: Default::default(),
            limits,
            token: session.token,
            declined_token: u64::MAX,
            duration_ms: sharing.lease_ms.into(),
            ordered: false,
            start: if sharing.from_start || owed.contains(&place.queue) {
                Start::First
            } else {
                Start::Last
            },
        };
        match broker.borrow(self.peer, &places, wait_ms, terms, || true).await {
            Ok(None) => {}
            Ok(Some((at, lent))) => {
                let answer = answers.entry(partitions[at]).or_default();
                let delivered = self
                    .deliver(session, (partitions[at], places[at]), (lent, limits.bytes), answer)
                    .await;
                failures.push((partitions[at], delivered));
            }
            Err(error) => {
                failures.extend(partitions.iter().map(|&it| (it, Err(error.clone().into()))))
            }
        }
        for (partition, outcome) in failures {
            // Clients fetch again after this one, and give up on those.
            let outcome = outcome.map_err(|fault| match fault.code {
                Code::RequestTimedOut | Code::NotEnoughReplicas => {
                    Fault { code: Code::KafkaStorageError, ..fault }
                }
                _ => fault,
            });
            let answer = answers.entry(partition).or_default();
            (answer.error_code, answer.error_message) = (outcome.code(), outcome.reason());
        }
    }

    /// After a failure the leases run out.
    async fn deliver(
        &self,
        session: &mut ShareSession,
        (partition, place): (Partition, Place),
        (lent, limit_bytes): (Lent, usize),
        answer: &mut PartitionData,
    ) -> Result<(), Fault> {
        let most = session.group.settings.max_retries.saturating_add(1);
        let (mut live, dead): (Vec<_>, Vec<_>) =
            lent.messages.iter().partition(|&&(_, deliveries)| deliveries <= most);
        join_all(dead.into_iter().map(|(offset, _)| self.bury(session, (place, offset), most)))
            .await;
        live.sort_unstable();
        let lent_bytes: usize = lent.parts.iter().map(|it| it.bytes().len()).sum();
        let offsets = Vec::from_iter(live.iter().map(|it: &(u64, u32)| it.0));
        let (batches, count) = self
            .batches_with(place, &offsets, (lent_bytes / lent.messages.len(), limit_bytes))
            .await?;
        join_all(
            offsets[count..]
                .iter()
                .map(|&offset| self.change_lease(session, (place, offset), 0, true)),
        )
        .await;
        live.truncate(count);

        let (now_ms, lease_ms) =
            (Now::read().steady_ms, u64::from(session.group.settings.sharing.lease_ms));
        // A late acknowledgement still counts, but those that never come must not pile up.
        session.held.retain(|_, held| {
            held.records.retain(|_, &mut (_, lent_ms)| now_ms < lent_ms + 2 * lease_ms);
            !held.records.is_empty()
        });
        let held =
            session.held.entry(partition).or_insert(Held { place, records: BTreeMap::new() });
        held.records
            .extend(live.iter().map(|&(offset, deliveries)| (offset, (deliveries, now_ms))));
        let acquired = |run: &[(u64, u32)]| {
            AcquiredRecords::default()
                .with_first_offset(run[0].0 as i64)
                .with_last_offset(run[run.len() - 1].0 as i64)
                .with_delivery_count(run[0].1.try_into().unwrap_or(i16::MAX))
        };
        answer.acquired_records =
            live.chunk_by(|a, b| (a.0 + 1, a.1) == *b).map(acquired).collect();
        answer.records = Some(batches.into());
        Ok(())
    }

    /// The batches as they were sent, which a client picks its records out of, and how many of the offsets they reach.
    async fn batches_with(
        &self,
        place: Place,
        offsets: &[u64],
        (record_bytes, limit_bytes): (usize, usize),
    ) -> Result<(Vec<u8>, usize), Fault> {
        let (mut batches, mut count, mut work_bytes) = (Vec::new(), 0, MAX_WORK_BYTES);
        while let Some(&offset) =
            offsets.get(count).filter(|_| batches.len() < limit_bytes && work_bytes > 0)
        {
            let run =
                offsets[count..].iter().zip(offset..).take_while(|&(&it, next)| it == next).count();
            let bytes = run * record_bytes;
            let fetch = Fetch { peer: self.peer, takes_unstable: false, bytes, wants_more: false };
            let fetched = self
                .wait_for(fetch, &[Want { place, offset, bytes }], (1, 0))
                .await
                .pop()
                .ok_or_else(Fault::unreadable)?;
            let Catch::Records { whole, .. } = fetched?.catch else { break };
            let (parts, reached) = repacking::batches(whole, (offset, bytes), &mut work_bytes)?;
            if reached <= offset {
                break;
            }
            parts.iter().for_each(|part| batches.extend_from_slice(part.bytes()));
            count = offsets.partition_point(|&it| it < reached);
        }
        Ok((batches, count))
    }
}
