//! The JSON header. Every client sends one with every message, which makes it the largest cost of
//! a small send, so it has a parser of its own that leaves strings where they are.

use serde::de::IgnoredAny;

use super::fields::{Scratch, Span, leading_integer};
use super::{Encoding, Head};
use crate::nesting;

/// How many objects enclose a member of the header, and one of its fields.
const MEMBER_DEPTH: usize = 1;
const FIELD_DEPTH: usize = 2;

pub(super) fn parse(header: &[u8], scratch: &mut Scratch) -> Option<(Head, Span)> {
    let mut head = Head { encoding: Encoding::Json, code: 0, version: 0, opaque: 0, flag: 0 };
    let mut remark = Span::default();
    let mut parser = Parser { header, at: 0, scratch };
    parser.object(|parser, key| {
        match parser.text(key) {
            b"code" => head.code = parser.integer()?,
            b"version" => head.version = parser.integer()?,
            b"opaque" => head.opaque = parser.integer()?,
            b"flag" => head.flag = parser.integer()?,
            b"remark" => remark = parser.value(MEMBER_DEPTH)?.unwrap_or_default(),
            b"extFields" => parser.fields()?,
            _ => drop(parser.value(MEMBER_DEPTH)?),
        }
        Some(())
    })?;
    parser.peek().is_none().then_some((head, remark))
}

struct Parser<'a> {
    header: &'a [u8],
    at: usize,
    scratch: &'a mut Scratch,
}

impl Parser<'_> {
    fn text(&self, span: Span) -> &[u8] {
        span.of(self.header, &self.scratch.unescaped)
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.header.get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn take(&mut self, expected: u8) -> Option<()> {
        let found = self.header.get(self.at) == Some(&expected) || self.peek()? == expected;
        found.then(|| self.at += 1)
    }

    /// Calls `member` with each key, for it to read the value.
    #[inline]
    fn object(&mut self, mut member: impl FnMut(&mut Self, Span) -> Option<()>) -> Option<()> {
        self.take(b'{')?;
        if self.take(b'}').is_some() {
            return Some(());
        }
        loop {
            self.take(b'"')?;
            let key = self.string()?;
            self.take(b':')?;
            member(self, key)?;
            if self.take(b',').is_none() {
                return self.take(b'}');
            }
        }
    }

    /// An object, or null.
    fn fields(&mut self) -> Option<()> {
        if self.peek()? != b'{' {
            return self.value(MEMBER_DEPTH)?.is_none().then_some(());
        }
        self.object(|parser, key| {
            parser.value(FIELD_DEPTH)?.map_or(Some(()), |value| parser.scratch.push(key, value))
        })
    }

    fn integer(&mut self) -> Option<i32> {
        self.peek()?;
        let (number, length) = leading_integer(&self.header[self.at..])?;
        self.at += length;
        number.try_into().ok()
    }

    /// A string's contents, or any other value as it is written: the C++ client sends numbers where
    /// the others send strings. The inner `None` is null.
    #[inline(always)]
    fn value(&mut self, depth: usize) -> Option<Option<Span>> {
        if self.take(b'"').is_some() { self.string().map(Some) } else { self.other_value(depth) }
    }

    #[cold]
    fn other_value(&mut self, depth: usize) -> Option<Option<Span>> {
        let start = self.at;
        if nesting::is_too_deep(&self.header[start..], depth) {
            return None;
        }
        let parser = serde_json::Deserializer::from_slice(&self.header[start..]);
        let mut values = parser.into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        self.at += values.byte_offset();
        Some((&self.header[start..self.at] != b"null").then(|| Span::new(start, self.at)))
    }

    /// The rest of a string whose opening quote has been read.
    #[inline(always)]
    fn string(&mut self) -> Option<Span> {
        let start = self.at;
        let end = next_quote_or_backslash(self.header, start)?;
        if self.header[end] == b'\\' {
            return self.escaped_string();
        }
        self.at = end + 1;
        Some(Span::new(start, end))
    }

    fn escaped_string(&mut self) -> Option<Span> {
        let start = self.header.len() + self.scratch.unescaped.len();
        loop {
            let stop = next_quote_or_backslash(self.header, self.at)?;
            self.scratch.unescaped.extend_from_slice(&self.header[self.at..stop]);
            self.at = stop + 1;
            if self.header[stop] == b'"' {
                return Some(Span::new(start, self.header.len() + self.scratch.unescaped.len()));
            }
            match self.escape()? {
                ascii @ '\0'..='\x7f' => self.scratch.unescaped.push(ascii as u8),
                other => self.scratch.unescaped.extend(other.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
    }

    /// The character that follows a backslash.
    fn escape(&mut self) -> Option<char> {
        let letter = *self.header.get(self.at)?;
        self.at += 1;
        Some(match letter {
            b'u' => self.unicode_escape()?,
            b'"' | b'\\' | b'/' => letter.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => return None,
        })
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let first = code_unit(self.header.get(self.at..)?)?;
        self.at += 4;
        if let Some(character) = char::from_u32(first.into()) {
            return Some(character);
        }
        let second = self.header[self.at..].strip_prefix(b"\\u").and_then(code_unit);
        match char::decode_utf16([first].into_iter().chain(second)).next()? {
            Ok(character) => {
                self.at += 6;
                Some(character)
            }
            // Java strings may hold half a surrogate pair, which UTF-8 cannot.
            Err(_) => Some(char::REPLACEMENT_CHARACTER),
        }
    }
}

#[inline]
fn code_unit(hex: &[u8]) -> Option<u16> {
    match hex.first_chunk::<4>()? {
        // The two property separators are nearly all the escapes there are.
        b"0001" => Some(1),
        b"0002" => Some(2),
        digits => const_hex::decode_to_array(digits).ok().map(u16::from_be_bytes),
    }
}

/// Looks at eight bytes a step: most strings here end before a call to `memchr` would pay off.
#[inline(always)]
fn next_quote_or_backslash(header: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest flagged byte is always a true match; those above it need not be.
    let flag_equal = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    while let Some(chunk) = header.get(at..at + 8) {
        let word = u64::from_le_bytes(chunk.try_into().ok()?);
        let flags = flag_equal(word, b'"') | flag_equal(word, b'\\');
        if flags != 0 {
            return Some(at + flags.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + header.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}
