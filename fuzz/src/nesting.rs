//! The limit on JSON's nesting, measured without the code that enforces it.

use kerolox_wire::MAX_JSON_DEPTH;
use serde_json::Value;

/// For text that was accepted.
pub(crate) fn assert_within_limit(json: &[u8]) {
    if let Ok(value) = serde_json::from_slice(json) {
        assert!(depth(&value) <= MAX_JSON_DEPTH, "too deep to have been accepted");
    }
}

/// For text that was refused. It counts brackets, as a repeated key hides its first value from
/// [`depth`].
pub(crate) fn may_pass_limit(json: &[u8]) -> bool {
    json.iter().filter(|byte| b"[{".contains(byte)).count() > MAX_JSON_DEPTH
}

/// Arrays that are `depth` deep, with a string inside that looks like more.
pub(crate) fn arrays(depth: usize) -> String {
    format!(r#"{}"]\"[[\\"{}"#, "[".repeat(depth), "]".repeat(depth))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
