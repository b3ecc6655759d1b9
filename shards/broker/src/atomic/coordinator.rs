//! Decides each step of a transaction, and sees decided ones to their end.

use std::collections::BTreeMap;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_store::{LogId, Producer};

use super::{Phase, Step, Transaction, Transactions, parts_of};
use crate::message::Reply;
use crate::{Bookmark, Error, GroupId, Parcels, Place, Seat};

/// Every core has a copy of them all.
const MAX_NAMES: usize = 200_000;
const MAX_PARTS: usize = 200_000;
const MAX_WAITING: usize = 8;
const UNUSED_LIFE_MS: u64 = 7 * 24 * 3_600_000;

/// A client's connection has a higher one than any before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionNumber(pub u64);

pub enum Intent {
    /// Takes the name from whichever producer had it, and aborts what that had open. One that has an epoch
    /// already says so, and is refused if it has been shut out.
    Start {
        timeout_ms: u64,
        unused_id: i64,
        current: Option<Producer>,
    },
    Add(Producer, Vec<Place>, ConnectionNumber),
    /// They are the group's once it commits. A member says which it is.
    AddOffsets(Producer, (GroupId, Option<Seat>), Vec<(Place, Bookmark)>),
    End {
        producer: Producer,
        commits: bool,
        connection: ConnectionNumber,
    },
    /// A whole transaction, under a name that is used once. Each connection has one at a time, which bounds them.
    Commit {
        parcels: Parcels,
        unused_id: i64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Misstep {
    #[error("that producer does not have this transactional id")]
    Stranger,
    #[error("a newer producer has this transactional id, or the transaction has timed out")]
    Fenced,
    #[error("there is no open transaction to end that way")]
    NotOpen,
    #[error("the last transaction is still ending; try again")]
    Busy,
    #[error("the producer has used a newer connection since; ask again on a new one")]
    Overtaken,
}

/// What a request comes to.
pub(crate) enum Move {
    /// Write the step, if there is one, and then answer with the producer.
    Answer(Option<Step>, Producer),
    /// Write the step, if there is one, and ask again once the transaction has ended.
    Wait(Option<Step>),
}

pub(crate) type Waiting = Vec<(Intent, Reply<Producer>)>;

#[derive(Default)]
pub(crate) struct Coordinator {
    waiting: BTreeMap<Arc<str>, Waiting>,
    /// How many logs have yet to say that they have written its end, and whether one could not.
    ending: BTreeMap<Arc<str>, (usize, Option<Error>)>,
    /// For each open transaction, the newest connection that has added to it. None outlasts the store's being open.
    newest: BTreeMap<Arc<str>, ConnectionNumber>,
}

impl Transaction {
    fn unused(producer: Producer, now: Now) -> Self {
        let (predecessor, timeout_ms, queues, offsets, parcels) = Default::default();
        let (phase, since_ms) = (Phase::Unused, now.wall_ms);
        Self { producer, predecessor, timeout_ms, phase, since_ms, queues, offsets, parcels }
    }
}

impl Transactions {
    pub(crate) fn plan(&self, name: &str, intent: &Intent, now: Now) -> Result<Move, Error> {
        let own = |producer: Producer| match self.get(name) {
            Some(it) if it.producer == producer => Ok(it),
            Some(it) if it.producer.id == producer.id => Err(Misstep::Fenced),
            _ => Err(Misstep::Stranger),
        };
        let add =
            |producer, places: Vec<Place>, offsets: Vec<(_, _, Bookmark)>| match own(producer)?
                .phase
            {
                Phase::Decided { .. } => Ok(Move::Wait(None)),
                _ if self.parts
                    + places.len()
                    + offsets.iter().map(|it| parts_of(&it.2)).sum::<usize>()
                    > MAX_PARTS =>
                {
                    Err(Error::TooMany {
                        what: "queues and offsets in open transactions",
                        limit: MAX_PARTS,
                    })
                }
                _ => Ok(Move::Answer(
                    Some(Step::Add { places, offsets, wall_ms: now.wall_ms }),
                    producer,
                )),
            };
        match *intent {
            Intent::Start { timeout_ms, unused_id, current } => {
                self.plan_start(name, (timeout_ms, unused_id, current), now)
            }
            Intent::Add(producer, ref places, _) => add(producer, places.clone(), Vec::new()),
            Intent::AddOffsets(producer, (group, _), ref offsets) => add(
                producer,
                Vec::new(),
                offsets.iter().map(|(at, it)| (group, *at, it.clone())).collect(),
            ),
            Intent::End { producer, commits, .. } => match own(producer)?.phase {
                Phase::Open => Ok(Move::Wait(Some(Step::Decide { commits, fences: false }))),
                phase if phase == Phase::Decided { commits } => Ok(Move::Wait(None)),
                phase if phase == Phase::Ended { commits } => Ok(Move::Answer(None, producer)),
                _ => Err(Misstep::NotOpen.into()),
            },
            Intent::Commit { ref parcels, unused_id } => Ok(match self.get(name) {
                Some(Transaction { phase: Phase::Decided { .. }, .. }) => Move::Wait(None),
                Some(ended) => Move::Answer(Some(Step::Forget), ended.producer),
                None => Move::Wait(Some(Step::Put(Box::new(Transaction {
                    phase: Phase::Decided { commits: true },
                    parcels: parcels.clone(),
                    ..Transaction::unused(Producer { id: unused_id, epoch: 0 }, now)
                })))),
            }),
        }
    }

    fn plan_start(
        &self,
        name: &str,
        (timeout_ms, unused_id, current): (u64, i64, Option<Producer>),
        now: Now,
    ) -> Result<Move, Error> {
        let producer = match self.get(name) {
            Some(old)
                if current.is_some_and(|it| it != old.producer) && current != old.predecessor =>
            {
                return Err(Misstep::Fenced.into());
            }
            Some(Transaction { phase: Phase::Open, .. }) => {
                return Ok(Move::Wait(Some(Step::Decide { commits: false, fences: true })));
            }
            Some(Transaction { phase: Phase::Decided { .. }, .. }) => return Ok(Move::Wait(None)),
            // The last epoch is kept for shutting it out.
            Some(old) if old.producer.epoch < i16::MAX - 1 => {
                Producer { epoch: old.producer.epoch + 1, ..old.producer }
            }
            None if self.by_name.len() >= MAX_NAMES => {
                return Err(Error::TooMany { what: "transactional ids", limit: MAX_NAMES });
            }
            _ => Producer { id: unused_id, epoch: 0 },
        };
        let new =
            Transaction { predecessor: current, timeout_ms, ..Transaction::unused(producer, now) };
        Ok(Move::Answer(Some(Step::Put(Box::new(new))), producer))
    }

    /// Aborts those that have been open for too long.
    pub(crate) fn plan_timeouts(&self, now: Now) -> Vec<(Arc<str>, Step)> {
        let is_late = |it: &Transaction| {
            it.phase == Phase::Open && now.wall_ms.saturating_sub(it.since_ms) > it.timeout_ms
        };
        let late = self.unended().filter(|(_, it)| is_late(it));
        late.map(|(name, _)| (name.clone(), Step::Decide { commits: false, fences: true }))
            .collect()
    }

    pub(crate) fn plan_forgetting(&self, now: Now) -> Vec<(Arc<str>, Step)> {
        let old =
            self.iter().filter(|(_, it)| now.wall_ms.saturating_sub(it.since_ms) > UNUSED_LIFE_MS);
        old.filter(|(name, _)| !self.unended.contains(*name))
            .map(|(name, _)| (name.clone(), Step::Forget))
            .collect()
    }

    pub(crate) fn decided(&self) -> impl Iterator<Item = &Arc<str>> {
        self.unended()
            .filter(|(_, it)| matches!(it.phase, Phase::Decided { .. }))
            .map(|(name, _)| name)
    }
}

impl Coordinator {
    /// A request to end does not say which transaction it means. One that its client has given up on, and repeated
    /// on a new connection, could come late and end the next.
    pub fn check_order(&self, name: &str, intent: &Intent) -> Result<(), Misstep> {
        match (intent, self.newest.get(name)) {
            (Intent::End { connection, .. }, Some(newest)) if connection < newest => {
                Err(Misstep::Overtaken)
            }
            _ => Ok(()),
        }
    }

    pub fn handle_accepted(&mut self, name: &Arc<str>, intent: &Intent) {
        if let &Intent::Add(.., connection) = intent {
            let newest = self.newest.entry(name.clone()).or_default();
            *newest = connection.max(*newest);
        }
    }

    /// Gives the reply back if too many are waiting.
    pub fn wait(
        &mut self,
        name: &Arc<str>,
        intent: Intent,
        reply: Reply<Producer>,
    ) -> Result<(), Reply<Producer>> {
        let waiting = self.waiting.entry(name.clone()).or_default();
        if waiting.len() == MAX_WAITING {
            return Err(reply);
        }
        waiting.push((intent, reply));
        Ok(())
    }

    pub fn take_waiting(&mut self, name: &str) -> Waiting {
        self.waiting.remove(name).unwrap_or_default()
    }

    pub fn take_all_waiting(&mut self) -> Waiting {
        std::mem::take(&mut self.waiting).into_values().flatten().collect()
    }

    /// The logs that are to write the end of a decided transaction, unless they have been asked. There is always
    /// one, so that there is always an answer.
    pub fn start_ending(&mut self, name: &Arc<str>, transaction: &Transaction) -> Vec<LogId> {
        if self.ending.contains_key(name) {
            return Vec::new();
        }
        self.newest.remove(name);
        let mut logs = Vec::from_iter(transaction.logs());
        logs.extend(logs.is_empty().then_some(LogId(1)));
        self.ending.insert(name.clone(), (logs.len(), None));
        logs
    }

    /// The outcome, once the last log has answered.
    pub fn handle_ended(
        &mut self,
        name: &str,
        result: Result<(), Error>,
    ) -> Option<Result<(), Error>> {
        let (logs, failure) = self.ending.get_mut(name)?;
        (*logs, *failure) = (*logs - 1, failure.take().or(result.err()));
        (*logs == 0).then(|| self.ending.remove(name)?.1).map(|failure| failure.map_or(Ok(()), Err))
    }
}
