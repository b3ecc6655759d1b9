//! Listing properties, looking one up and adding one all agree with the plainest reading.

use kerolox_wire::properties::{self, KEYS, TAGS, UNIQ_KEY};

/// Each look-up reads from the start.
const MAX_LOOK_UPS: usize = 32;

pub fn check(input: &[u8]) {
    let pairs: Vec<_> = input.split(|&byte| byte == 2).filter_map(name_and_value).collect();
    assert_eq!(properties::iter(input).collect::<Vec<_>>(), pairs);

    let present = pairs.iter().rev().take(MAX_LOOK_UPS).map(|&(name, _)| name);
    for name in present.chain([TAGS, b""]) {
        let first = pairs.iter().find(|&&(candidate, _)| candidate == name);
        assert_eq!(properties::get(input, name), first.map(|&(_, value)| value));
    }

    let mut extended = input.to_vec();
    pairs.iter().for_each(|(name, value)| properties::push(&mut extended, name, value));
    assert_eq!(properties::iter(&extended).collect::<Vec<_>>(), pairs.repeat(2));
}

fn name_and_value(pair: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = pair.iter().position(|&byte| byte == 1)?;
    Some((&pair[..at], &pair[at + 1..]))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut bytes = Vec::new();
    properties::push(&mut bytes, TAGS, b"paid");
    properties::push(&mut bytes, KEYS, b"");
    properties::push(&mut bytes, UNIQ_KEY, &properties::unique_id(7));
    vec![bytes]
}
