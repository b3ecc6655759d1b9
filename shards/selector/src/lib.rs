//! RocketMQ's SQL92 message filters, such as `region IN ('eu', 'us') AND price > 10`.
//!
//! A consumer must get the same messages here as from Apache's broker, so its oddities are
//! kept. Each is noted where it is implemented, and `tests/apache.rs` has an example of it.

mod error;
mod expression;
mod lexer;
mod parser;
mod value;

pub use error::ParseError;

use error::Problem;
use expression::Expression;
use value::Value;

/// The longest text that [`Selector::parse`] accepts.
pub const MAX_TEXT_BYTES: usize = 32 * 1024;

/// How many parentheses and prefix operators may enclose a value. Nothing else recurses, so this
/// bounds the stack for parsing, evaluating and dropping.
pub const MAX_NESTING_DEPTH: usize = 64;

/// A parsed filter. Two are equal if they were parsed from the same text.
#[derive(Debug)]
pub struct Selector {
    text: Box<str>,
    condition: Expression,
}

impl Selector {
    /// Parses a filter. As in Apache's broker, text after a complete condition is ignored.
    pub fn parse(text: &str) -> Result<Selector, ParseError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Problem::TooLong.at(MAX_TEXT_BYTES));
        }
        Ok(Selector { condition: parser::parse(text)?, text: text.into() })
    }

    /// Whether the filter is true of a message, whose properties `property` looks up by name.
    /// An unknown result does not match, nor does a failed conversion. Does not allocate.
    pub fn matches<'a>(&self, property: impl Fn(&[u8]) -> Option<&'a [u8]>) -> bool {
        matches!(self.condition.evaluate(&|name| property(name)), Ok(Value::Boolean(true)))
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Selector {}
