//! Limits how fast a user's password can be guessed from one place.
//!
//! A delay before each refusal would not do that, since a guesser need not wait for it. So past the limit the right
//! password is refused too.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};

/// Wrong guesses are forgiven one at a time, at this interval.
const FORGIVEN_EVERY_MS: u64 = 100;
const MOST_UNFORGIVEN: u64 = 100;
const LEAST_PRUNED: usize = 1_024;

#[derive(Default)]
pub struct Guesses {
    /// When all will have been forgiven, by a hash of the name and the place. Anyone can send a long name.
    clear_ms: HashMap<u64, u64>,
    hasher: RandomState,
    /// How many were left by the last pruning.
    kept: usize,
}

impl Guesses {
    /// Returns whether the attempt may be told how it has done.
    pub fn admit(&mut self, (name, address): (&str, IpAddr), is_right: bool, now_ms: u64) -> bool {
        let key = self.hasher.hash_one((name, place_of(address)));
        let clear_ms = self.clear_ms.get(&key).map_or(now_ms, |&ms| ms.max(now_ms));
        if clear_ms - now_ms > (MOST_UNFORGIVEN - 1) * FORGIVEN_EVERY_MS {
            return false;
        }
        if !is_right {
            self.clear_ms.insert(key, clear_ms + FORGIVEN_EVERY_MS);
        }
        if self.clear_ms.len() >= LEAST_PRUNED + 2 * self.kept {
            self.clear_ms.retain(|_, ms| *ms > now_ms);
            self.kept = self.clear_ms.len();
        }
        true
    }
}

/// One IPv6 host can use any address in its /64.
fn place_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & u128::MAX << 64).into(),
        address => address,
    }
}

#[test]
fn only_the_guessers_own_name_and_place_are_held_back_and_only_for_a_moment() {
    let (mut guesses, who) =
        (Guesses::default(), |name, address: &str| (name, address.parse().unwrap()));
    let guesser = who("alice", "2001:db8::1");
    let mut told = |now_ms| (0..1_000).filter(|_| guesses.admit(guesser, false, now_ms)).count();
    assert_eq!([0, 99, 1_000].map(&mut told), [100, 0, 10]);
    let others =
        [who("alice", "2001:db8::2"), who("alice", "2001:db8:1::"), who("bob", "2001:db8::1")];
    assert_eq!(others.map(|it| guesses.admit(it, true, 1_000)), [false, true, true]);
    assert!((0..1_000).all(|_| guesses.admit(guesser, true, 1_100)));

    for now_ms in 20_000..120_000 {
        guesses.admit((&now_ms.to_string(), guesser.1), false, now_ms);
    }
    assert!(guesses.clear_ms.len() < 2 * LEAST_PRUNED);
}
