//! What a client says about itself. The C++ client writes enums as numbers and numbers as text.

use serde::{Deserialize, Deserializer};

use super::null_as_default;
use super::scalar::Scalar;
use crate::pull::TAG_EXPRESSION;

#[derive(Debug, Deserialize)]
pub struct Heartbeat {
    #[serde(rename = "clientID")]
    pub client_id: String,
    #[serde(rename = "consumerDataSet", default, deserialize_with = "null_as_default")]
    pub consumers: Vec<Consumer>,
    #[serde(rename = "producerDataSet", default, deserialize_with = "null_as_default")]
    pub producers: Vec<Producer>,
}

#[derive(Debug, Deserialize)]
pub struct Producer {
    #[serde(rename = "groupName", default, deserialize_with = "null_as_default")]
    pub group: String,
}

#[derive(Debug, Default, Deserialize)]
pub struct Consumer {
    #[serde(rename = "consumeType", default, deserialize_with = "manner")]
    pub manner: Word,
    #[serde(rename = "consumeFromWhere", default, deserialize_with = "start")]
    pub start: Word,
    #[serde(rename = "groupName")]
    pub group: String,
    #[serde(rename = "messageModel", default, deserialize_with = "is_broadcast")]
    pub broadcast: bool,
    #[serde(rename = "subscriptionDataSet", default, deserialize_with = "null_as_default")]
    pub subscriptions: Vec<Subscription>,
}

/// Each client hashes tags differently, so `codeSet` is ignored in favour of the expression.
#[derive(Debug, Deserialize)]
pub struct Subscription {
    pub topic: String,
    #[serde(rename = "subString", default, deserialize_with = "null_as_default")]
    pub expression: String,
    #[serde(rename = "subVersion", default, deserialize_with = "number_or_text")]
    pub version: i64,
    #[serde(rename = "expressionType", default, deserialize_with = "null_as_default")]
    expression_type: String,
}

impl Subscription {
    pub fn expression_type(&self) -> &str {
        if self.expression_type.is_empty() { TAG_EXPRESSION } else { &self.expression_type }
    }
}

/// A consumer asking whether the broker understands its filter.
#[derive(Debug, Deserialize)]
pub struct ClientConfig {
    #[serde(rename = "subscriptionData")]
    pub subscription: Subscription,
}

/// The name of a constant of one of Java's enums, or empty if none was given.
type Word = &'static str;

fn manner<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Word, D::Error> {
    word(deserializer, &["CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"])
}

fn start<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Word, D::Error> {
    let words = [
        "CONSUME_FROM_LAST_OFFSET",
        "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST",
        "CONSUME_FROM_MIN_OFFSET",
        "CONSUME_FROM_MAX_OFFSET",
        "CONSUME_FROM_FIRST_OFFSET",
        "CONSUME_FROM_TIMESTAMP",
    ];
    word(deserializer, &words)
}

fn word<'de, D: Deserializer<'de>>(deserializer: D, words: &[Word]) -> Result<Word, D::Error> {
    let word = Option::deserialize(deserializer)?.and_then(|given| match given {
        Scalar::Integer(ordinal) => words.get(usize::try_from(ordinal).ok()?),
        Scalar::Text(name) => words.iter().find(|word| **word == name),
    });
    Ok(word.copied().unwrap_or_default())
}

fn is_broadcast<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(match Option::deserialize(deserializer)? {
        Some(Scalar::Integer(ordinal)) => ordinal == 0,
        Some(Scalar::Text(name)) => name.eq_ignore_ascii_case("BROADCASTING"),
        None => false,
    })
}

fn number_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    match Scalar::deserialize(deserializer)? {
        Scalar::Integer(number) => Ok(number),
        Scalar::Text(text) => {
            text.parse().map_err(|_| serde::de::Error::custom("subVersion is not a number"))
        }
    }
}
