//! A message in a mailbox. Its properties are as they were sent, and only a [`PostFormat`] looks into them.

use kerolox_store::{Description, FormatId, Label, RecordFormat, Stamp};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Headers;

pub const LETTER: FormatId = FormatId(2);
const NO_TTL: u64 = u64::MAX;

/// The exchange, the key, the properties and the body follow.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Envelope {
    length: U32,
    properties_bytes: U32,
    stored_ms: U64,
    ttl_ms: U64,
    exchange_bytes: u8,
    key_bytes: u8,
    priority: u8,
    has_died: u8,
}

impl Envelope {
    #[inline]
    fn ttl_ms(&self) -> Option<u64> {
        Some(self.ttl_ms.get()).filter(|&ms| ms != NO_TTL)
    }
}

/// What a mailbox needs to know of a letter, all of which is in its envelope.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    pub stored_ms: u64,
    pub ttl_ms: Option<u64>,
    pub body_bytes: u32,
}

impl Outline {
    /// Of a record that [`Letter::of`] would take.
    #[inline]
    pub fn of(record: &[u8]) -> Self {
        let (envelope, _) = Envelope::ref_from_prefix(record).expect("it is a whole record");
        let name_bytes = u32::from(envelope.exchange_bytes) + u32::from(envelope.key_bytes);
        let head_bytes =
            size_of::<Envelope>() as u32 + name_bytes + envelope.properties_bytes.get();
        Self {
            stored_ms: envelope.stored_ms.get(),
            ttl_ms: envelope.ttl_ms(),
            body_bytes: envelope.length.get() - head_bytes,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Letter<'a> {
    /// Each has at most 255 bytes.
    pub exchange: &'a str,
    pub key: &'a str,
    pub priority: u8,
    pub ttl_ms: Option<u64>,
    /// Whether the history in its properties was written by the broker, and not by a client.
    pub has_died: bool,
    /// The store fills it in.
    pub stored_ms: u64,
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Letter<'a> {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let parts = [self.exchange.as_bytes(), self.key.as_bytes(), self.properties, self.body];
        let length = size_of::<Envelope>() + parts.iter().map(|part| part.len()).sum::<usize>();
        let envelope = Envelope {
            length: (length as u32).into(),
            properties_bytes: (self.properties.len() as u32).into(),
            stored_ms: self.stored_ms.into(),
            ttl_ms: self.ttl_ms.unwrap_or(NO_TTL).into(),
            exchange_bytes: self.exchange.len() as u8,
            key_bytes: self.key.len() as u8,
            priority: self.priority,
            has_died: self.has_died.into(),
        };
        out.extend_from_slice(envelope.as_bytes());
        parts.into_iter().for_each(|part| out.extend_from_slice(part));
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut record = Vec::new();
        self.write(&mut record);
        record
    }

    /// Of a record that has been stored, or that [`Letter::write`] wrote.
    #[inline]
    pub fn of(record: &'a [u8]) -> Self {
        Self::parse(record).expect("the store takes only whole records").0
    }

    /// The one that `records` starts with, and its length.
    #[inline]
    fn parse(records: &'a [u8]) -> Option<(Self, usize)> {
        let (envelope, _) = Envelope::ref_from_prefix(records).ok()?;
        let length = envelope.length.get() as usize;
        let mut rest = records.get(size_of::<Envelope>()..length)?;
        let mut text = |bytes: u8| str::from_utf8(rest.split_off(..bytes.into())?).ok();
        let (exchange, key) = (text(envelope.exchange_bytes)?, text(envelope.key_bytes)?);
        let (properties, body) = rest.split_at_checked(envelope.properties_bytes.get() as usize)?;
        let letter = Self {
            exchange,
            key,
            priority: envelope.priority,
            ttl_ms: envelope.ttl_ms(),
            has_died: envelope.has_died != 0,
            stored_ms: envelope.stored_ms.get(),
            properties,
            body,
        };
        Some((letter, length))
    }
}

pub struct LetterFormat;

impl RecordFormat for LetterFormat {
    fn id(&self) -> FormatId {
        LETTER
    }

    fn describe<'a>(&self, records: &'a [u8]) -> Option<Description<'a>> {
        let (_, length) = Letter::parse(records)?;
        Some(Description {
            length,
            messages: 1,
            tag: &[],
            id: &[],
            keys: &[],
            key_scope: &[],
            born_ms: 0,
        })
    }

    fn stamp(&self, record: &mut [u8], stamp: Stamp) {
        let (envelope, _) = Envelope::mut_from_prefix(record).expect("it has been described");
        envelope.stored_ms.set(stamp.stored_ms);
    }
}

/// What the broker needs of the protocol whose properties letters have.
pub trait PostFormat: Sync {
    fn headers(&self, letter: &Letter) -> Headers;

    fn bury(&self, letter: &Letter, death: Death) -> Buried;

    /// That of the records which [`PostFormat::write_for_topic`] appends.
    fn topic_format(&self) -> FormatId;

    fn write_for_topic(&self, letter: &Letter, label: &Label, out: &mut Vec<u8>);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Rejected,
    Expired,
    Overflow,
}

#[derive(Clone, Copy)]
pub struct Death<'a> {
    pub mailbox: &'a str,
    pub reason: Reason,
    pub wall_ms: u64,
    /// Whether it goes on with another key than its own.
    pub is_readdressed: bool,
}

/// A dead letter, ready to go on.
pub struct Buried {
    pub properties: Vec<u8>,
    /// What it is routed by, besides its key.
    pub more_keys: Vec<String>,
    /// The mailboxes that it has died in since a consumer last had it. It would go round them for ever.
    pub barred: Vec<String>,
}
