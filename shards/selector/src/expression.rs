//! The parsed tree and its evaluation.
//!
//! Runs of operators are lists, so only nesting deepens the tree. Which operands are skipped is
//! part of the behaviour, because a skipped one cannot fail to convert.

use std::cmp::Ordering;

use memchr::memmem::Finder;

use crate::value::{Inconvertible, Number, Value};

#[derive(Debug)]
pub(crate) enum Expression {
    Null,
    Boolean(bool),
    Number(Number),
    Text(Box<[u8]>),
    Property(Box<[u8]>),
    Negate(Box<Expression>),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    /// The first test looks at the expression, and each later one at the result before it.
    Tested(Box<Expression>, Vec<Test>),
}

#[derive(Debug)]
pub(crate) enum Test {
    IsNull,
    Equals(Expression),
    Ordered(fn(Ordering) -> bool, Expression),
    Between(Expression, Expression),
    /// Sorted, for binary search.
    In(Vec<Box<[u8]>>),
    /// Holds its own negation, because both forms are false for a missing property.
    Search {
        pattern: Pattern,
        negated: bool,
    },
    Not,
}

#[derive(Debug)]
pub(crate) enum Pattern {
    Prefix(Box<[u8]>),
    Suffix(Box<[u8]>),
    Anywhere(Box<Finder<'static>>),
}

type Truth = Result<Option<bool>, Inconvertible>;

impl Expression {
    pub(crate) fn evaluate<'v>(
        &'v self,
        property: &impl Fn(&[u8]) -> Option<&'v [u8]>,
    ) -> Result<Value<'v>, Inconvertible> {
        let truth = |term: &'v Expression| term.evaluate(property).map(Value::truth);
        Ok(match self {
            Self::Null => Value::Null,
            Self::Boolean(flag) => Value::Boolean(*flag),
            Self::Number(number) => Value::Number(*number),
            Self::Text(text) => Value::Text(text),
            Self::Property(name) => property(name).map_or(Value::Null, Value::Text),
            Self::Negate(operand) => match operand.evaluate(property)? {
                Value::Number(number) => Value::Number(number.negated()),
                // Text is not converted here, so `-price` is always null.
                _ => Value::Null,
            },
            Self::Not(operand) => truth(operand)?.map(|flag| !flag).into(),
            Self::All(terms) => combine(false, terms.iter().map(truth))?.into(),
            Self::Any(terms) => combine(true, terms.iter().map(truth))?.into(),
            Self::Tested(subject, tests) => {
                let mut value = subject.evaluate(property)?;
                for test in tests {
                    value = test.apply(value, property)?.into();
                }
                value
            }
        })
    }
}

impl Test {
    fn apply<'v>(
        &'v self,
        value: Value<'v>,
        property: &impl Fn(&[u8]) -> Option<&'v [u8]>,
    ) -> Truth {
        let ordered = |wanted: fn(Ordering) -> bool, bound: &'v Expression| match value {
            Value::Null => Ok(None),
            _ => Ok(value.order(bound.evaluate(property)?)?.map(wanted)),
        };
        match (self, value) {
            (Self::IsNull, _) => Ok(Some(matches!(value, Value::Null))),
            (Self::Equals(other), _) => value.equals(other.evaluate(property)?),
            (Self::Ordered(wanted, bound), _) => ordered(*wanted, bound),
            (Self::Between(low, high), _) => {
                let low = std::iter::once(ordered(Ordering::is_ge, low));
                combine(false, low.chain(std::iter::once_with(|| ordered(Ordering::is_le, high))))
            }
            (Self::In(members), Value::Text(text)) => {
                Ok(Some(members.binary_search_by(|member| (**member).cmp(text)).is_ok()))
            }
            (Self::In(_), _) => Ok(None),
            (Self::Search { pattern, negated }, Value::Text(text)) => {
                Ok(Some(pattern.is_in(text) != *negated))
            }
            (Self::Search { .. }, _) => Ok(Some(false)),
            (Self::Not, _) => Ok(value.truth().map(|flag| !flag)),
        }
    }
}

impl Pattern {
    fn is_in(&self, text: &[u8]) -> bool {
        match self {
            Self::Prefix(prefix) => text.starts_with(prefix),
            Self::Suffix(suffix) => text.ends_with(suffix),
            Self::Anywhere(finder) => finder.find(text).is_some(),
        }
    }
}

/// Three-valued `OR` if `decisive` is true, `AND` if it is false. Stops at a decisive term.
fn combine(decisive: bool, terms: impl Iterator<Item = Truth>) -> Truth {
    let mut result = Some(!decisive);
    for term in terms {
        match term? {
            Some(flag) if flag == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}
