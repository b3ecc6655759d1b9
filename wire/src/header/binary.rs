//! The binary header: `i16 code, u8 language, i16 version, i32 opaque, i32 flag, i32+remark`, then
//! the fields' length and pairs of `i16+key, i32+value`.

use super::fields::{Scratch, Span};
use super::{Encoding, Head};
use crate::cursor::Cursor;

pub(super) fn parse(header: &[u8], scratch: &mut Scratch) -> Option<(Head, Span)> {
    let just_read = |bytes: &[u8], cursor: &Cursor| {
        let end = header.len() - cursor.0.len();
        Span::new(end - bytes.len(), end)
    };
    let mut cursor = Cursor(header);
    let code = cursor.i16()?.into();
    let [_language] = cursor.array()?;
    let version = cursor.i16()?.into();
    let (opaque, flag) = (cursor.i32()?, cursor.i32()?);
    let remark = just_read(cursor.long_bytes()?, &cursor);
    if usize::try_from(cursor.i32()?).ok()? != cursor.0.len() {
        return None;
    }
    while !cursor.0.is_empty() {
        let key = just_read(cursor.short_bytes()?, &cursor);
        let value = just_read(cursor.long_bytes()?, &cursor);
        scratch.push(key, value)?;
    }
    Some((Head { encoding: Encoding::Binary, code, version, opaque, flag }, remark))
}
