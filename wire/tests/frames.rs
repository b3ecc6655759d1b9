//! Frames and headers: what real clients write, and seeded random input.

use std::collections::BTreeMap;

use kerolox_wire::send::{SendReply, SendRequest, Stored};
use kerolox_wire::{
    Decoder, Encoding, FieldError, Frame, FrameError, FrameWriter, Head, MAX_JSON_DEPTH,
};

fn json_frame(header: &[u8]) -> Vec<u8> {
    let length = header.len() as u32;
    [&(length + 4).to_be_bytes(), &length.to_be_bytes(), header].concat()
}

fn fields_of(frame: &Frame) -> BTreeMap<String, String> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    frame.fields.iter().map(|(key, value)| (text(key), text(value))).collect()
}

fn awkward_text(random: &mut fastrand::Rng) -> String {
    let alphabet: Vec<char> = "ab\"\\/\u{1}\u{2}\n\t\r\u{8}\u{c}\0 {}:,é订😀".chars().collect();
    (0..random.usize(..24)).map(|_| *random.choice(&alphabet).unwrap()).collect()
}

#[test]
fn a_loosely_typed_header_reads_like_a_strict_one() {
    let header = br#" { "code" : 310, "extFields" : { "b":"T", "e": 3, "g":1700000000000, "x":null,
        "m": true, "i":"TAGS\u0001\u8ba2\ud83d\ude00\ud83d!\u0002" }, "language":"CPP",
        "unknown":[{"a":[1,"]"]}], "opaque":-7, "remark":null, "version":333 }
"#;
    let (bytes, mut decoder) = (json_frame(header), Decoder::default());
    let frame = decoder.decode(&bytes).unwrap().unwrap();
    assert_eq!((frame.head.code, frame.head.opaque, frame.head.version), (310, -7, 333));
    let expected = SendRequest {
        topic: "T",
        queue_id: 3,
        born_ms: 1_700_000_000_000,
        batch: true,
        properties: "TAGS\u{1}订😀\u{fffd}!\u{2}".as_bytes(),
        ..SendRequest::default()
    };
    assert_eq!(SendRequest::parse(frame.fields), Ok(expected));
    assert_eq!(frame.fields.get("x"), None);
}

