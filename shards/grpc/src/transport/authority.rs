//! gRPC's C library, which the Python and C++ clients use, makes a list of addresses its `:authority`, as in
//! `10.0.0.1:8081,10.0.0.2:8081`. h2 refuses that and has no setting to allow it. We have no use for the value, so it
//! is made acceptable on its way in. Its length stays the same, and so does HPACK's table.

const PREFACE_BYTES: usize = 24;
const FRAME_HEAD_BYTES: usize = 9;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
/// That library spells the name out after its length, and codes neither it nor the value.
const NAME: &[u8] = b"\x0a:authority";

/// It is given all of a connection's input, in pieces of any length.
pub struct Mender {
    head: [u8; FRAME_HEAD_BYTES],
    head_bytes: usize,
    /// Of this frame's payload.
    left_bytes: usize,
    has_headers: bool,
    field: Field,
}

#[derive(Clone, Copy)]
enum Field {
    /// So much of [`NAME`] has come.
    Name(usize),
    Length,
    /// The second byte of a length of 127 or more.
    LongLength,
    /// So much is left.
    Value(usize),
}

impl Mender {
    pub fn new() -> Self {
        let (head, field) = ([0; FRAME_HEAD_BYTES], Field::Name(0));
        Self { head, head_bytes: 0, left_bytes: PREFACE_BYTES, has_headers: false, field }
    }

    pub fn mend(&mut self, mut input: &mut [u8]) {
        while !input.is_empty() {
            if self.left_bytes == 0 {
                let length = input.len().min(FRAME_HEAD_BYTES - self.head_bytes);
                self.head[self.head_bytes..][..length].copy_from_slice(&input[..length]);
                (self.head_bytes, input) = (self.head_bytes + length, &mut input[length..]);
                if self.head_bytes == FRAME_HEAD_BYTES {
                    let [high, middle, low, kind, ..] = self.head;
                    self.left_bytes = u32::from_be_bytes([0, high, middle, low]) as usize;
                    (self.head_bytes, self.has_headers) =
                        (0, [HEADERS, CONTINUATION].contains(&kind));
                }
                continue;
            }
            let (payload, rest) = input.split_at_mut(input.len().min(self.left_bytes));
            // Most blocks only refer to HPACK's table.
            let is_idle = matches!(self.field, Field::Name(0));
            if self.has_headers && (!is_idle || payload.contains(&NAME[0])) {
                self.field = payload.iter_mut().fold(self.field, Field::after);
            }
            (self.left_bytes, input) = (self.left_bytes - payload.len(), rest);
        }
    }
}

impl Field {
    #[inline]
    fn after(self, byte: &mut u8) -> Self {
        match (self, *byte) {
            (Self::Name(matched), next) if next == NAME[matched] => {
                if matched + 1 == NAME.len() {
                    Self::Length
                } else {
                    Self::Name(matched + 1)
                }
            }
            (Self::Name(_), next) => Self::Name((next == NAME[0]).into()),
            (Self::Length, length @ 1..127) => Self::Value(length.into()),
            (Self::Length, 127) => Self::LongLength,
            (Self::LongLength, more @ ..128) => Self::Value(127 + usize::from(more)),
            (Self::Length | Self::LongLength, _) => Self::Name(0),
            (Self::Value(left), next) => {
                *byte = if next.is_ascii_alphanumeric() { next } else { b'-' };
                if left == 1 { Self::Name(0) } else { Self::Value(left - 1) }
            }
        }
    }
}

#[test]
fn only_the_authority_changes_however_the_input_is_cut() {
    let input = |value: &[u8]| {
        let field = [b"\x40\x0a:authority\x07", value, b"\x83:"].concat();
        let frame = |kind, payload: &[u8]| {
            [&[0, 0, payload.len() as u8, kind, 4, 0, 0, 0, 1], payload].concat()
        };
        [
            &[b':'; PREFACE_BYTES][..],
            &frame(4, b""),
            &frame(0, b"\x0a:authority\x01:"),
            &frame(HEADERS, &field),
        ]
        .concat()
    };
    for piece in 1..40 {
        let (mut mender, mut bytes) = (Mender::new(), input(b"a:1,b:2"));
        bytes.chunks_mut(piece).for_each(|piece| mender.mend(piece));
        assert_eq!(bytes, input(b"a-1-b-2"));
    }
}
