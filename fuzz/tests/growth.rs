//! On the worst input that we know for it, each parser's time and memory grow no faster than the
//! input. The ignored test does the same at the protocol's limits, and prints what they cost.

use std::hint::black_box;
use std::time::Duration;

use kerolox_fuzz::frame_with_header;
use kerolox_selector::{MAX_TEXT_BYTES, Selector};
use kerolox_wire::body::{
    self, BatchAcks, ClientConfig, GroupConfig, Heartbeat, LockRequest, Registration, Route,
};
use kerolox_wire::{
    Decoder, Encoding, MAX_FRAME_BYTES, MAX_HEADER_BYTES, Refusal, batch, properties, pull,
};
use rustix::time::{ClockId, clock_gettime};

/// The larger input is this many times the smaller, so a quadratic parser takes its square.
const GROWTH: u32 = 32;
const TIME_SLACK: u32 = 6;

#[derive(Clone, Copy)]
struct Parser {
    parse: fn(&[u8]),
    limit_bytes: usize,
}

const HEADER: Parser = Parser {
    parse: |json| {
        black_box(Decoder::default().decode(&frame_with_header(Encoding::Json, json)).unwrap());
    },
    limit_bytes: MAX_HEADER_BYTES,
};
const SELECTOR: Parser = Parser {
    parse: |text| drop(black_box(Selector::parse(str::from_utf8(text).unwrap()).unwrap())),
    limit_bytes: MAX_TEXT_BYTES,
};
const TAGS: Parser = Parser {
    parse: |text| pull::tags(str::from_utf8(text).unwrap()).for_each(consume),
    limit_bytes: MAX_TEXT_BYTES,
};
const PROPERTIES: Parser = Parser {
    parse: |bytes| consume((properties::iter(bytes).count(), properties::get(bytes, b"z"))),
    limit_bytes: MAX_HEADER_BYTES,
};
const BATCH: Parser =
    Parser { parse: |bytes| batch::iter(bytes).for_each(consume), limit_bytes: MAX_FRAME_BYTES };

const fn json<T: serde::de::DeserializeOwned>() -> Parser {
    let parse = |json: &[u8]| consume(body::decode::<T>(json).map_err(Refusal::from));
    Parser { parse, limit_bytes: MAX_FRAME_BYTES }
}

/// A parser; its input as a start, a part to repeat and an end; and the most bytes that it may hold
/// for each one of input. `#` in the repeated part is a count, for keys that must differ.
const CASES: &[(Parser, [&str; 3], u64)] = &[
    (HEADER, ["{", r#""":0,"#, r#""":0}"#], 2),
    (HEADER, ["{", r#""":[[]],"#, r#""":0}"#], 2),
    (HEADER, [r#"{"remark":""#, r"\ud83d", r#""}"#], 3),
    (HEADER, [r#"{"extFields":{"#, r#""\n":null,"#, r#""":0}}"#], 2),
    (json::<GroupConfig>(), [r#"{"x":"#, "[", ""], 1),
    (json::<GroupConfig>(), [r#"{"x":["#, "[],", "0]}"], 1),
    (json::<GroupConfig>(), [r#"{"x":""#, r#"\""#, r#""}"#], 1),
    (json::<GroupConfig>(), [r#"{"consumeEnable":""#, "\x7f", r#""}"#], 32),
    (json::<ClientConfig>(), [r#"{"subscriptionData":{"subVersion":["#, r#"{"":0},"#, "0]}}"], 1),
    (json::<Heartbeat>(), [r#"["",[["",["#, r#"{"":0},"#, "0]]]]"], 1),
    (json::<Heartbeat>(), [r#"["",["#, r#"["",0,[[""]]],"#, r#"[""]]]"#], 40),
    (json::<Heartbeat>(), [r#"["",[["",0,["#, r#"[""],"#, r#"[""]]]]]"#], 48),
    (json::<LockRequest>(), [r#"["","",["#, r#"["","",0],"#, r#"["","",0]]]"#], 16),
    (json::<BatchAcks>(), ["[[", r#"["","",0,0,""],"#, r#"["","",0,0,""]]]"#], 20),
    (json::<Registration>(), [r#"{"filterServerList":["#, r#""","#, r#"""]}"#], 24),
    (json::<Registration>(), ["[[[],{", r##""#":[],"##, r#""":[]}]]"#], 16),
    (json::<Route>(), ["[[", r#"["","",{"0":""}],"#, r#"["","",{}]],[]]"#], 40),
    (BATCH, ["", "\0", ""], 0),
    (PROPERTIES, ["", "\x01\x02", ""], 0),
    (PROPERTIES, ["", "\x02", ""], 0),
    (TAGS, ["", "|", ""], 0),
    (SELECTOR, ["a", "=a", ""], 128),
    (SELECTOR, ["a", "<>a<a", ""], 128),
    (SELECTOR, ["a", "=--a", ""], 128),
    (SELECTOR, ["a", " CONTAINS'x'", ""], 128),
    (SELECTOR, ["a IN(", "'#',", "'')"], 16),
    (SELECTOR, ["a='", "''", "'"], 4),
    (SELECTOR, ["a", "/**/--\n", ""], 2),
];

#[test]
fn parsers_are_linear() {
    check_up_to(MAX_HEADER_BYTES);
}

#[test]
#[ignore = "slow"]
fn parsers_are_linear_at_their_limits() {
    check_up_to(MAX_FRAME_BYTES);
}

fn check_up_to(most_bytes: usize) {
    let mut failures = Vec::new();
    for &(Parser { parse, limit_bytes }, shape, allowed) in CASES {
        let bytes = limit_bytes.min(most_bytes);
        let (small, large) = (input(shape, bytes / GROWTH as usize), input(shape, bytes));
        let held = allocation_counter::measure(|| parse(&large)).bytes_max;
        let (small_time, time) = (least_time(|| parse(&small)), least_time(|| parse(&large)));
        let times_over = held as f64 / bytes as f64;
        println!("{bytes:>9} bytes {time:>9.1?} {times_over:>5.1} x memory  {:?}", shape.concat());
        if held > allowed * bytes as u64 || time > small_time * GROWTH * TIME_SLACK {
            failures.push(shape);
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
}

fn input([start, repeated, end]: [&str; 3], most_bytes: usize) -> Vec<u8> {
    let mut text = start.to_owned();
    for count in 0_u32.. {
        let numbered = repeated.contains('#').then(|| repeated.replace('#', &format!("{count:x}")));
        let part = numbered.as_deref().unwrap_or(repeated);
        if text.len() + part.len() + end.len() > most_bytes {
            break;
        }
        text += part;
    }
    (text + end).into()
}

/// In the thread's own time, which a busy machine does not stretch.
fn least_time(work: impl Fn()) -> Duration {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let time = |_| {
        let start = now();
        work();
        now() - start
    };
    (0..3).map(time).min().unwrap()
}

fn consume<T>(value: T) {
    black_box(value);
}
