//! A Kafka batch is taken only whole, changes only where it is meant to, and each of its messages can be
//! given to RocketMQ's consumers.

use std::io::Write;

use kerolox_kafka::KafkaFormat;
use kerolox_store::{Bundle, BundleFormat, Handle, Label, RecordFormat, Stamp};
use kerolox_wire::properties::{self, UNIQ_KEY};
use kerolox_wire::record::Record;

/// The base offset, the length and the leader's epoch.
const STAMPED_BYTES: usize = 16;
const STAMP: Stamp = Stamp { offset: 7, handle: Handle(8), stored_ms: 9 };
const TRANSACTIONAL: u16 = 0x10;

pub fn check(input: &[u8]) {
    let Some(description) = KafkaFormat.describe(input) else { return };
    let (sent, messages) = (&input[..description.length], description.messages);
    assert!(KafkaFormat.describe(&sent[..sent.len() - 1]).is_none());

    let mut stored = sent.to_vec();
    KafkaFormat.stamp(&mut stored, STAMP);
    assert_eq!(stored[STAMPED_BYTES..], sent[STAMPED_BYTES..]);
    assert_eq!(KafkaFormat.offsets(&stored), STAMP.offset..STAMP.offset + u64::from(messages));
    assert_eq!(KafkaFormat.mark(&stored), KafkaFormat.mark(sent));

    let Some(bundle) = KafkaFormat.open(&stored) else { return };
    (0..messages as usize).for_each(|index| check_message(&*bundle, index));
}

fn check_message(bundle: &dyn Bundle, index: usize) {
    let label = Label { topic: "t", queue_number: 3, store_host: "10.0.0.1:1".parse().unwrap() };
    let (glance, mut bytes) = (bundle.glance(index), Vec::new());
    bundle.write(index, &label, STAMP, &mut bytes);
    let record = Record::parse(&bytes).expect("the message has become a malformed record");
    assert_eq!((record.length, record.born_ms), (bytes.len(), glance.born_ms));
    assert_eq!((record.queue_id, record.queue_offset), (label.queue_number, STAMP.offset));
    assert!(properties::get(record.properties, UNIQ_KEY).is_some());
    assert!(!glance.is_tombstone || record.body.is_empty());
}

/// A varint, for a length under 64.
fn counted(bytes: &[u8]) -> Vec<u8> {
    [&[2 * bytes.len() as u8], bytes].concat()
}

/// One with a key, a value and two headers, and then a tombstone.
fn records() -> Vec<u8> {
    const NULL: u8 = 1;
    let [key, value, tags, paid, odd] =
        [&b"key"[..], b"value", b"TAGS", b"paid", b"\xff"].map(counted);
    let first = [&[0, 0, 0][..], &key, &value, &[4], &tags, &paid, &odd, &[NULL]].concat();
    let second = [&[0, 2, 2][..], &key, &[NULL, 0]].concat();
    [counted(&first), counted(&second)].concat()
}

/// Its checksum is left as 0, since only a produce verifies that.
fn batch(attributes: u16, records: &[u8]) -> Vec<u8> {
    let (count, time_ms) = (2_u32, 1_700_000_000_000_i64.to_be_bytes());
    let (producer_id, epoch_and_sequence) = (5_i64.to_be_bytes(), [0; 6]);
    let rest = [
        &[0, 0, 0, 0, 2, 0, 0, 0, 0][..],
        &attributes.to_be_bytes(),
        &(count - 1).to_be_bytes(),
        &time_ms,
        &time_ms,
        &producer_id,
        &epoch_and_sequence,
        &count.to_be_bytes(),
        records,
    ]
    .concat();
    [&[0; 8][..], &(rest.len() as u32).to_be_bytes(), &rest].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let plain = records();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    gzip.write_all(&plain).and_then(|()| lz4.write_all(&plain)).unwrap();
    // The length, and then one literal.
    let snappy = [&[plain.len() as u8, (plain.len() as u8 - 1) << 2][..], &plain].concat();
    let framed = [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01\0\0\0"[..], &[snappy.len() as u8], &snappy];
    let seeds = vec![
        batch(0, &plain),
        batch(TRANSACTIONAL, &plain),
        batch(1, &gzip.finish().unwrap()),
        batch(2, &snappy),
        batch(2, &framed.concat()),
        batch(3, &lz4.finish().unwrap()),
        batch(4, &zstd::encode_all(&plain[..], 1).unwrap()),
    ];
    assert!(seeds.iter().all(|seed| KafkaFormat.open(seed).is_some()), "a seed is malformed");
    seeds
}
