//! A message that has been checked, and is as it will be stored.

use std::time::SystemTime;

use bytes::Bytes;
use kerolox_wire::properties::{self, UNIQ_KEY};

use crate::ids::unique_id;
use crate::{Compression, Error, Message, epoch_ms};

/// About what keeping one takes, besides its body and properties.
const OVERHEAD_BYTES: usize = 256;

pub(super) struct Outgoing {
    pub id: String,
    pub body: Bytes,
    pub properties: Vec<u8>,
    pub sys_flag: i32,
    pub born_ms: u64,
    pub is_delayed: bool,
    /// Its queue was chosen for its contents, so no other will do.
    pub is_pinned: bool,
}

impl Outgoing {
    pub fn new(message: Message, compression: Compression, is_pinned: bool) -> Result<Self, Error> {
        let own_id = message.get(UNIQ_KEY).map(str::to_owned);
        let Message { body, mut properties, is_delayed, flaw, .. } = message;
        flaw.map_or(Ok(()), |flaw| Err(Error::Invalid(flaw)))?;
        if body.is_empty() {
            return Err(Error::Invalid("RocketMQ's clients allow no empty body"));
        }
        let id = own_id.unwrap_or_else(|| {
            let id = unique_id();
            properties.reserve(UNIQ_KEY.len() + id.len() + 2);
            properties::push(&mut properties, UNIQ_KEY, id.as_bytes());
            id
        });
        if properties.len() > properties::MAX_BYTES {
            return Err(Error::Invalid("the tag, keys and properties are over 32 KiB"));
        }
        let (body, sys_flag) =
            compression.apply(&body).map_or((body, 0), |(body, flags)| (body.into(), flags));
        Ok(Self {
            id,
            body,
            properties,
            sys_flag,
            born_ms: epoch_ms(SystemTime::now()),
            is_delayed,
            is_pinned,
        })
    }

    pub fn buffered_bytes(&self) -> usize {
        self.body.len() + self.properties.len() + OVERHEAD_BYTES
    }

    /// A request has one set of flags, and a retry takes all of it to one queue.
    pub fn can_go_with(&self, other: &Self) -> bool {
        (self.sys_flag, self.is_pinned) == (other.sys_flag, other.is_pinned)
    }
}
