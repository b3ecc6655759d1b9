//! A message's properties, taken apart without copying, so that those which are not changed keep their bytes.

use amq_protocol::types::FieldTable;
use kerolox_broker::post::Letter;
use kerolox_wire::Cursor;

use crate::tables;

/// In their order on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

use Field::*;

const FIELDS: [Field; 14] = [
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
];

impl Field {
    fn flag(self) -> u16 {
        0x8000 >> self as u16
    }

    fn is_text(self) -> bool {
        !matches!(self, Headers | DeliveryMode | Priority | Timestamp)
    }
}

/// A text is without its length, and has at most 255 bytes. The others are as they are on the wire.
#[derive(Clone, Copy, Default)]
pub struct Properties<'a>([Option<&'a [u8]>; FIELDS.len()]);

impl<'a> Properties<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (mut cursor, mut properties) = (Cursor(bytes), Self::default());
        let flags = cursor.array().map(u16::from_be_bytes).filter(|flags| flags & 0b11 == 0)?;
        for field in FIELDS.into_iter().filter(|field| flags & field.flag() != 0) {
            let length = match field {
                Headers => 4 + u32::from_be_bytes(*cursor.0.first_chunk()?) as usize,
                DeliveryMode | Priority => 1,
                Timestamp => 8,
                _ => cursor.array().map(|[length]| length)?.into(),
            };
            properties.set(field, Some(cursor.bytes(length)?));
        }
        cursor.0.is_empty().then_some(properties)
    }

    pub fn of(letter: &Letter<'a>) -> Self {
        Self::parse(letter.properties).unwrap_or_default()
    }

    #[inline]
    pub fn get(&self, field: Field) -> Option<&'a [u8]> {
        self.0[field as usize]
    }

    pub fn set(&mut self, field: Field, value: Option<&'a [u8]>) {
        self.0[field as usize] = value;
    }

    /// `None` if they are malformed.
    #[inline]
    pub fn headers(&self) -> Option<FieldTable> {
        self.get(Headers).map_or(Some(FieldTable::default()), tables::decode)
    }

    pub fn to_vec(self) -> Vec<u8> {
        let present = || FIELDS.into_iter().filter_map(|field| Some((field, self.get(field)?)));
        let mut bytes =
            present().fold(0, |flags, (field, _)| flags | field.flag()).to_be_bytes().to_vec();
        for (field, value) in present() {
            bytes.extend(field.is_text().then_some(value.len() as u8));
            bytes.extend_from_slice(value);
        }
        bytes
    }
}
