//! Splits text into tokens, on demand: what follows a complete condition need not be valid.

use crate::error::{ParseError, Problem};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token<'t> {
    /// A keyword, in capitals however it was written, or punctuation.
    Reserved(&'static str),
    Name(&'t str),
    Integer(&'t str),
    Float(&'t str),
    /// Without the outer quotes. Inner ones are still doubled.
    Quoted(&'t str),
    End,
}

const KEYWORDS: &[&str] = &[
    "AND",
    "BETWEEN",
    "CONTAINS",
    "ENDSWITH",
    "FALSE",
    "IN",
    "IS",
    "NOT",
    "NULL",
    "OR",
    "STARTSWITH",
    "TRUE",
];

/// Longest first, so that `<=` is not taken for `<`.
const PUNCTUATION: &[&str] = &["<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"];

pub(crate) struct Lexer<'t> {
    text: &'t str,
    offset: usize,
    /// `--` with no line break after it is two minus signs. Knowing saves a search at each one.
    last_line_break: usize,
}

impl<'t> Lexer<'t> {
    pub(crate) fn new(text: &'t str) -> Self {
        Lexer { text, offset: 0, last_line_break: text.rfind(['\n', '\r']).unwrap_or(0) }
    }

    /// The next token and the offset of its first byte.
    pub(crate) fn next_token(&mut self) -> Result<(Token<'t>, usize), ParseError> {
        self.skip_blanks_and_comments()?;
        let start = self.offset;
        let (token, length) = token(&self.text[start..]).map_err(|problem| problem.at(start))?;
        self.offset += length;
        Ok((token, start))
    }

    fn skip_blanks_and_comments(&mut self) -> Result<(), ParseError> {
        loop {
            self.offset += count_while(&self.text[self.offset..], u8::is_ascii_whitespace);
            let rest = &self.text[self.offset..];
            if let Some(comment) = rest.strip_prefix("/*") {
                let end = comment.find("*/").ok_or(Problem::Unclosed("comment").at(self.offset))?;
                self.offset += end + "/**/".len();
            } else if rest.starts_with("--") && self.offset < self.last_line_break {
                self.offset += count_while(rest, |byte| !b"\n\r".contains(byte));
            } else {
                return Ok(());
            }
        }
    }
}

/// The token that `text` starts with, and its length in bytes.
fn token(text: &str) -> Result<(Token<'_>, usize), Problem> {
    let Some(first) = text.chars().next() else { return Ok((Token::End, 0)) };
    match text.as_bytes() {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => Ok(number(text)),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', ..] => Ok(word(text)),
        [b'\'', ..] => quoted(text),
        _ => match PUNCTUATION.iter().find(|mark| text.starts_with(**mark)) {
            Some(mark) => Ok((Token::Reserved(mark), mark.len())),
            None => Err(Problem::UnexpectedCharacter(first)),
        },
    }
}

fn word(text: &str) -> (Token<'_>, usize) {
    let length = count_while(text, |byte| byte.is_ascii_alphanumeric() || b"_$".contains(byte));
    let word = &text[..length];
    let keyword = KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
    (keyword.map_or(Token::Name(word), |keyword| Token::Reserved(keyword)), length)
}

fn number(text: &str) -> (Token<'_>, usize) {
    let digits_from = |start: usize| count_while(&text[start..], u8::is_ascii_digit);
    let whole = digits_from(0);
    let mut end = whole;
    if text[end..].starts_with('.') {
        end += 1 + digits_from(end + 1);
    }
    if text[end..].starts_with(['e', 'E']) {
        let exponent = end + 1 + usize::from(text[end + 1..].starts_with(['+', '-']));
        if digits_from(exponent) > 0 {
            end = exponent + digits_from(exponent);
        }
    }
    if end > whole {
        (Token::Float(&text[..end]), end)
    } else if text.starts_with('0') {
        // A leading zero is a whole token: `007` is three numbers.
        (Token::Integer("0"), 1)
    } else {
        (Token::Integer(&text[..end]), end + usize::from(text[end..].starts_with(['l', 'L'])))
    }
}

fn quoted(text: &str) -> Result<(Token<'_>, usize), Problem> {
    let mut end = 0;
    // A doubled quote looks like one string starting where another ends.
    while let Some(length) = text[end..].strip_prefix('\'').and_then(|rest| rest.find('\'')) {
        end += length + 2;
    }
    if end == 0 {
        return Err(Problem::Unclosed("string"));
    }
    Ok((Token::Quoted(&text[1..end - 1]), end))
}

fn count_while(text: &str, wanted: impl Fn(&u8) -> bool) -> usize {
    text.bytes().take_while(wanted).count()
}
