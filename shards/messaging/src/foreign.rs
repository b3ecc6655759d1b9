//! What it takes to carry another protocol's message in a RocketMQ record, and the reverse.

use std::borrow::Cow;
use std::io::Read;

use kerolox_wire::compression::decompress;
use kerolox_wire::properties::{self, KEYS, TAGS, TRACE_CONTEXT, UNIQ_KEY};
use kerolox_wire::record::{Record, sys_flag};

/// A header on a body that is passed on as it is stored, since it cannot be decompressed.
pub const STILL_COMPRESSED: &str = "__ROCKETMQ_COMPRESSED";
/// Of those that RocketMQ keeps for itself, the properties that are also headers.
const SHARED: [&[u8]; 4] = [TAGS, KEYS, UNIQ_KEY, TRACE_CONTEXT];
/// The rest is for those that the broker adds, and a retry.
const PROPERTY_BYTES: usize = properties::MAX_BYTES - 1_024;
const USUAL_PROPERTY_BYTES: usize = 256;

/// Whether it can be a property's name or value.
pub fn is_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && str::from_utf8(bytes).is_ok_and(properties::can_hold)
}

pub fn is_header(name: &[u8]) -> bool {
    !properties::is_reserved(name) || SHARED.contains(&name)
}

/// Leaves out the properties that there is no room for.
pub struct PropertyWriter {
    all: Vec<u8>,
    is_truncated: bool,
}

impl Default for PropertyWriter {
    fn default() -> Self {
        Self { all: Vec::with_capacity(USUAL_PROPERTY_BYTES), is_truncated: false }
    }
}

impl PropertyWriter {
    /// Returns whether there was room.
    pub fn push(&mut self, name: &[u8], value: &[u8]) -> bool {
        let has_room = self.all.len() + name.len() + value.len() + 2 <= PROPERTY_BYTES;
        if has_room {
            properties::push(&mut self.all, name, value);
        }
        self.is_truncated |= !has_room;
        has_room
    }

    /// With a property of that name if any has been left out.
    pub fn finish(mut self, truncated: &[u8]) -> Vec<u8> {
        self.is_truncated.then(|| properties::push(&mut self.all, truncated, b"true"));
        self.all
    }
}

/// `None` if it cannot be decompressed within that length.
pub fn plain_body<'a>(record: &Record<'a>, most_bytes: usize) -> Option<Cow<'a, [u8]>> {
    if record.sys_flag & sys_flag::COMPRESSED == 0 {
        return Some(record.body.into());
    }
    let mut plain = Vec::new();
    decompress(record.body, record.sys_flag)
        .ok()?
        .take(most_bytes as u64 + 1)
        .read_to_end(&mut plain)
        .ok()?;
    (plain.len() <= most_bytes).then_some(plain.into())
}
