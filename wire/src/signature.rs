//! RocketMQ's access control signs each request: HMAC-SHA1, under the user's secret, of the other fields'
//! values in the order of their keys, and then of the body.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use crate::{Decoder, Frame, FrameWriter, MAX_FIELDS};

pub const USER_FIELD: &str = "AccessKey";
const SIGNATURE_FIELD: &str = "Signature";
/// Up to this version, clients add the field after they have signed.
const LATE_FIELD: (i32, &[u8]) = (399, b"_UNIQUE_KEY_QUERY");

/// A secret, made ready for signing.
#[derive(Clone)]
pub struct Key(Hmac<Sha1>);

impl Key {
    pub fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"))
    }

    /// Whether the frame was signed with this key. The time that it takes tells nothing of the key.
    pub fn has_signed(&self, frame: &Frame) -> bool {
        let (mut fields, mut count, mut signature) = ([(&[][..], &[][..]); MAX_FIELDS], 0, &[][..]);
        for (key, value) in frame.fields.iter() {
            if key == SIGNATURE_FIELD.as_bytes() {
                signature = value;
            } else if frame.head.version > LATE_FIELD.0 || key != LATE_FIELD.1 {
                fields[count] = (key, value);
                count += 1;
            }
        }
        let mut given = [0; 21];
        STANDARD.decode_slice(signature, &mut given).is_ok_and(|length| {
            let mac = self.over(&mut fields[..count], frame.body);
            let is_ambiguous = fields[..count]
                .array_windows()
                .any(|[one, next]| one.0 == next.0 && one.1 != next.1);
            !is_ambiguous && mac.verify_slice(&given[..length]).is_ok()
        })
    }

    /// The same for gRPC, which signs only a date, and writes the signature in hex.
    pub fn has_signed_text(&self, text: &[u8], signature: &str) -> bool {
        const_hex::decode_to_array::<_, 20>(signature)
            .is_ok_and(|given| self.0.clone().chain_update(text).verify_slice(&given).is_ok())
    }

    /// Whether this is the key of `secret`. The time that it takes tells nothing of the key.
    pub fn is_of(&self, secret: &str) -> bool {
        self.0.clone().verify(&Self::new(secret).0.finalize().into_bytes()).is_ok()
    }

    fn over(&self, fields: &mut [(&[u8], &[u8])], body: &[u8]) -> Hmac<Sha1> {
        // By bytes, and not by a call to `memcmp`: most keys differ in their first.
        fields.sort_by(|(one, _), (other, _)| one.iter().cmp(other.iter()));
        let mut mac = self.0.clone();
        // Java's binary headers have most fields twice.
        fields.chunk_by(|one, next| one.0 == next.0).for_each(|same| mac.update(same[0].1));
        mac.chain_update(body)
    }
}

/// A user's name, which RocketMQ calls the access key, and secret.
#[derive(Clone)]
pub struct Credentials {
    user: String,
    key: Key,
}

impl Credentials {
    pub fn new(user: &str, secret: &str) -> Self {
        Self { user: user.to_owned(), key: Key::new(secret) }
    }

    /// Signs the request that `out` has from `start` to its end. One that is past a limit is left as it is.
    pub fn sign(&self, out: &mut Vec<u8>, start: usize) {
        let mut decoder = Decoder::default();
        let Ok(Some(frame)) = decoder.decode(&out[start..]) else { return };
        let user = (USER_FIELD.as_bytes(), self.user.as_bytes());
        let mut fields = Vec::from_iter(frame.fields.iter().chain([user]));
        let signature =
            STANDARD.encode(self.key.over(&mut fields, frame.body).finalize().into_bytes());
        let (encoding, body_length) = (frame.head.encoding, frame.body.len());
        let fields_length = fields.iter().map(|(key, value)| 6 + key.len() + value.len());
        let fields_length = fields_length.sum::<usize>() - (6 + user.0.len() + user.1.len());
        let body = out.split_off(out.len() - body_length);
        FrameWriter::reopen(out, encoding, start, fields_length)
            .text(USER_FIELD, &self.user)
            .text(SIGNATURE_FIELD, &signature)
            .finish(&body);
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

#[test]
fn a_signature_covers_every_value_and_the_body_in_both_encodings() {
    use crate::{Encoding, Head};
    let is_signed = |bytes: &[u8], secret| {
        Key::new(secret).has_signed(&Decoder::default().decode(bytes).unwrap().unwrap())
    };
    for encoding in [Encoding::Json, Encoding::Binary] {
        for fields in [&[][..], &[("topic", "orders\n"), ("a", "1")]] {
            let mut out = b"before".to_vec();
            let frame = FrameWriter::new(&mut out, Head::request(encoding, 10, 1));
            fields.iter().fold(frame, |frame, (key, value)| frame.text(key, value)).finish(b"body");
            Credentials::new("alice", "secret").sign(&mut out, 6);
            let signed = &out[6..];
            assert!(is_signed(signed, "secret") && !is_signed(signed, "Secret"));
            for word in [&b"body"[..], b"orde", b"alic"] {
                if let Some(at) = signed.windows(4).position(|window| window == word) {
                    let mut forged = signed.to_vec();
                    forged[at] = b'x';
                    assert!(!is_signed(&forged, "secret"));
                }
            }
        }
    }
    for (repeat, holds) in [("orders", true), ("other", false)] {
        let mut out = Vec::new();
        FrameWriter::new(&mut out, Head::request(Encoding::Binary, 10, 1))
            .text("b", "orders")
            .text("b", repeat)
            .finish(&[]);
        Credentials::new("alice", "secret").sign(&mut out, 0);
        assert_eq!(is_signed(&out, "secret"), holds);
    }
    assert!(Key::new("secret").is_of("secret") && !Key::new("secret").is_of("secre"));
}
