//! Frames for the targets that start from one.

use kerolox_wire::code::{request, response};
use kerolox_wire::pull::{PullReply, PullRequest, SQL_EXPRESSION};
use kerolox_wire::send::{SendRequest, Stored};
use kerolox_wire::{Encoding, FrameWriter, Head, Refusal};

pub(crate) const PREFIX_BYTES: usize = 8;
pub(crate) const ENCODINGS: [Encoding; 2] = [Encoding::Json, Encoding::Binary];

/// Supplies the lengths, which a mutation would seldom keep right.
pub fn frame_with_header(encoding: Encoding, header: &[u8]) -> Vec<u8> {
    let length = header.len() as u32;
    let marked = u32::from(encoding == Encoding::Binary) << 24 | length;
    [&(length + 4).to_be_bytes(), &marked.to_be_bytes(), header].concat()
}

pub(crate) fn sample_headers(encoding: Encoding) -> Vec<Vec<u8>> {
    let frames = sample_frames(encoding, &[]);
    frames.iter().map(|frame| frame[PREFIX_BYTES..].to_vec()).collect()
}

/// A send, a pull, their replies and a refusal.
pub(crate) fn sample_frames(encoding: Encoding, body: &[u8]) -> Vec<Vec<u8>> {
    let send = SendRequest {
        producer_group: b"producers",
        topic: "orders",
        queue_id: 3,
        born_ms: 1_700_000_000_000,
        properties: "TAGS\u{1}订单\u{2}note\u{1}\"a\\b\"\n\u{2}".as_bytes(),
        max_reconsume_times: Some(16),
        ..SendRequest::default()
    };
    let pull = PullRequest {
        group: "billing",
        topic: "orders",
        queue_id: 3,
        offset: i64::MAX,
        max_messages: 32,
        max_bytes: Some(1 << 18),
        commit_offset: Some(40),
        wait_ms: 15_000,
        expression: Some("price > 10"),
        expression_type: SQL_EXPRESSION,
        subscription_version: 7,
    };
    let store_host = "127.0.0.1:10911".parse().unwrap();
    let stored = Stored { store_host, handles: 8..10, queue_id: 3, first_offset: 40 };
    let pulled = PullReply { next_offset: 41, min_offset: 0, max_offset: 99, next_broker: 0 };

    let head = |code| Head::request(encoding, code, i32::MAX);
    let (sending, pulling) = (head(request::SEND_MESSAGE_V2), head(request::PULL_MESSAGE));
    let mut frames = vec![Vec::new(); 5];
    send.write(FrameWriter::new(&mut frames[0], sending)).finish(body);
    pull.write(FrameWriter::new(&mut frames[1], pulling)).finish(&[]);
    stored.write(FrameWriter::new(&mut frames[2], sending.reply(response::SUCCESS))).finish(&[]);
    pulled.write(FrameWriter::new(&mut frames[3], pulling.reply(response::SUCCESS))).finish(body);
    Refusal::unsupported(sending).write(&mut frames[4], sending);
    frames
}
