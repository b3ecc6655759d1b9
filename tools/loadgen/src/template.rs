//! Send headers, built once per queue. Every part that varies has a fixed width, so a request is a
//! copy and three patches.

use std::time::{SystemTime, UNIX_EPOCH};

use kerolox_wire::code::request;
use kerolox_wire::record::sys_flag;
use kerolox_wire::send::SendRequest;
use kerolox_wire::{Encoding, names, properties};
use memchr::memmem;

use crate::Kind;
use crate::body::Stamp;
use crate::target::{GROUP, Target};

/// Opaques start here to have ten digits: JSON does not allow a number to be padded with zeros.
pub const FIRST_OPAQUE: i32 = 1_000_000_000;
const BORN_PLACEHOLDER: i64 = 1_111_111_111_111;
/// The second half of a unique key. With the run before it, the key is as long as Java's.
const SEQUENCE_PLACEHOLDER: &str = "################";
/// Java names the broker that it meant to reach. Brokers do not check it.
pub const BROKER_NAME: &str = "broker-a";

pub fn wall_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// The time of day in milliseconds, which has 13 digits from the year 2001 to 2286.
#[derive(Clone, Copy)]
pub struct BornTime([u8; 13]);

impl BornTime {
    pub fn now() -> Self {
        let mut digits = itoa::Buffer::new();
        Self(digits.format(wall_ms()).as_bytes().try_into().unwrap_or([b'0'; 13]))
    }
}

pub struct Template {
    header: Vec<u8>,
    encoding: Encoding,
    opaque_at: usize,
    born_at: usize,
    sequence_at: usize,
}

impl Template {
    pub fn new(
        target: &Target,
        queue: u32,
        run: u64,
        body_bytes: usize,
        kind: Kind,
        matching: bool,
    ) -> Self {
        let unique_key = format!("{run:016X}{SEQUENCE_PLACEHOLDER}");
        let mut list = Vec::new();
        properties::push(&mut list, properties::UNIQ_KEY, unique_key.as_bytes());
        properties::push(&mut list, b"WAIT", b"true");
        kind.write_properties(matching, &mut list);
        let send = SendRequest {
            producer_group: GROUP.as_bytes(),
            topic: &target.topic,
            default_topic: names::AUTO_CREATE_TOPIC.as_bytes(),
            default_queues: 4,
            queue_id: queue as i32,
            sys_flag: if kind == Kind::Transactional { sys_flag::TRANSACTION_PREPARED } else { 0 },
            born_ms: BORN_PLACEHOLDER,
            properties: &list,
            ..SendRequest::default()
        };
        let mut header = Vec::new();
        let frame = target.request(&mut header, request::SEND_MESSAGE_V2, FIRST_OPAQUE);
        send.write(frame).text("n", BROKER_NAME).finish_header(body_bytes);

        // A topic or a run could look like a placeholder, so each search starts on the side that
        // meets the real one first.
        let opaque = match target.encoding {
            Encoding::Json => FIRST_OPAQUE.to_string().into_bytes(),
            Encoding::Binary => FIRST_OPAQUE.to_be_bytes().to_vec(),
        };
        let written = "the placeholder was just written";
        let opaque_at = memmem::find(&header, &opaque).expect(written);
        let sequence_at = memmem::rfind(&header, SEQUENCE_PLACEHOLDER.as_bytes()).expect(written);
        let before_key = &header[..sequence_at + SEQUENCE_PLACEHOLDER.len() - unique_key.len()];
        let born = BORN_PLACEHOLDER.to_string();
        let born_at = memmem::rfind(before_key, born.as_bytes()).expect(written);
        Self { header, encoding: target.encoding, opaque_at, born_at, sequence_at }
    }

    pub fn header_bytes(&self) -> usize {
        self.header.len()
    }

    /// Appends all of a request but its body.
    pub fn write(&self, opaque: i32, born: BornTime, stamp: Stamp, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.header);
        let mut patch = |at: usize, bytes: &[u8]| {
            out[start + at..][..bytes.len()].copy_from_slice(bytes);
        };
        match self.encoding {
            Encoding::Json => patch(self.opaque_at, itoa::Buffer::new().format(opaque).as_bytes()),
            Encoding::Binary => patch(self.opaque_at, &opaque.to_be_bytes()),
        }
        patch(self.born_at, &born.0);
        let mut hex = const_hex::Buffer::<8>::new();
        patch(self.sequence_at, hex.format_upper(&stamp.sequence.to_be_bytes()).as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use kerolox_wire::Decoder;

    use super::*;

    #[test]
    fn patches_land_on_their_fields_whatever_the_topic_and_run_look_like() {
        let topic = format!("{FIRST_OPAQUE}-{BORN_PLACEHOLDER}");
        let stamp = Stamp { run: 0x1111_1111_1111_1111, sequence: 0xABC, started: 0 };
        for encoding in [Encoding::Json, Encoding::Binary] {
            let target = Target { encoding, ..Target::new(([127, 0, 0, 1], 0).into(), &topic) };
            let mut out = Vec::new();
            let template = Template::new(&target, 12, stamp.run, 4, Kind::Plain, false);
            template.write(FIRST_OPAQUE + 77, BornTime(*b"1700000000123"), stamp, &mut out);
            out.extend_from_slice(b"body");

            let mut decoder = Decoder::default();
            let frame = decoder.decode(&out).unwrap().unwrap();
            let send = SendRequest::parse(frame.fields).unwrap();
            assert_eq!((frame.head.opaque, frame.body), (FIRST_OPAQUE + 77, &b"body"[..]));
            assert_eq!((send.topic, send.queue_id, send.born_ms), (&*topic, 12, 1700000000123));
            let key = properties::get(send.properties, properties::UNIQ_KEY).unwrap();
            assert_eq!(key, b"11111111111111110000000000000ABC");
            assert_eq!(key, stamp.unique_key().as_str().as_bytes());
        }
    }
}
