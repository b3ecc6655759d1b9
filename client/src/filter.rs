//! Which of a topic's messages a consumer wants.

use kerolox_wire::properties::{self, TAGS};
use kerolox_wire::pull::{self, SQL_EXPRESSION, TAG_EXPRESSION};
use serde_json::json;

use crate::OrderKey;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Filter {
    pub(crate) kind: &'static str,
    pub(crate) expression: String,
    /// None means any.
    tags: Vec<String>,
}

impl Filter {
    pub fn all() -> Self {
        Self::tags("*")
    }

    /// Such as `paid || shipped`.
    pub fn tags(expression: &str) -> Self {
        let tags = Vec::from_iter(pull::tags(expression).map(str::to_owned));
        let expression = if tags.is_empty() { "*" } else { expression }.to_owned();
        Self { kind: TAG_EXPRESSION, expression, tags }
    }

    /// SQL92 over a message's properties, such as `region = 'eu' AND total > 100`. Apache's brokers need
    /// `enablePropertyFilter=true`.
    pub fn sql(expression: &str) -> Self {
        Self { kind: SQL_EXPRESSION, expression: expression.to_owned(), tags: Vec::new() }
    }

    /// Brokers go by a tag's hash, so an unwanted one can get through.
    pub(crate) fn lets_through(&self, properties: &[u8]) -> bool {
        self.tags.is_empty()
            || properties::get(properties, TAGS)
                .is_some_and(|tag| self.tags.iter().any(|it| it.as_bytes() == tag))
    }

    /// Apache filters for a group's Java members by the newest of these, and goes by its hash codes.
    pub(crate) fn subscription(&self, topic: &str, version: u64) -> serde_json::Value {
        json!({
            "topic": topic,
            "subString": self.expression,
            "expressionType": self.kind,
            "tagsSet": self.tags,
            "codeSet": Vec::from_iter(self.tags.iter().map(OrderKey::java_hash_code)),
            "subVersion": version,
        })
    }
}
