//! Within its limits, our header parser accepts whatever serde_json does and reads it the same.
//! It also accepts some that serde_json does not, such as half a surrogate pair.

use std::fmt;

use kerolox_wire::{Decoder, Encoding, Frame, MAX_FIELDS, MAX_HEADER_BYTES, MAX_JSON_DEPTH};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::framing::{frame_with_header, sample_headers};
use crate::nesting;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Reference {
    code: i32,
    version: i32,
    opaque: i32,
    flag: i32,
    remark: Value,
    #[serde(deserialize_with = "members_in_order")]
    ext_fields: Vec<(String, Value)>,
}

pub fn check(header: &[u8]) {
    let (bytes, mut decoder) = (frame_with_header(Encoding::Json, header), Decoder::default());
    let ours = decoder.decode(&bytes).ok().map(|frame| frame.expect("the frame is whole"));
    if let Some(frame) = ours {
        assert!(frame.fields.iter().count() <= MAX_FIELDS);
        nesting::assert_within_limit(header);
    }
    // Serde would also take an array for a struct.
    let is_object = header.trim_ascii_start().starts_with(b"{");
    match (ours, serde_json::from_slice::<Reference>(header).ok().filter(|_| is_object)) {
        (Some(frame), Some(reference)) => assert_same(frame, reference),
        (None, Some(reference)) => assert!(
            header.len() > MAX_HEADER_BYTES
                || reference.ext_fields.len() > MAX_FIELDS
                || nesting::may_pass_limit(header),
            "a valid header was refused"
        ),
        (_, None) => {}
    }
}

fn assert_same(frame: Frame, reference: Reference) {
    let Reference { code, version, opaque, flag, remark, ext_fields } = reference;
    let head = frame.head;
    assert_eq!([head.code, head.version, head.opaque, head.flag], [code, version, opaque, flag]);
    assert_same_value(frame.remark, &remark);
    assert_eq!(frame.fields.iter().count(), ext_fields.len());
    for ((key, text), (expected_key, expected)) in frame.fields.iter().zip(&ext_fields) {
        assert_eq!(key, expected_key.as_bytes());
        assert_same_value(text, expected);
    }
}

fn assert_same_value(text: &[u8], expected: &Value) {
    match expected {
        Value::Null => assert!(text.is_empty()),
        Value::String(string) => assert_eq!(text, string.as_bytes()),
        other => assert_eq!(&serde_json::from_slice::<Value>(text).unwrap(), other),
    }
}

/// Keeps repeated keys, which a map would not, and drops nulls.
fn members_in_order<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<(String, Value)>, D::Error> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, Value)>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object or null")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let members = std::iter::from_fn(|| map.next_entry().transpose());
            members.filter(|member| !matches!(member, Ok((_, Value::Null)))).collect()
        }
    }
    json.deserialize_any(Members)
}

pub fn seeds() -> Vec<Vec<u8>> {
    // What other clients write and our encoder never does, and headers at the limits.
    let others = [
        r#" { "code" : -7, "remark":null, "extFields" : { "e": 3, "m": true, "x":null } } "#.into(),
        r#"{"extFields":null,"rem\u0061rk":"\u8ba2\ud83d\ude00\b\f\r\t\/","x":[{"a":1.5e3}]}"#
            .into(),
        format!(r#"{{"extFields":{{{}"k":1}}}}"#, r#""":"","#.repeat(MAX_FIELDS - 1)),
        format!(r#"{{"x":{}}}"#, nesting::arrays(MAX_JSON_DEPTH - 1)),
        format!(r#"{{"extFields":{{"x":{}}}}}"#, nesting::arrays(MAX_JSON_DEPTH - 2)),
    ];
    sample_headers(Encoding::Json).into_iter().chain(others.map(String::into_bytes)).collect()
}
