//! Whatever an AMQP message's properties and headers are, it can be routed, become a dead letter and cross
//! the bridge. The input is the properties, as a content header has them.

use kerolox_amqp::AmqpFormat;
use kerolox_broker::post::{Death, Letter, PostFormat, Reason};
use kerolox_store::Label;
use kerolox_wire::properties::{self, UNIQ_KEY};
use kerolox_wire::record::Record;

const DEATH: Death =
    Death { mailbox: "q", reason: Reason::Expired, wall_ms: 1_000, is_readdressed: false };

pub fn check(input: &[u8]) {
    let letter = with_properties(input);
    assert_eq!(Letter::of(&letter.to_vec()), letter);
    check_bridge(&letter);
    // The second time, the history in its headers is the broker's, and is read.
    let buried = check_burial(&letter);
    check_burial(&Letter { has_died: true, ..with_properties(&buried) });
}

fn with_properties(properties: &[u8]) -> Letter<'_> {
    Letter { exchange: "e", key: "k", properties, body: b"body", ..Letter::default() }
}

/// It adds the history, and leaves the other headers as they were. Returns the new properties.
fn check_burial(letter: &Letter) -> Vec<u8> {
    let buried = AmqpFormat.bury(letter, DEATH);
    assert_eq!(buried.barred.first().map(String::as_str), Some(DEATH.mailbox));
    let [mut before, mut after] =
        [letter, &with_properties(&buried.properties)].map(|it| AmqpFormat.headers(it));
    assert!(after.contains_key("x-death"));
    for headers in [&mut before, &mut after] {
        headers.retain(|name, _| !(name.starts_with("x-") && name.contains("death")));
    }
    assert_eq!(before, after);
    buried.properties
}

fn check_bridge(letter: &Letter) {
    let label = Label { topic: "t", queue_number: 3, store_host: "10.0.0.1:1".parse().unwrap() };
    let mut bytes = Vec::new();
    AmqpFormat.write_for_topic(letter, &label, &mut bytes);
    let record = Record::parse(&bytes).expect("the letter has become a malformed record");
    assert_eq!((record.length, record.body), (bytes.len(), letter.body));
    assert!(properties::get(record.properties, UNIQ_KEY).is_some());
    assert_eq!(properties::get(record.properties, properties::TAGS), Some(letter.key.as_bytes()));
}

fn short(text: &[u8]) -> Vec<u8> {
    [&[text.len() as u8], text].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Each field has a name, a type and a value.
fn table(fields: &[(&str, u8, &[u8])]) -> Vec<u8> {
    let field = |&(name, kind, value): &(&str, u8, &[u8])| {
        [&short(name.as_bytes())[..], &[kind], value].concat()
    };
    long(&Vec::from_iter(fields.iter().flat_map(field)))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let fields: [(&str, u8, &[u8]); _] = [
        ("text", b'S', &long(b"paid")),
        ("flag", b't', &[1]),
        ("number", b'I', &7_i32.to_be_bytes()),
        ("real", b'd', &1.5_f64.to_be_bytes()),
        ("decimal", b'D', &[2, 0, 0, 0, 150]),
        ("time", b'T', &9_u64.to_be_bytes()),
        ("bytes", b'x', &long(b"\0\xff")),
        ("void", b'V', &[]),
        ("inner", b'F', &table(&[("count", b'l', &i64::MAX.to_be_bytes())])),
        ("CC", b'A', &long(&[&b"S"[..], &long(b"other")].concat())),
    ];
    // A content type, headers, a delivery mode, a priority, an expiration, a message id and a timestamp.
    let full = [
        &0xB9C0_u16.to_be_bytes()[..],
        &short(b"text/plain"),
        &table(&fields),
        &[2, 5],
        &short(b"60000"),
        &short(b"id-1"),
        &1_700_000_000_u64.to_be_bytes(),
    ]
    .concat();
    assert_eq!(AmqpFormat.headers(&with_properties(&full)).len(), fields.len());
    let dead = AmqpFormat.bury(&with_properties(&full), DEATH).properties;
    vec![vec![0, 0], full, dead]
}
