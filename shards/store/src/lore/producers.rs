//! One queue's producers: what each has sent last, and their transactions.
//!
//! It changes as bundles are given their offsets, so it runs ahead of what is committed. That is safe: a repeat
//! is answered in turn, after the bundle that it repeats, and a log that fails to write a block writes no more.

use std::collections::BTreeMap;
use std::ops::Range;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Mark, Producer, Purpose, Rejection};

/// As many as a client may have in flight.
const REMEMBERED_BUNDLES: usize = 5;
/// A producer is forgotten once others have gone on for this long without it.
const LIFE_MS: u64 = 24 * 3_600_000;
/// Or after this long, in a queue that has so many.
const CROWDED_LIFE_MS: u64 = 15 * 60_000;
const CROWD: usize = 1_024;

#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub struct Producers {
    by_id: BTreeMap<i64, Known>,
    /// Transactions by their first offsets, each with the offset of its end until that is committed.
    unsettled: BTreeMap<u64, Option<u64>>,
    /// In the order of their ends.
    aborted: Vec<Aborted>,
}

#[derive(Clone, Default, Archive, Serialize, Deserialize)]
struct Known {
    epoch: i16,
    last: Vec<Sent>,
    open_from: Option<u64>,
    stored_ms: u64,
}

#[derive(Clone, Copy, Archive, Serialize, Deserialize)]
struct Sent {
    sequence: i32,
    messages: u32,
    offset: u64,
}

/// What this producer sent in a transaction between these offsets is not to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Aborted {
    pub producer_id: i64,
    pub first_offset: u64,
    end_offset: u64,
    /// No transaction that was aborted later starts before this.
    others_from: u64,
}

impl Aborted {
    pub fn covers(&self, producer_id: i64, offset: u64) -> bool {
        self.producer_id == producer_id && (self.first_offset..self.end_offset).contains(&offset)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Store,
    /// It is there already, at this offset.
    Repeats(u64),
    /// It ends a transaction that has nothing in this queue, or has ended.
    Needless,
    Rejected(Rejection),
}

impl Producers {
    /// One that is not known may have been forgotten, and so may start anywhere.
    pub fn judge(&self, Mark { producer, purpose }: Mark, messages: u32) -> Verdict {
        let known = self.by_id.get(&producer.id);
        let (sequence, known) = match (purpose, known) {
            (Purpose::End { .. }, Some(Known { open_from: Some(_), .. }))
            | (Purpose::Messages { .. }, None) => return Verdict::Store,
            (Purpose::End { .. }, _) => return Verdict::Needless,
            (Purpose::Messages { sequence, .. }, Some(known)) => (sequence, known),
        };
        let last = if producer.epoch == known.epoch { &known.last[..] } else { &[] };
        let expected = last.last().map_or(0, |it| it.sequence.wrapping_add_unsigned(it.messages));
        match last.iter().find(|sent| (sent.sequence, sent.messages) == (sequence, messages)) {
            _ if producer.epoch < known.epoch => Verdict::Rejected(Rejection::Fenced),
            Some(sent) => Verdict::Repeats(sent.offset),
            None if sequence == expected & i32::MAX => Verdict::Store,
            None => Verdict::Rejected(Rejection::OutOfOrder),
        }
    }

    pub fn record(&mut self, mark: Mark, offset: u64, messages: u32, stored_ms: u64) {
        let known = self.by_id.entry(mark.producer.id).or_default();
        known.stored_ms = stored_ms;
        if mark.producer.epoch > known.epoch {
            known.epoch = mark.producer.epoch;
            known.last.clear();
        }
        match mark.purpose {
            Purpose::Messages { sequence, is_transactional } => {
                known.last.drain(..known.last.len().saturating_sub(REMEMBERED_BUNDLES - 1));
                known.last.push(Sent { sequence, messages, offset });
                if is_transactional && known.open_from.is_none() {
                    known.open_from = Some(offset);
                    self.unsettled.insert(offset, None);
                }
            }
            Purpose::End { commits } => {
                let Some(first_offset) = known.open_from.take() else { return };
                self.unsettled.insert(first_offset, Some(offset));
                if !commits {
                    let (producer_id, others_from) =
                        (mark.producer.id, self.stable_end(offset + 1));
                    self.aborted.push(Aborted {
                        producer_id,
                        first_offset,
                        end_offset: offset,
                        others_from,
                    });
                }
            }
        }
    }