#[test]
fn bad_fields_are_named() {
    let cases: [(&[u8], _); 6] = [
        (br#"{"extFields":{"e":"0"}}"#, FieldError::Missing("topic")),
        (br#"{"extFields":{"b":"T"}}"#, FieldError::Missing("queueId")),
        (br#"{"extFields":{"b":"T","e":"-"}}"#, FieldError::Invalid("queueId")),
        (br#"{"extFields":{"g":"9223372036854775808"}}"#, FieldError::Invalid("bornTimestamp")),
        (br#"{"extFields":{"b":"T","e":"1x"}}"#, FieldError::Invalid("queueId")),
        (br#"{"extFields":{"b":"T","e":"2147483648"}}"#, FieldError::Invalid("queueId")),
    ];
    for (header, expected) in cases {
        let (bytes, mut decoder) = (json_frame(header), Decoder::default());
        let frame = decoder.decode(&bytes).unwrap().unwrap();
        assert_eq!(SendRequest::parse(frame.fields), Err(expected));
    }
}

#[test]
fn bad_frames_are_refused_before_their_bodies_arrive() {
    let cases: [(&[u8], _); 5] = [
        (&[0, 0, 0, 3], FrameError::Length(7)),
        (&[1, 0, 0, 0], FrameError::Length((16 << 20) + 4)),
        (&[0, 0, 0, 9, 7, 0, 0, 1], FrameError::Encoding(7)),
        (&[0, 0, 0, 9, 0, 0, 0, 6], FrameError::HeaderLength(6)),
        (&[0, 9, 0, 0, 0, 5, 0, 0], FrameError::HeaderLength(5 << 16)),
    ];
    for (bytes, expected) in cases {
        assert_eq!(Decoder::default().decode(bytes).unwrap_err(), expected);
    }
}

#[test]
fn malformed_json_is_refused() {
    let deep = format!(r#"{{"x":{}}}"#, "[".repeat(200_000));
    let wide = format!(r#"{{"extFields":{{{}"k":""}}}}"#, r#""k":"","#.repeat(200));
    let cases = ["", "[]", "{", r#"{"code":}"#, r#"{"code":1,}"#, r#"{"a":"\x"}"#, "{} x"];
    for header in cases.into_iter().chain([deep.as_str(), wide.as_str()]) {
        let bytes = json_frame(header.as_bytes());
        assert_eq!(Decoder::default().decode(&bytes).unwrap_err(), FrameError::Header);
    }
}

#[test]
fn the_json_parser_agrees_with_serde_json() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut decoder = Decoder::default();
    for _ in 0..2_000 {
        let fields: BTreeMap<_, _> = (0..random.usize(..8))
            .map(|_| (awkward_text(&mut random), awkward_text(&mut random)))
            .collect();
        let (opaque, remark) = (random.i32(..), awkward_text(&mut random));
        let header = serde_json::json!({"opaque": opaque, "remark": remark, "extFields": fields});
        let text = if random.bool() { format!("{header}") } else { format!("{header:#}") };
        let bytes = json_frame(text.as_bytes());
        let frame = decoder.decode(&bytes).unwrap().unwrap();
        assert_eq!((frame.head.opaque, frame.remark_text()), (opaque, remark), "{text}");
        assert_eq!(fields_of(&frame), fields, "{text}");
    }
}

#[test]
fn what_is_written_reads_back_whole_and_survives_any_mutation() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut decoder = Decoder::default();
    for _ in 0..5_000 {
        let encoding = if random.bool() { Encoding::Json } else { Encoding::Binary };
        let head = Head::request(encoding, random.i32(0..400), random.i32(..));
        let [remark, value, body] = [(); 3].map(|()| awkward_text(&mut random));
        let mut bytes = Vec::new();
        let writer = FrameWriter::with_remark(&mut bytes, head, &remark);
        writer.text("text", &value).number("number", -5).finish(body.as_bytes());

        assert!(decoder.decode(&bytes[..random.usize(..bytes.len())]).unwrap().is_none());
        let frame = decoder.decode(&bytes).unwrap().unwrap();
        assert_eq!((frame.head, frame.body, frame.length), (head, body.as_bytes(), bytes.len()));
        assert_eq!(frame.remark_text(), remark);
        let fields = [("number".to_owned(), "-5".to_owned()), ("text".to_owned(), value)];
        assert_eq!(fields_of(&frame), fields.into());

        let at = random.usize(..bytes.len());
        bytes[at] = *random.choice(b"\"\\u{}\0\xff1").unwrap();
        if let Ok(Some(frame)) = decoder.decode(&bytes) {
            let held: usize = frame.fields.iter().map(|(key, value)| key.len() + value.len()).sum();
            assert!(held < bytes.len());
        }
    }
}

#[test]
fn a_batch_reply_lists_an_id_for_each_message() {
    let store_host = "127.0.0.1:10911".parse().unwrap();
    let stored = Stored { store_host, handles: 0xAB..0xAD, queue_id: 2, first_offset: 40 };
    let (mut bytes, mut decoder) = (Vec::new(), Decoder::default());
    let head = Head::request(Encoding::Json, 320, 1).reply(0);
    stored.write(FrameWriter::new(&mut bytes, head)).finish(&[]);
    let frame = decoder.decode(&bytes).unwrap().unwrap();
    let offset_ids = b"7F00000100002A9F00000000000000AB,7F00000100002A9F00000000000000AC";
    let expected = SendReply { offset_ids, queue_id: 2, first_offset: 40 };
    assert_eq!(SendReply::parse(frame.fields), Ok(expected));
}

#[test]
fn the_limit_on_nesting_is_exact() {
    for (place, enclosing) in
        [(r#"{"x":@}"#, 1), (r#"{"remark": @}"#, 1), (r#"{"extFields":{"x":@}}"#, 2)]
    {
        let decode = |depth: usize| {
            let [open, close] = ["[", "]"].map(|bracket| bracket.repeat(depth - enclosing));
            let header = place.replace('@', &format!(r#"{open}"\"[{{\\"{close}"#));
            Decoder::default().decode(&json_frame(header.as_bytes())).map(drop)
        };
        assert_eq!(decode(MAX_JSON_DEPTH), Ok(()));
        assert_eq!(decode(MAX_JSON_DEPTH + 1), Err(FrameError::Header));
        assert_eq!(decode(100_000), Err(FrameError::Header));
    }
}

#[test]
fn a_remark_is_cut_to_fit_its_header() {
    for encoding in [Encoding::Json, Encoding::Binary] {
        let (mut bytes, mut decoder) = (Vec::new(), Decoder::default());
        let head = Head::request(encoding, 34, 1).reply(29);
        FrameWriter::with_remark(&mut bytes, head, &"订".repeat(100_000)).finish(&[]);
        assert_eq!(decoder.decode(&bytes).unwrap().unwrap().remark_text(), "订".repeat(1365));
    }
}

#[test]
fn a_repeated_field_reads_the_same_by_key_as_in_a_send() {
    let bytes = json_frame(br#"{"extFields":{"b":"first","b":"last","b":"","e":"0"}}"#);
    let mut decoder = Decoder::default();
    let fields = decoder.decode(&bytes).unwrap().unwrap().fields;
    assert_eq!((fields.text("b"), SendRequest::parse(fields).unwrap().topic), (Ok("last"), "last"));
}
