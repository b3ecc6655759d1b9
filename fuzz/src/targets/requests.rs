//! The fields of sends, pulls and their replies mean the same however they are read, and survive
//! being written again in either encoding. The input is a header, which is tried as both kinds.

use kerolox_wire::pull::{PullReply, PullRequest};
use kerolox_wire::send::{SendReply, SendRequest};
use kerolox_wire::{Decoder, Fields, FrameWriter, Head, MAX_HEADER_BYTES};

use crate::framing::{ENCODINGS, frame_with_header, sample_headers};

/// Past this, escapes can make a header too long to be written again.
const MAX_INPUT_BYTES: usize = MAX_HEADER_BYTES / 8;

pub fn check(header: &[u8]) {
    let mut decoder = Decoder::default();
    for encoding in ENCODINGS {
        let bytes = frame_with_header(encoding, &header[..header.len().min(MAX_INPUT_BYTES)]);
        if let Ok(Some(frame)) = decoder.decode(&bytes) {
            check_send(frame.fields);
            check_pull(frame.fields);
            check_replies(frame.fields);
        }
    }
}

fn check_send(fields: Fields) {
    let Ok(send) = SendRequest::parse(fields) else { return };
    // A send is read in one pass with an integer parser of our own, and the rest by key with std's.
    if fields.get("topic").is_none() {
        assert_eq!(fields.text("b"), Ok(send.topic));
    }
    if fields.get("bornTimestamp").is_none() {
        assert_eq!(fields.optional_value("g").unwrap().unwrap_or(0), send.born_ms);
    }
    let texts = [send.producer_group, send.default_topic, send.properties];
    if texts.iter().all(|text| str::from_utf8(text).is_ok()) {
        rewrite(|frame| send.write(frame), |read| assert_eq!(SendRequest::parse(read), Ok(send)));
    }
}

fn check_pull(fields: Fields) {
    let Ok(pull) = PullRequest::parse(fields) else { return };
    let expected = PullRequest { max_bytes: pull.max_bytes.or(Some(i32::MAX as u32)), ..pull };
    rewrite(|frame| pull.write(frame), |read| assert_eq!(PullRequest::parse(read), Ok(expected)));
}

fn check_replies(fields: Fields) {
    if let Ok(reply) = PullReply::parse(fields) {
        rewrite(|frame| reply.write(frame), |read| assert_eq!(PullReply::parse(read), Ok(reply)));
    }
    if let Ok(reply) = SendReply::parse(fields) {
        assert_eq!(fields.value("queueId"), Ok(reply.queue_id));
        assert_eq!(fields.value("queueOffset"), Ok(reply.first_offset));
    }
}

fn rewrite(write: impl Fn(FrameWriter) -> FrameWriter, verify: impl Fn(Fields)) {
    for encoding in ENCODINGS {
        let mut bytes = Vec::new();
        write(FrameWriter::new(&mut bytes, Head::request(encoding, 0, 0))).finish(&[]);
        verify(Decoder::default().decode(&bytes).unwrap().unwrap().fields);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let spelled_out = br#"{"extFields":{"producerGroup":"p","topic":"T","defaultTopic":"TBW102",
        "defaultTopicQueueNums":4,"queueId":-1,"sysFlag":0,"bornTimestamp":-9223372036854775808,
        "flag":0,"properties":"","reconsumeTimes":0,"maxReconsumeTimes":16,"batch":true}}"#;
    ENCODINGS.into_iter().flat_map(sample_headers).chain([spelled_out.into()]).collect()
}
