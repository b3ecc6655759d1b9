//! Who wrote each stretch of a log.

use kerolox_runtime::disk::PAGE_BYTES;
use rkyv::{Archive, Deserialize, Serialize};

/// Each epoch and the position of its first block, in order. An epoch is a random number that a master
/// takes when it opens the log, so two logs that share one are the same for as long as both are in it.
#[derive(Debug, Clone, Default, Archive, Serialize, Deserialize)]
pub struct Epochs(Vec<(u32, u64)>);

impl Epochs {
    /// Returns whether the block is at the start of its epoch, where one that ends a segment may come first.
    pub fn handle_block(&mut self, epoch: u32, position: u64) -> bool {
        // A log that was cut at the start of an epoch has nothing of it.
        self.0.pop_if(|&mut (_, start)| start == position);
        let start =
            self.0.pop_if(|&mut (last, _)| last == epoch).map_or(position, |(_, start)| start);
        self.0.push((epoch, start));
        position.saturating_sub(start) < 2 * PAGE_BYTES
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

#[test]
fn an_epoch_with_no_blocks_is_forgotten() {
    let mut epochs = Epochs(vec![(7, 0), (3, 100)]);
    assert!(
        epochs.handle_block(9, 100)
            && epochs.handle_block(9, 4_096)
            && !epochs.handle_block(9, 9_000)
    );
    assert_eq!(epochs.0, [(7, 0), (9, 100)]);
}
