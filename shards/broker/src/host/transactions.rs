//! The half messages of one log, and when to ask their producers about each. Times are by the
//! log's clock.

use std::collections::BTreeSet;

use kerolox_store::IdMap;
use roaring::RoaringTreemap;

/// How a transaction's producer is asked for its outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CheckPolicy {
    pub interval_ms: u64,
    /// After this many answers of "unknown", it is no longer asked. It can still be settled.
    pub max_answers: u32,
}

#[derive(Clone, Copy)]
struct Half {
    check_ms: u64,
    answers: u32,
    /// Its outcome is known, and is being written.
    decided: bool,
}

/// Each half's number, next check and answers.
pub(super) type SavedTransactions = Vec<(u64, u64, u32)>;

#[derive(Default)]
pub(super) struct Transactions {
    halves: IdMap<u64, Half>,
    /// Time and number.
    checks: BTreeSet<(u64, u64)>,
}

impl Transactions {
    pub fn add(&mut self, number: u64, check_ms: u64) {
        self.halves.insert(number, Half { check_ms, answers: 0, decided: false });
        self.checks.insert((check_ms, number));
    }

    /// Returns whether this is the transaction's first outcome, which is the only one that counts.
    pub fn decide(&mut self, number: u64) -> bool {
        let Some(half) = self.halves.get_mut(&number).filter(|half| !half.decided) else {
            return false;
        };
        half.decided = true;
        self.checks.remove(&(half.check_ms, number));
        true
    }

    pub fn numbers(&self) -> RoaringTreemap {
        self.halves.keys().copied().collect()
    }

    pub fn count(&self) -> u64 {
        self.halves.len() as u64
    }

    pub fn contains(&self, number: u64) -> bool {
        self.halves.contains_key(&number)
    }

    pub fn retire(&mut self, number: u64) {
        self.decide(number);
        self.halves.remove(&number);
    }

    /// How often its producer has said that it does not know, if it is still undecided.
    pub fn answers(&self, number: u64) -> Option<u32> {
        self.halves.get(&number).filter(|half| !half.decided).map(|half| half.answers)
    }

    pub fn set_answers(&mut self, number: u64, answers: u32) {
        self.halves.entry(number).and_modify(|half| half.answers = answers.max(half.answers));
    }

    /// A transaction whose producer should be asked now.
    pub fn poll_check(&mut self, policy: CheckPolicy, uptime_ms: u64) -> Option<u64> {
        loop {
            self.checks.first().filter(|&&(check_ms, _)| check_ms <= uptime_ms)?;
            let (_, number) = self.checks.pop_first()?;
            let half = self.halves.get_mut(&number)?;
            if half.answers < policy.max_answers {
                half.check_ms = uptime_ms + policy.interval_ms;
                self.checks.insert((half.check_ms, number));
                return Some(number);
            }
        }
    }

    pub fn save(&self) -> SavedTransactions {
        self.halves.iter().map(|(&number, half)| (number, half.check_ms, half.answers)).collect()
    }

    pub fn restore(saved: SavedTransactions) -> Self {
        let mut transactions = Self::default();
        for (number, check_ms, answers) in saved {
            transactions.add(number, check_ms);
            transactions.set_answers(number, answers);
        }
        transactions
    }
}
