//! Why a filter is refused.

use crate::{MAX_NESTING_DEPTH, MAX_TEXT_BYTES};

/// What is wrong with a filter's text, and where, counting bytes from zero.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at byte {offset}")]
pub struct ParseError {
    problem: Problem,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the filter passes its limit of {MAX_TEXT_BYTES} bytes")]
    TooLong,
    #[error("nesting deeper than {MAX_NESTING_DEPTH} levels")]
    TooDeep,
    #[error("unexpected character {0:?}")]
    UnexpectedCharacter(char),
    #[error("unclosed {0}")]
    Unclosed(&'static str),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("number out of range")]
    OutOfRange,
    #[error("zero must be written as 0, and this number is or rounds to zero")]
    FloatZero,
    #[error("only numbers and properties can be ordered by the operator")]
    Unordered,
    #[error("use IS NULL to compare with NULL, not the operator")]
    EqualsNull,
    #[error("a boolean is compared with a literal of another type")]
    MismatchedLiterals,
    #[error("the lower bound exceeds the upper in BETWEEN")]
    ReversedBounds,
    #[error("a property name must come before IN")]
    InWithoutProperty,
}

impl Problem {
    pub(crate) fn at(self, offset: usize) -> ParseError {
        ParseError { problem: self, offset }
    }
}
