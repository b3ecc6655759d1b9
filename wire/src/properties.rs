//! Message properties: `name 0x01 value 0x02`, repeated. The last 0x02 may be left out.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

pub const MAX_BYTES: usize = i16::MAX as usize;

pub const BORN_HOST: &[u8] = b"__BORNHOST";
pub const CHECK_IMMUNITY_TIME_IN_SECONDS: &[u8] = b"CHECK_IMMUNITY_TIME_IN_SECONDS";
pub const CLUSTER: &[u8] = b"CLUSTER";
pub const CORRELATION_ID: &[u8] = b"CORRELATION_ID";
pub const DELAY: &[u8] = b"DELAY";
pub const KEYS: &[u8] = b"KEYS";
pub const MSG_REGION: &[u8] = b"MSG_REGION";
pub const MSG_TYPE: &[u8] = b"MSG_TYPE";
pub const ORIGIN_MESSAGE_ID: &[u8] = b"ORIGIN_MESSAGE_ID";
pub const PGROUP: &[u8] = b"PGROUP";
pub const POP_CK: &[u8] = b"POP_CK";
pub const REPLY_TO_CLIENT: &[u8] = b"REPLY_TO_CLIENT";
pub const RETRY_TOPIC: &[u8] = b"RETRY_TOPIC";
pub const SHARDING_KEY: &[u8] = b"__SHARDINGKEY";
pub const TAGS: &[u8] = b"TAGS";
pub const TIMER_DELAY_MS: &[u8] = b"TIMER_DELAY_MS";
pub const TIMER_DELAY_SEC: &[u8] = b"TIMER_DELAY_SEC";
pub const TIMER_DELIVER_MS: &[u8] = b"TIMER_DELIVER_MS";
pub const TRACE_CONTEXT: &[u8] = b"TRACE_CONTEXT";
pub const TRAN_MSG: &[u8] = b"TRAN_MSG";
pub const TTL: &[u8] = b"TTL";
pub const UNIQ_KEY: &[u8] = b"UNIQ_KEY";

const AFTER_NAME: u8 = 1;
const AFTER_VALUE: u8 = 2;

/// Whether brokers or clients set a property of this name, or act on it, so that it cannot be an application's.
pub fn is_reserved(name: &[u8]) -> bool {
    matches!(
        name,
        BORN_HOST
            | CHECK_IMMUNITY_TIME_IN_SECONDS
            | CLUSTER
            | CORRELATION_ID
            | DELAY
            | KEYS
            | MSG_REGION
            | MSG_TYPE
            | ORIGIN_MESSAGE_ID
            | PGROUP
            | POP_CK
            | REPLY_TO_CLIENT
            | RETRY_TOPIC
            | SHARDING_KEY
            | TAGS
            | TIMER_DELAY_MS
            | TIMER_DELAY_SEC
            | TIMER_DELIVER_MS
            | TRACE_CONTEXT
            | TRAN_MSG
            | TTL
            | UNIQ_KEY
            | b"1ST_POP_TIME"
            | b"CONSUME_START_TIME"
            | b"INSTANCE_ID"
            | b"MAX_OFFSET"
            | b"MAX_RECONSUME_TIMES"
            | b"MIN_OFFSET"
            | b"REAL_QID"
            | b"REAL_TOPIC"
            | b"RECONSUME_TIME"
            | b"TRACE_ON"
            | b"WAIT"
    )
}

/// Each name with its value. Like the clients, it passes over a pair that has no separator.
#[inline]
pub fn iter(mut properties: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        loop {
            let name_end = properties.iter().position(|&b| b == AFTER_NAME || b == AFTER_VALUE)?;
            let (name, rest) = (&properties[..name_end], &properties[name_end + 1..]);
            if properties[name_end] == AFTER_VALUE {
                properties = rest;
                continue;
            }
            let value_end = memchr::memchr(AFTER_VALUE, rest).unwrap_or(rest.len());
            properties = rest.get(value_end + 1..).unwrap_or_default();
            return Some((name, &rest[..value_end]));
        }
    })
}

#[inline]
pub fn get<'a>(mut properties: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    // A filter does this for every message, so it looks at no other name's bytes.
    loop {
        let end = memchr::memchr(AFTER_VALUE, properties).unwrap_or(properties.len());
        let pair = &properties[..end];
        if pair.get(name.len()) == Some(&AFTER_NAME) && pair.starts_with(name) {
            return Some(&pair[name.len() + 1..]);
        }
        properties = properties.get(end + 1..)?;
    }
}

/// The business keys, which are one property, joined by spaces.
pub fn keys(properties: &[u8]) -> impl Iterator<Item = &[u8]> {
    let all = get(properties, KEYS).unwrap_or_default();
    all.split(|&byte| byte == b' ').filter(|key| !key.is_empty())
}

/// The one key that a message has where there can be only one: its message group, or else its business keys.
pub fn ordering_key(properties: &[u8]) -> Option<&[u8]> {
    get(properties, SHARDING_KEY).or_else(|| get(properties, KEYS))
}

/// Like [`get`], for a caller that may ask one message for thousands of names.
pub struct Lookup<'a> {
    properties: &'a [u8],
    scans: Cell<u32>,
    table: OnceCell<HashMap<&'a [u8], &'a [u8]>>,
}

impl<'a> Lookup<'a> {
    /// About what making the table costs.
    const MAX_SCANS: u32 = 32;

    #[inline]
    pub fn new(properties: &'a [u8]) -> Self {
        Self { properties, scans: Cell::new(0), table: OnceCell::new() }
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&'a [u8]> {
        if self.scans.get() == Self::MAX_SCANS {
            return self.get_from_table(name);
        }
        self.scans.update(|scans| scans + 1);
        get(self.properties, name)
    }

    #[cold]
    fn get_from_table(&self, name: &[u8]) -> Option<&'a [u8]> {
        let table = self.table.get_or_init(|| {
            let mut table = HashMap::new();
            iter(self.properties).for_each(|(name, value)| _ = table.entry(name).or_insert(value));
            table
        });
        table.get(name).copied()
    }
}

/// Whether `text` can be a name or a value, which have no way to escape the separators.
pub fn can_hold(text: &str) -> bool {
    !text.bytes().any(|byte| byte == AFTER_NAME || byte == AFTER_VALUE)
}

#[inline]
pub fn push(properties: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    if properties.last().is_some_and(|&last| last != AFTER_VALUE) {
        properties.push(AFTER_VALUE);
    }
    properties.extend_from_slice(name);
    properties.push(AFTER_NAME);
    properties.extend_from_slice(value);
    properties.push(AFTER_VALUE);
}

/// A value for [`UNIQ_KEY`], as long as the ones that the Java client makes.
pub fn unique_id(bits: u128) -> [u8; 32] {
    let mut id = [0; 32];
    const_hex::encode_to_slice_upper(bits.to_be_bytes(), &mut id).expect("two digits a byte");
    id
}

#[test]
fn a_lookup_stops_scanning_and_gives_the_same_answers() {
    let properties = b"a\x01first\x02bare\x02a\x01second\x02b\x01\x02c\x01x\x01y";
    let lookup = Lookup::new(properties);
    for name in ["a", "bare", "b", "c", "x"].repeat(100) {
        assert_eq!(lookup.get(name.as_bytes()), get(properties, name.as_bytes()));
    }
    assert_eq!(lookup.scans.get(), Lookup::MAX_SCANS);
}
