//! The body of a batch send: per message `i32 size, i32 0, i32 0, i32 flag, i32+body,
//! i16+properties`.

use crate::cursor::Cursor;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Member<'a> {
    pub flag: i32,
    pub body: &'a [u8],
    pub properties: &'a [u8],
}

impl<'a> Member<'a> {
    fn parse(cursor: &mut Cursor<'a>) -> Option<Self> {
        let _size_magic_and_checksum = cursor.bytes(12)?;
        let (flag, body) = (cursor.i32()?, cursor.long_bytes()?);
        Some(Self { flag, body, properties: cursor.short_bytes()? })
    }

    pub fn length(&self) -> usize {
        22 + self.body.len() + self.properties.len()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for word in [self.length() as i32, 0, 0, self.flag, self.body.len() as i32] {
            out.extend_from_slice(&word.to_be_bytes());
        }
        out.extend_from_slice(self.body);
        out.extend_from_slice(&(self.properties.len() as u16).to_be_bytes());
        out.extend_from_slice(self.properties);
    }
}

/// The messages of a batch. A malformed one is a `None`, and the last item.
pub fn iter(body: &[u8]) -> impl Iterator<Item = Option<Member<'_>>> {
    let mut cursor = Cursor(body);
    std::iter::from_fn(move || {
        (!cursor.0.is_empty()).then(|| {
            let member = Member::parse(&mut cursor);
            if member.is_none() {
                cursor.0 = &[];
            }
            member
        })
    })
}
