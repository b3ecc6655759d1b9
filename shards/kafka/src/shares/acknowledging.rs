//! What becomes of the records that a member has had.

use std::collections::BTreeSet;

use futures_util::future::{join, join_all};
use kerolox_broker::{Extension, Place};
use kerolox_messaging::stored;
use kerolox_runtime::Now;

use super::{Partition, ShareSession};
use crate::fault::{Code, Fault, require};
use crate::session::Session;

const GAP: i8 = 0;
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
const RENEW: i8 = 4;

/// Ranges of offsets, each with one verdict for all of it, or one for each offset.
pub(super) type Verdicts<'a> = Vec<(i64, i64, &'a [i8])>;
/// An offset, its verdict, and how often it has been delivered.
type Judged = (u64, i8, u32);

impl Session {
    pub(super) async fn acknowledge(
        &self,
        session: &mut ShareSession,
        all: Vec<(Partition, Verdicts<'_>)>,
    ) -> Vec<(Partition, Result<(), Fault>)> {
        let mut seen = BTreeSet::new();
        let judged = Vec::from_iter(all.iter().map(|(partition, verdicts)| {
            let once =
                require(seen.insert(partition), Code::InvalidRequest, "a partition is named twice");
            (*partition, once.and_then(|()| judge(session, *partition, verdicts)))
        }));
        let session = &*session;
        let carry_out =
            async |(partition, judged): (_, Result<Option<(Place, Vec<_>)>, Fault>)| match judged {
                Ok(Some((place, records))) => {
                    (partition, self.carry_out(session, place, &records).await)
                }
                other => (partition, other.map(drop)),
            };
        join_all(judged.into_iter().map(carry_out)).await
    }

    async fn carry_out(
        &self,
        session: &ShareSession,
        place: Place,
        records: &[Judged],
    ) -> Result<(), Fault> {
        let (broker, group) = (&self.messaging.broker, &session.group);
        let done =
            Vec::from_iter(records.iter().filter(|it| matches!(it.1, GAP | ACCEPT)).map(|it| it.0));
        let accepting = async {
            if !done.is_empty() {
                broker.acknowledge(place, group.id, done).await?;
            }
            Ok::<_, Fault>(())
        };
        let change = async |&(offset, verdict, deliveries): &Judged| {
            let duration_ms =
                if verdict == RELEASE { 0 } else { group.settings.sharing.lease_ms.into() };
            let is_held = self.change_lease(session, (place, offset), duration_ms, false).await?;
            require(is_held, Code::InvalidRecordState, "a record's lock has run out")?;
            if verdict == REJECT {
                self.bury(session, (place, offset), deliveries).await?;
            }
            Ok(())
        };
        // Each is seen through, whatever becomes of the others.
        let changing = async {
            join_all(records.iter().filter(|it| it.1 > ACCEPT).map(change))
                .await
                .into_iter()
                .collect()
        };
        let (accepted, changed): (_, Result<(), Fault>) = join(accepting, changing).await;
        accepted.and(changed)
    }

    /// Returns whether the session still had it.
    pub(super) async fn change_lease(
        &self,
        session: &ShareSession,
        (place, offset): (Place, u64),
        duration_ms: u64,
        untried: bool,
    ) -> Result<bool, Fault> {
        let extension = Extension {
            offset,
            old_token: session.token,
            new_token: session.token,
            duration_ms,
            untried,
        };
        Ok(self.messaging.broker.extend(place, session.group.id, extension).await?)
    }

    /// Makes a dead letter of it, where Kafka would drop it.
    pub(super) async fn bury(
        &self,
        session: &ShareSession,
        (place, offset): (Place, u64),
        attempts: u32,
    ) -> Result<(), Fault> {
        let (messaging, group) = (&self.messaging, (session.name.as_str(), &session.group));
        let Some(found) = messaging.broker.message_at(place, offset).await? else {
            return Ok(messaging.broker.acknowledge(place, session.group.id, vec![offset]).await?);
        };
        let host = messaging.settings.store_host(self.connection.local.ip());
        let burying =
            async { messaging.bury(group, (place, stored::record(&found)?), attempts, host).await };
        burying.await.map_err(|_| {
            Fault::new(
                Code::KafkaStorageError,
                "the dead letter cannot be stored, so the record will come again",
            )
        })
    }

    pub async fn end_share_session(&self) {
        let Some(session) = self.share_session.take() else { return };
        let held = session
            .held
            .values()
            .flat_map(|held| held.records.keys().map(|&offset| (held.place, offset)));
        // What is not released runs out.
        join_all(held.map(|record| self.change_lease(&session, record, 0, false))).await;
    }
}

/// Takes the records out of the session, but for those that are renewed. `None` if there are none.
fn judge(
    session: &mut ShareSession,
    partition: Partition,
    verdicts: &Verdicts,
) -> Result<Option<(Place, Vec<Judged>)>, Fault> {
    let (mut held, mut records, mut reached) = (session.held.get_mut(&partition), Vec::new(), -1);
    let mut has_strays = false;
    for &(first, last, kinds) in verdicts {
        let fits = reached < first
            && first <= last
            && (kinds.len() == 1 || Some(last - first) == (kinds.len() as i64).checked_sub(1));
        require(
            fits && kinds.iter().all(|it| (GAP..=RENEW).contains(it)),
            Code::InvalidRequest,
            "the acknowledgements are out of order, or of no known type",
        )?;
        reached = last;
        let verdict =
            |offset: u64| *kinds.get((offset - first as u64) as usize).unwrap_or(&kinds[0]);
        let before = records.len();
        let known = held.iter().flat_map(|it| it.records.range(first as u64..=last as u64));
        records
            .extend(known.map(|(&offset, &(deliveries, _))| (offset, verdict(offset), deliveries)));
        has_strays |= records.len() == before && kinds.iter().any(|&it| it != GAP);
    }
    require(!has_strays, Code::InvalidRecordState, "this session does not hold those records")?;
    let Some(held) = held.take().filter(|_| !records.is_empty()) else { return Ok(None) };
    let now_ms = Now::read().steady_ms;
    for &(offset, verdict, deliveries) in &records {
        match verdict {
            RENEW => held.records.insert(offset, (deliveries, now_ms)),
            _ => held.records.remove(&offset),
        };
    }
    Ok(Some((held.place, records)))
}
