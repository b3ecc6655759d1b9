//! Field tables and their values, whose types each client chooses differently.

use amq_protocol::frame::WriteContext;
use amq_protocol::types::generation::{gen_field_table, gen_value};
use amq_protocol::types::parsing::parse_field_table;
use amq_protocol::types::{AMQPValue, FieldTable, is_sendable_short_string};
use kerolox_broker::post::Headers;

pub fn table<'a>(fields: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    fields.into_iter().for_each(|(name, value)| _ = table.insert(name.into(), value));
    table
}

pub fn string(text: impl AsRef<[u8]>) -> AMQPValue {
    AMQPValue::LongString(text.as_ref().into())
}

pub fn text(value: &AMQPValue) -> Option<&str> {
    str::from_utf8(value.as_long_string()?.as_bytes()).ok()
}

pub fn integer(value: &AMQPValue) -> Option<i64> {
    Some(match *value {
        AMQPValue::ShortShortInt(number) => number.into(),
        AMQPValue::ShortShortUInt(number) => number.into(),
        AMQPValue::ShortInt(number) => number.into(),
        AMQPValue::ShortUInt(number) => number.into(),
        AMQPValue::LongInt(number) => number.into(),
        AMQPValue::LongUInt(number) => number.into(),
        AMQPValue::LongLongInt(number) => number,
        _ => return None,
    })
}

/// Of text, a whole number or a boolean.
pub fn shown(value: &AMQPValue) -> Option<String> {
    let other =
        || integer(value).map(|it| it.to_string()).or(value.as_bool().map(|it| it.to_string()));
    text(value).map(str::to_owned).or_else(other)
}

/// The same bytes for the same number, whatever its width. Void has none.
pub fn comparable(value: &AMQPValue) -> Vec<u8> {
    let wide = integer(value).map(AMQPValue::LongLongInt);
    let written = gen_value(wide.as_ref().unwrap_or(value))(WriteContext::from(Vec::new()));
    written.ok().filter(|_| value.as_void().is_none()).map(|it| it.write).unwrap_or_default()
}

pub fn comparables(table: &FieldTable) -> Headers {
    table.into_iter().map(|(name, value)| (name.to_string(), comparable(value))).collect()
}

/// With its length. `None` if it is nested too deeply.
pub fn encode(table: &FieldTable) -> Option<Vec<u8>> {
    Some(gen_field_table(table)(WriteContext::from(Vec::new())).ok()?.write)
}

/// Only a table that can be encoded again.
pub fn decode(bytes: &[u8]) -> Option<FieldTable> {
    let (rest, table) = parse_field_table(bytes).ok()?;
    (rest.is_empty() && has_sendable_names(&table)).then_some(table)
}

fn has_sendable_names(table: &FieldTable) -> bool {
    fn is_sendable(value: &AMQPValue) -> bool {
        value.as_field_table().is_none_or(has_sendable_names)
            && value.as_array().into_iter().flatten().all(is_sendable)
    }
    table
        .into_iter()
        .all(|(name, value)| is_sendable_short_string(name.as_str()) && is_sendable(value))
}

/// The texts in an array.
pub fn texts(value: &AMQPValue) -> Option<impl Iterator<Item = String>> {
    Some(value.as_array()?.into_iter().filter_map(text).map(str::to_owned))
}
