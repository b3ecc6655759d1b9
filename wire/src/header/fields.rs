//! A header's `extFields`: text keys with text values.

use std::str::FromStr;

use crate::FieldError;

/// No request has a third as many. The limit keeps look-ups by key cheap.
pub const MAX_FIELDS: usize = 128;

/// A range of the header or, past the header's end, of [`Scratch::unescaped`].
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn of<'a>(self, header: &'a [u8], unescaped: &'a [u8]) -> &'a [u8] {
        let (start, end) = (self.start as usize, self.end as usize);
        header
            .get(start..end)
            .unwrap_or_else(|| &unescaped[start - header.len()..end - header.len()])
    }
}

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pairs: Vec<(Span, Span)>,
    /// JSON strings that held escapes, and so could not be used in place.
    pub(super) unescaped: Vec<u8>,
}

impl Scratch {
    pub(super) fn clear(&mut self) {
        self.pairs.clear();
        self.unescaped.clear();
    }

    #[inline]
    pub(super) fn push(&mut self, key: Span, value: Span) -> Option<()> {
        (self.pairs.len() < MAX_FIELDS).then(|| self.pairs.push((key, value)))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Fields<'a> {
    pub(super) header: &'a [u8],
    scratch: &'a Scratch,
}

impl<'a> Fields<'a> {
    pub(super) fn new(header: &'a [u8], scratch: &'a Scratch) -> Self {
        Self { header, scratch }
    }

    #[inline]
    pub(super) fn resolve(self, span: Span) -> &'a [u8] {
        span.of(self.header, &self.scratch.unescaped)
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.scratch.pairs.iter().map(move |&(key, value)| (self.resolve(key), self.resolve(value)))
    }

    /// An empty value counts as absent, as it does in Java's binary headers. Of a repeated key the
    /// last counts, as it does in a send.
    pub fn get(self, key: &str) -> Option<&'a [u8]> {
        let pairs = self.scratch.pairs.iter().rev();
        let named = pairs.filter(|&&(candidate, _)| self.resolve(candidate) == key.as_bytes());
        named.map(|&(_, value)| self.resolve(value)).find(|value| !value.is_empty())
    }

    pub fn text(self, key: &'static str) -> Result<&'a str, FieldError> {
        required(key, self.optional_text(key)?)
    }

    pub fn optional_text(self, key: &'static str) -> Result<Option<&'a str>, FieldError> {
        self.get(key).map(str::from_utf8).transpose().map_err(|_| FieldError::Invalid(key))
    }

    /// A number or a boolean.
    pub fn value<T: FromStr>(self, key: &'static str) -> Result<T, FieldError> {
        required(key, self.optional_value(key)?)
    }

    pub fn optional_value<T: FromStr>(self, key: &'static str) -> Result<Option<T>, FieldError> {
        let parse = |text: &str| text.parse().map_err(|_| FieldError::Invalid(key));
        self.optional_text(key)?.map(parse).transpose()
    }
}

pub(crate) fn required<T>(key: &'static str, value: Option<T>) -> Result<T, FieldError> {
    value.ok_or(FieldError::Missing(key))
}

/// Parses an integer field without first checking that it is UTF-8.
#[inline]
pub(crate) fn value<T: TryFrom<i64>>(key: &'static str, text: &[u8]) -> Result<T, FieldError> {
    let whole = leading_integer(text).filter(|&(_, length)| length == text.len());
    whole.and_then(|(number, _)| number.try_into().ok()).ok_or(FieldError::Invalid(key))
}

/// The integer that `text` starts with, and its length.
#[inline]
pub(super) fn leading_integer(text: &[u8]) -> Option<(i64, usize)> {
    // This many digits always fit a `u64`.
    const MAX_DIGITS: usize = 19;
    let sign = usize::from(text.first() == Some(&b'-'));
    let digits = text[sign..].iter().take(MAX_DIGITS).take_while(|byte| byte.is_ascii_digit());
    let (magnitude, count) =
        digits.fold((0, 0), |(n, count), digit| (n * 10 + u64::from(digit - b'0'), count + 1));
    let number =
        if sign == 1 { 0_i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() };
    (count > 0).then_some((number?, sign + count))
}
