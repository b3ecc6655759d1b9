//! Message bodies that can be checked without remembering what was sent.
//!
//! A body is a [`Stamp`], a hash of the stamp and the body's length, then a stretch of fixed noise
//! that the hash selects. Writing one is a copy and checking one is a comparison.

const WORD_BYTES: usize = size_of::<u64>();
/// The stamp and its hash.
pub const MIN_BODY_BYTES: usize = 4 * WORD_BYTES;
/// Small enough for the noise to stay in the CPU's cache, and large enough that neighbouring
/// messages seldom overlap.
const NOISE_STARTS: usize = 256 << 10;
/// Fixed, so that one process can check what another sent.
const NOISE_SEED: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// Random, to tell apart the runs that have written to a topic.
    pub run: u64,
    /// Counts a run's sends from 0.
    pub sequence: u64,
    /// When the send started, or should have.
    pub started: u64,
}

impl Stamp {
    pub fn queue(self, queues: u32) -> u32 {
        (self.sequence % u64::from(queues)) as u32
    }

    /// The message's `UNIQ_KEY`.
    pub fn unique_key(self) -> const_hex::Buffer<16> {
        let bits = u128::from(self.run) << 64 | u128::from(self.sequence);
        const_hex::Buffer::new().const_format_upper(&bits.to_be_bytes())
    }

    fn hash(self, body_bytes: usize) -> u64 {
        hash([self.run, self.sequence, self.started, body_bytes as u64])
    }
}

/// Changing any one word changes the result. Library hashes do not promise the same result in
/// every build, which stored bodies need.
pub fn hash<const N: usize>(words: [u64; N]) -> u64 {
    const ODD_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
    words.into_iter().fold(1, |state, word| {
        let product = (state ^ word).wrapping_mul(ODD_MULTIPLIER);
        product ^ product >> 32
    })
}

#[derive(Default)]
pub struct Bodies {
    noise: Vec<u8>,
}

impl Bodies {
    pub fn write(&mut self, stamp: Stamp, body_bytes: usize, out: &mut Vec<u8>) {
        let hash = stamp.hash(body_bytes);
        let words = [stamp.run, stamp.sequence, stamp.started, hash].map(u64::to_le_bytes);
        out.extend_from_slice(words.as_flattened());
        out.extend_from_slice(self.noise(hash, body_bytes - MIN_BODY_BYTES));
    }

    /// The stamp of a body that is exactly as it was written.
    pub fn check(&mut self, body: &[u8]) -> Option<Stamp> {
        let (words, noise) = body.split_at_checked(MIN_BODY_BYTES)?;
        let words: &[[u8; WORD_BYTES]; 4] = words.as_chunks().0.first_chunk()?;
        let [run, sequence, started, hash] = words.map(u64::from_le_bytes);
        let stamp = Stamp { run, sequence, started };
        (hash == stamp.hash(body.len()) && noise == self.noise(hash, noise.len())).then_some(stamp)
    }

    /// Makes the noise for bodies of this size now, so that the first message does not wait for it.
    pub fn prepare(&mut self, body_bytes: usize) {
        let needed_words = (NOISE_STARTS + body_bytes).div_ceil(WORD_BYTES);
        for index in self.noise.len() / WORD_BYTES..needed_words {
            self.noise.extend(hash([index as u64, NOISE_SEED, NOISE_SEED]).to_le_bytes());
        }
    }

    fn noise(&mut self, hash: u64, length: usize) -> &[u8] {
        self.prepare(length);
        &self.noise[hash as usize % NOISE_STARTS..][..length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp { run: 7, sequence: 8, started: 9 };

    fn body(bytes: usize) -> Vec<u8> {
        let mut body = Vec::new();
        Bodies::default().write(STAMP, bytes, &mut body);
        body
    }

    #[test]
    fn every_flipped_bit_and_every_truncation_is_caught() {
        let (mut bodies, body) = (Bodies::default(), body(100));
        assert_eq!(bodies.check(&body), Some(STAMP));
        for bit in 0..body.len() * 8 {
            let mut damaged = body.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(bodies.check(&damaged), None, "bit {bit}");
            assert_eq!(bodies.check(&body[..bit / 8]), None, "{} bytes", bit / 8);
        }
    }

    #[test]
    fn a_body_does_not_compress() {
        let body = body(64 << 10);
        assert!(miniz_oxide::deflate::compress_to_vec(&body, 9).len() >= body.len() * 99 / 100);
    }
}
