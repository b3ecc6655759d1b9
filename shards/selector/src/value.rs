//! Values, and how text is converted when two of them are compared.

use std::cmp::Ordering;
use std::str::FromStr;

use crate::MAX_NUMBER_BYTES;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'v> {
    /// A missing property, or the unknown of three-valued logic.
    Null,
    Boolean(bool),
    Number(Number),
    Text(&'v [u8]),
}

/// The width matters, because text is read as the type of the number it is compared with.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
}

/// Text did not convert. Unlike an unknown, this ends the evaluation, even under `OR`.
pub(crate) struct Inconvertible;

impl From<Option<bool>> for Value<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Value::Null, Value::Boolean)
    }
}

impl Value<'_> {
    /// A property used as a condition is false, even if it reads `true`.
    pub(crate) fn truth(self) -> Option<bool> {
        match self {
            Value::Null => None,
            other => Some(matches!(other, Value::Boolean(true))),
        }
    }

    /// Not symmetric: Apache treats a null or a boolean differently on each side.
    pub(crate) fn equals(self, other: Self) -> Result<Option<bool>, Inconvertible> {
        Ok(Some(match (self, other) {
            (Value::Null, Value::Null) => true,
            (Value::Null, _) => return Ok(None),
            (Value::Text(left), Value::Text(right)) => left == right,
            (Value::Boolean(left), Value::Boolean(right)) => left == right,
            (Value::Text(text), Value::Boolean(flag)) => text.eq_ignore_ascii_case(b"true") == flag,
            (Value::Boolean(_), Value::Text(_)) => return Err(Inconvertible),
            _ => self.order(other)? == Some(Ordering::Equal),
        }))
    }

    /// Order is always numeric, even between two texts. Nulls and booleans have none.
    pub(crate) fn order(self, other: Self) -> Result<Option<Ordering>, Inconvertible> {
        let (left, right) = match (self, other) {
            (Value::Number(left), Value::Number(right)) => (left, right),
            (Value::Number(left), Value::Text(right)) => (left, left.parse_alike(right)?),
            (Value::Text(left), Value::Number(right)) => (right.parse_alike(left)?, right),
            (Value::Text(left), Value::Text(right)) => (java_double(left)?, java_double(right)?),
            _ => return Ok(None),
        };
        Ok(Some(left.order(right)))
    }
}

impl Number {
    /// Cannot overflow: literals have no sign, so none is its type's minimum.
    pub(crate) fn negated(self) -> Number {
        match self {
            Number::Int(number) => Number::Int(-number),
            Number::Long(number) => Number::Long(-number),
            Number::Double(number) => Number::Double(-number),
        }
    }

    /// As in Java, -0.0 is less than 0.0 and NaN is greater than everything else.
    pub(crate) fn order(self, other: Number) -> Ordering {
        match (self.as_integer(), other.as_integer()) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.as_double().total_cmp(&other.as_double()),
        }
    }

    fn as_integer(self) -> Option<i64> {
        match self {
            Number::Int(number) => Some(number.into()),
            Number::Long(number) => Some(number),
            Number::Double(_) => None,
        }
    }

    fn as_double(self) -> f64 {
        match self {
            Number::Int(number) => number.into(),
            Number::Long(number) => number as f64,
            Number::Double(number) => number,
        }
    }

    fn parse_alike(self, text: &[u8]) -> Result<Number, Inconvertible> {
        match self {
            Number::Int(_) => parse(text).map(Number::Int),
            Number::Long(_) => parse(text).map(Number::Long),
            Number::Double(_) => java_double(text),
        }
    }
}

fn parse<T: FromStr>(text: &[u8]) -> Result<T, Inconvertible> {
    numeral(text)?.parse().map_err(|_| Inconvertible)
}

fn numeral(text: &[u8]) -> Result<&str, Inconvertible> {
    if text.len() > MAX_NUMBER_BYTES {
        return Err(Inconvertible);
    }
    str::from_utf8(text).map_err(|_| Inconvertible)
}

/// Java allows padding and a type suffix, and has one spelling each for infinity and NaN.
/// Its hexadecimal form is left out.
fn java_double(text: &[u8]) -> Result<Number, Inconvertible> {
    let text = numeral(text)?.trim_matches(|c| c <= ' ');
    let number = match text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes() {
        // The sign would decide which end of the order it takes.
        b"NaN" => f64::NAN.abs(),
        b"Infinity" => parse(text.as_bytes())?,
        [b'0'..=b'9' | b'.', ..] => {
            parse(text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).as_bytes())?
        }
        _ => return Err(Inconvertible),
    };
    Ok(Number::Double(number))
}
