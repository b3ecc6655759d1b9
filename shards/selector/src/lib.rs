//! RocketMQ's SQL92 message filters, such as `region IN ('eu', 'us') AND price > 10`.
//!
//! A consumer must get the same messages here as from Apache's broker, so its oddities are
//! kept. Each is noted where it is implemented, and `tests/apache.rs` has an example of it.

mod error;
mod expression;
mod lexer;
mod parser;
mod value;

use std::cmp::Ordering;

pub use error::ParseError;

use error::Problem;
use expression::Expression;
use value::Value;

/// The longest text that [`Selector::parse`] accepts.
pub const MAX_TEXT_BYTES: usize = 32 * 1024;

/// How many parentheses and prefix operators may enclose a value. Nothing else recurses, so this
/// bounds the stack for parsing, evaluating and dropping.
pub const MAX_NESTING_DEPTH: usize = 64;

/// A longer value is not a number. Reading one for each of a filter's terms would take too long.
pub const MAX_NUMBER_BYTES: usize = 256;

/// A parsed filter. Two compare as the texts that they were parsed from.
#[derive(Debug)]
pub struct Selector {
    text: Box<str>,
    condition: Expression,
    steps: usize,
}

impl Selector {
    /// Parses a filter. As in Apache's broker, text after a complete condition is ignored.
    pub fn parse(text: &str) -> Result<Selector, ParseError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Problem::TooLong.at(MAX_TEXT_BYTES));
        }
        let (condition, steps) = parser::parse(text)?;
        Ok(Selector { text: text.into(), condition, steps })
    }

    /// How much work one message can take: the filter's tokens, with an `IN` list as one.
    pub fn steps(&self) -> usize {
        self.steps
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

impl Ord for Selector {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for Selector {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
