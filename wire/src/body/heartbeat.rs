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

#[derive(Debug, Deserialize)]
pub struct Consumer {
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
