//! The headers that tell a dead letter's history, as RabbitMQ 4 writes them.

use amq_protocol::types::{AMQPValue, FieldTable};
use kerolox_broker::post::{Buried, Death, Letter, Reason};

use crate::properties::{Field, Properties};
use crate::tables::{self, string};

/// A history that has made the headers longer than this starts again, so that a record always fits the store.
const MOST_HEADER_BYTES: usize = 512 << 10;

fn text<'a>(entry: &'a FieldTable, name: &str) -> &'a str {
    entry.inner().get(name).and_then(tables::text).unwrap_or_default()
}

pub fn bury(letter: &Letter, death: Death) -> Buried {
    let mut properties = Properties::of(letter);
    let mut headers = properties.headers().unwrap_or_default().inner().clone();
    let reason = match death.reason {
        Reason::Rejected => "rejected",
        Reason::Expired => "expired",
        Reason::Overflow => "maxlen",
    };
    let mut more_keys =
        Vec::from_iter(headers.get("CC").and_then(tables::texts).into_iter().flatten());
    let is_short = properties.get(Field::Headers).is_some_and(|it| it.len() <= MOST_HEADER_BYTES);
    let old = headers.remove("x-death").filter(|_| letter.has_died && is_short);
    let old = old.iter().filter_map(AMQPValue::as_array).flatten();
    let mut history = Vec::from_iter(old.filter_map(AMQPValue::as_field_table).cloned());

    let is_same =
        |it: &mut FieldTable| (text(it, "queue"), text(it, "reason")) == (death.mailbox, reason);
    let mut entry = history.extract_if(.., is_same).last().unwrap_or_else(|| {
        let keys = [letter.key].into_iter().chain(more_keys.iter().map(String::as_str));
        let expiration =
            properties.get(Field::Expiration).map(|it| ("original-expiration", string(it)));
        tables::table(expiration.into_iter().chain([
            ("queue", string(death.mailbox)),
            ("reason", string(reason)),
            ("time", AMQPValue::Timestamp(death.wall_ms / 1_000)),
            ("exchange", string(letter.exchange)),
            ("routing-keys", AMQPValue::FieldArray(Vec::from_iter(keys.map(string)).into())),
        ]))
    });
    let count = entry.inner().get("count").and_then(tables::integer).unwrap_or(0);
    entry.insert("count".into(), AMQPValue::LongLongInt(count + 1));
    history.insert(0, entry);

    let unattended = history.iter().take_while(|it| text(it, "reason") != "rejected");
    let barred = unattended.map(|it| text(it, "queue").to_owned()).collect();
    for (name, value) in
        [("queue", death.mailbox), ("reason", reason), ("exchange", letter.exchange)]
    {
        headers.insert(format!("x-last-death-{name}").into(), string(value));
        if !letter.has_died {
            headers.insert(format!("x-first-death-{name}").into(), string(value));
        }
    }
    let history = Vec::from_iter(history.into_iter().map(AMQPValue::FieldTable));
    headers.insert("x-death".into(), AMQPValue::FieldArray(history.into()));
    if death.is_readdressed {
        headers.remove("CC");
        more_keys.clear();
    }
    let headers = tables::encode(&headers.into());
    properties.set(Field::Headers, headers.as_deref().or(properties.get(Field::Headers)));
    properties.set(Field::Expiration, None);
    Buried { properties: properties.to_vec(), more_keys, barred }
}
