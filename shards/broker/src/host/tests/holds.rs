//! Timers and transactions.

use std::collections::BTreeMap;

use super::*;
use crate::message::MessageRequest;
use crate::{Hold, Outcome};

const TRANSACTION: Hold = Hold::Transaction { wait_ms: 6_000 };

impl Rig {
    fn submit_held(&mut self, serial: u64, hold: Hold) {
        let mut batch = Batch::default();
        Record::new(serial, 100, b'a').push_to(&mut batch, QUEUE, Some(hold.encode()));
        self.host.handle_append(0, batch, self.machine.now);
    }

    /// The holds and numbers of those that have been acknowledged since the last call.
    fn acknowledged(&mut self) -> Vec<(Hold, u64)> {
        let batches = self.out.0.drain(..).filter_map(|(_, message)| match message {
            Message::Appended { batch, result: Ok(()), .. } => batch.held().next(),
            _ => None,
        });
        batches.map(|(value, number)| (Hold::decode(value), number)).collect()
    }

    /// Returns its number.
    fn hold(&mut self, serial: u64, hold: Hold) -> u64 {
        self.submit_held(serial, hold);
        self.wait(0);
        self.acknowledged()[0].1
    }

    fn timer(&self, delay_ms: u64) -> Hold {
        Hold::Timer { due_ms: self.machine.now.wall_ms + delay_ms }
    }

    fn settle(&mut self, number: u64, outcome: Outcome) {
        self.host.handle_message_request(number, MessageRequest::Settle(outcome), &mut self.out);
    }

    fn recall(&mut self, number: u64) -> bool {
        self.host.handle_message_request(
            number,
            MessageRequest::Recall(Reply::new(0, 0)),
            &mut self.out,
        );
        self.wait(0);
        self.answer().unwrap().unwrap()
    }

    fn delivered(&mut self) -> Vec<Record> {
        let mut records = Vec::new();
        loop {
            self.pull(records.len() as u64, "a", 0);
            self.wait(0);
            let found = self.answer::<Pulled>().unwrap().unwrap().found.unwrap();
            if found.parts.is_empty() {
                return records;
            }
            records.extend(record::parse(&found));
        }
    }

    fn serials(&mut self) -> Vec<u64> {
        self.delivered().iter().map(|record| record.serial.get()).collect()
    }

    fn checks_in(&mut self, ms: u64) -> usize {
        (0..ms / 1_000).for_each(|_| self.wait(1_000));
        self.out.0.drain(..).filter(|(_, message)| matches!(message, Message::Undecided(_))).count()
    }
}

#[test]
fn timers_fire_at_their_millisecond_in_order_of_time_and_then_of_arrival() {
    const YEAR_MS: u64 = 365 * 86_400_000;
    let mut rig = Rig::new();
    for (serial, delay_ms) in [(4, YEAR_MS), (2, 70_000), (3, 70_000), (1, 5)] {
        rig.hold(serial, rig.timer(delay_ms));
    }
    for (wait_ms, count) in [(4, 0), (1, 1), (69_994, 1), (1, 3), (YEAR_MS - 70_001, 3), (1, 4)] {
        rig = rig.after_power_loss();
        rig.wait(wait_ms);
        assert_eq!(rig.serials(), Vec::from_iter(1..=count));
    }
}

#[test]
fn a_timer_can_be_recalled_once_and_only_while_it_waits() {
    let mut rig = Rig::new();
    let (soon, later) = (rig.timer(10), rig.timer(20));
    let [first, second, _] =
        [(1, soon), (2, later), (3, later)].map(|(serial, hold)| rig.hold(serial, hold));
    assert!(rig.recall(second) && !rig.recall(second));
    let mut rig = rig.after_power_loss();
    assert!(!rig.recall(second));
    rig.wait(20);
    assert!(!rig.recall(first));
    assert_eq!(rig.serials(), [1, 3]);
}

#[test]
fn a_transactions_first_outcome_is_final() {
    let mut rig = Rig::new();
    let [committed, rolled_back] = [1, 2].map(|serial| rig.hold(serial, TRANSACTION));
    assert!(rig.serials().is_empty());
    rig.settle(committed, Outcome::Commit);
    rig.settle(rolled_back, Outcome::Rollback);
    for _ in 0..2 {
        for outcome in [Outcome::Commit, Outcome::Rollback, Outcome::Commit] {
            [committed, rolled_back].into_iter().for_each(|number| rig.settle(number, outcome));
        }
        assert_eq!((rig.checks_in(60_000), rig.serials()), (0, vec![1]));
        rig = rig.after_power_loss();
    }
}

#[test]
fn only_answered_checks_count_and_an_abandoned_transaction_can_still_be_settled() {
    let mut rig = Rig::new();
    let number = rig.hold(1, TRANSACTION);
    assert_eq!((rig.checks_in(5_000), rig.checks_in(1_000), rig.checks_in(300_000)), (0, 1, 10));
    rig.settle(number, Outcome::Unknown);
    assert_eq!(rig.checks_in(30_000), 1);
    let mut rig = rig.after_power_loss();
    rig.settle(number, Outcome::Unknown);
    assert_eq!(rig.checks_in(300_000), 0);
    let mut rig = rig.after_power_loss();
    assert_eq!(rig.checks_in(60_000), 0);
    rig.settle(number, Outcome::Commit);
    rig.wait(0);
    assert_eq!(rig.serials(), [1]);
}

#[test]
fn every_acknowledged_timer_is_delivered_once_and_never_early_whenever_the_power_goes() {
    for seed in 0..150 {
        println!("seed {seed}");
        let (mut rig, mut random) = (Rig::open(Machine::new(seed)), fastrand::Rng::with_seed(seed));
        let (start_ms, mut owed) = (rig.machine.now.wall_ms, Vec::new());
        // Each has a time of its own, which is also its serial number.
        let mut times: Vec<_> = (0..1_000).collect();
        random.shuffle(&mut times);
        for _ in 0..300 {
            match random.u32(..30) {
                0 => rig = rig.after_power_loss(),
                1..6 => rig.machine.now = rig.machine.now.after(random.u64(..40)),
                6..14 => {
                    let due_ms = start_ms + times.pop().unwrap();
                    rig.submit_held(due_ms, Hold::Timer { due_ms });
                }
                _ => _ = rig.step(),
            }
            owed.extend(rig.acknowledged());
        }
        rig.wait(1_000);
        let mut counts = BTreeMap::new();
        for record in rig.delivered() {
            assert!(record.stored_ms >= record.serial);
            *counts.entry(record.serial.get()).or_insert(0) += 1;
        }
        assert!(counts.values().all(|&count| count == 1));
        assert!(
            !owed.is_empty() && owed.iter().all(|(hold, _)| counts.contains_key(&hold.encode()))
        );
    }
}

#[test]
fn timers_are_found_again_even_if_the_index_is_damaged() {
    let mut rig = Rig::new();
    (1..=30).for_each(|serial| _ = rig.hold(serial, rig.timer(100)));
    rig.machine.disk.tamper(std::path::Path::new("log/index"), |bytes| bytes[30] ^= 1);
    let mut rig = rig.after_power_loss();
    rig.wait(100);
    assert_eq!(rig.serials(), Vec::from_iter(1..=30));
}
