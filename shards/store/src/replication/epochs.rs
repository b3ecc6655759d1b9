//! Who wrote each stretch of a log.

use rkyv::{Archive, Deserialize, Serialize};

/// Each epoch and the position of its first block, in order. An epoch is a random number that a master
/// takes when it opens the log, so two logs that share one are the same for as long as both are in it.
#[derive(Debug, Clone, Default, Archive, Serialize, Deserialize)]
pub struct Epochs(Vec<(u32, u64)>);

impl Epochs {
    /// Returns whether the block starts its epoch.
    pub fn handle_block(&mut self, epoch: u32, position: u64) -> bool {
        let is_new = self.0.last().is_none_or(|&(last, _)| last != epoch);
        self.0.extend(is_new.then_some((epoch, position)));
        is_new
    }

    /// How much of two logs is the same. Each is given with where it ends.
    pub fn shared_bytes(one: (&Self, u64), other: (&Self, u64)) -> u64 {
        // Both ascend by position, but a repair leaves one without its earlier epochs.
        let find = |own: &(u32, u64)| {
            let index = other.0.0.partition_point(|&(_, start)| start < own.1);
            (other.0.0.get(index) == Some(own)).then_some(index)
        };
        let end = |(epochs, end): (&Self, u64), index: usize| {
            epochs.0.get(index + 1).map_or(end, |&(_, next)| next)
        };
        let mut newest_first = one.0.0.iter().enumerate().rev();
        let shared = newest_first.find_map(|(index, own)| Some((index, find(own)?)));
        shared.map_or(0, |(own, others)| end(one, own).min(end(other, others)))
    }
}

#[test]
fn logs_are_the_same_until_either_leaves_the_last_epoch_that_they_share() {
    let master = Epochs(vec![(7, 0), (3, 100), (9, 250)]);
    let cases: [(&[_], u64, u64); 6] = [
        (&[(7, 0)], 60, 60),
        (&[(7, 0)], 130, 100),
        (&[(7, 0), (3, 100), (9, 250)], 500, 400),
        (&[(7, 0), (3, 100), (5, 200)], 300, 200),
        (&[(7, 0), (5, 100)], 300, 100),
        (&[(8, 0)], 300, 0),
    ];
    for (epochs, end, shared) in cases {
        assert_eq!(Epochs::shared_bytes((&master, 400), (&Epochs(epochs.into()), end)), shared);
    }
}