    /// Every transaction that has a message before this offset has its end before `committed`.
    pub fn stable_end(&self, committed: u64) -> u64 {
        let open = self.unsettled.iter().find(|(_, end)| end.is_none_or(|end| end >= committed));
        open.map_or(committed, |(&first, _)| first.min(committed))
    }

    pub fn handle_committed(&mut self, committed: u64) {
        self.unsettled.retain(|_, end| end.is_none_or(|end| end >= committed));
    }

    /// Those that have a message or their end among the offsets.
    pub fn aborted(&self, offsets: Range<u64>) -> Vec<Aborted> {
        let from = self.aborted.partition_point(|it| it.end_offset < offsets.start);
        let later = &self.aborted[from..];
        let to = later.iter().position(|it| it.others_from >= offsets.end);
        let candidates = &later[..to.map_or(later.len(), |last| last + 1)];
        candidates.iter().filter(|it| it.first_offset < offsets.end).copied().collect()
    }

    pub fn in_transactions(&self) -> impl Iterator<Item = Producer> {
        let open = self.by_id.iter().filter(|(_, known)| known.open_from.is_some());
        open.map(|(&id, known)| Producer { id, epoch: known.epoch })
    }

    /// For when nothing is left of them before this offset, not even their ends.
    pub fn forget_aborted(&mut self, before: u64) {
        self.aborted.drain(..self.aborted.partition_point(|it| it.end_offset < before));
    }

    pub fn trim(&mut self, offsets: Range<u64>, last_stored_ms: u64) {
        self.forget_aborted(offsets.start);
        let life_ms = if self.by_id.len() > CROWD { CROWDED_LIFE_MS } else { LIFE_MS };
        self.by_id.retain(|_, known| {
            known.open_from.is_some() || last_stored_ms.saturating_sub(known.stored_ms) < life_ms
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sending(id: i64, epoch: i16, sequence: i32, is_transactional: bool) -> Mark {
        Mark {
            producer: Producer { id, epoch },
            purpose: Purpose::Messages { sequence, is_transactional },
        }
    }

    fn ending(id: i64, commits: bool) -> Mark {
        Mark { producer: Producer { id, epoch: 0 }, purpose: Purpose::End { commits } }
    }

    #[test]
    fn the_last_five_are_repeats_and_sequences_wrap() {
        let (mut producers, first) = (Producers::default(), i32::MAX - 11);
        for number in 0..6 {
            let mark = sending(1, 3, first + 2 * number, false);
            assert_eq!(producers.judge(mark, 2), Verdict::Store);
            producers.record(mark, 100 + 2 * number as u64, 2, 0);
        }
        let judge = |epoch, sequence| producers.judge(sending(1, epoch, sequence, false), 2);
        assert_eq!(judge(3, first + 2), Verdict::Repeats(102));
        assert_eq!([judge(3, 0), judge(4, 0)], [Verdict::Store, Verdict::Store]);
        for (epoch, sequence) in [(3, first), (3, 1), (4, 1)] {
            assert_eq!(judge(epoch, sequence), Verdict::Rejected(Rejection::OutOfOrder));
        }
        assert_eq!(judge(2, 0), Verdict::Rejected(Rejection::Fenced));
    }

    #[test]
    fn a_transaction_holds_readers_back_until_its_end_is_committed() {
        let mut producers = Producers::default();
        let marks =
            [sending(1, 0, 0, true), sending(2, 0, 0, true), ending(2, false), ending(1, false)];
        marks.into_iter().zip(10..).for_each(|(mark, offset)| producers.record(mark, offset, 1, 0));
        assert_eq!([9, 13, 14].map(|committed| producers.stable_end(committed)), [9, 10, 14]);
        let ids =
            |offsets| Vec::from_iter(producers.aborted(offsets).iter().map(|it| it.producer_id));
        assert_eq!(
            [ids(0..10), ids(0..11), ids(11..12), ids(13..20)],
            [vec![], vec![1], vec![2, 1], vec![1]]
        );
        assert_eq!(producers.judge(ending(1, true), 1), Verdict::Needless);
    }
}
