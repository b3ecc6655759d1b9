//! A stream of frames decodes the same however it arrives, and within the limits.

use kerolox_wire::{Decoder, Frame, FrameError, Head, MAX_FIELDS, MAX_FRAME_BYTES, frame_length};

use crate::framing::{ENCODINGS, sample_frames};

#[derive(Debug, PartialEq)]
struct OwnedFrame {
    head: Head,
    remark: Vec<u8>,
    fields: Vec<[Vec<u8>; 2]>,
    body: Vec<u8>,
}

impl From<Frame<'_>> for OwnedFrame {
    fn from(frame: Frame) -> Self {
        let fields = frame.fields.iter().map(|(key, value)| [key.into(), value.into()]).collect();
        Self { head: frame.head, remark: frame.remark.into(), fields, body: frame.body.into() }
    }
}

pub fn check(stream: &[u8]) {
    // A new decoder for each frame shows up anything that a used one carries over.
    let whole = decode(stream, stream.len().max(1), |decoder| *decoder = Decoder::default());
    for piece_bytes in [1, 61] {
        assert_eq!(decode(stream, piece_bytes, |_| {}), whole);
    }
}

/// The frames, and the error that ends them if there is one.
fn decode(
    stream: &[u8],
    piece_bytes: usize,
    after_frame: fn(&mut Decoder),
) -> Vec<Result<OwnedFrame, FrameError>> {
    let (mut decoder, mut inbox, mut decoded) = (Decoder::default(), Vec::new(), Vec::new());
    for piece in stream.chunks(piece_bytes) {
        inbox.extend_from_slice(piece);
        while let Some(result) = decoder.decode(&inbox).transpose() {
            decoded.push(result.map(OwnedFrame::from));
            let Ok(Frame { length, fields, body, .. }) = result else { return decoded };
            assert!(length <= MAX_FRAME_BYTES && fields.iter().count() <= MAX_FIELDS);
            assert_eq!(frame_length(&inbox), Ok(Some(length)));
            assert!(inbox[..length].ends_with(body));
            inbox.drain(..length);
            after_frame(&mut decoder);
        }
        let awaited = frame_length(&inbox).unwrap();
        assert!(awaited.is_none_or(|length| length > inbox.len()), "a whole frame was held back");
    }
    decoded
}

pub fn seeds() -> Vec<Vec<u8>> {
    let frames = ENCODINGS.map(|encoding| sample_frames(encoding, b"body")).concat();
    frames.windows(2).map(<[_]>::concat).collect()
}
