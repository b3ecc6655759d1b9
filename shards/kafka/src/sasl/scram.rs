//! The server's side of SCRAM (RFC 5802). The broker has each password itself, so every login has its own salt.

use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac, pbkdf2, rand};

/// The fewest that clients accept.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4_096).unwrap();

#[derive(Clone, Copy)]
pub enum Hash {
    Sha256,
    Sha512,
}

pub struct Challenge {
    hash: Hash,
    pub name: String,
    salt: Vec<u8>,
    /// What the client's last message must start with, and what its nonce must end with.
    binding: String,
    nonce: String,
    /// The first two messages.
    transcript: String,
}

impl Challenge {
    /// With the answer to the client's first message.
    pub fn of(hash: Hash, first: &str) -> Option<(Self, String)> {
        let random: [u8; 32] = rand::generate(&rand::SystemRandom::new()).ok()?.expose();
        let (own_nonce, salt) = (BASE64_STANDARD.encode(&random[..18]), &random[18..]);
        let ["n" | "y", acts_as, bare] = Vec::from_iter(first.splitn(3, ','))[..] else {
            return None;
        };
        let mut fields = bare.split(',');
        let (name, nonce) =
            (fields.next()?.strip_prefix("n=")?, fields.next()?.strip_prefix("r=")?);
        (acts_as.is_empty() || acts_as.strip_prefix("a=") == Some(name)).then_some(())?;
        let nonce = format!("{nonce}{own_nonce}");
        let answer = format!("r={nonce},s={},i={ITERATIONS}", BASE64_STANDARD.encode(salt));
        let challenge = Self {
            hash,
            name: name.replace("=2C", ",").replace("=3D", "="),
            salt: salt.to_vec(),
            binding: format!("c={},r=", BASE64_STANDARD.encode(&first[..first.len() - bare.len()])),
            nonce,
            transcript: format!("{bare},{answer}"),
        };
        Some((challenge, answer))
    }

    /// The answer to the client's last message, if that proves the password. It takes milliseconds.
    pub fn check(&self, last: &str, password: &str) -> Option<String> {
        let (unproved, proof) = last.rsplit_once(",p=")?;
        // librdkafka before 2.6.1 repeats its own part.
        unproved
            .strip_prefix(&self.binding)?
            .split(',')
            .next()
            .filter(|nonce| nonce.ends_with(&self.nonce))?;
        let (derivation, signing) = match self.hash {
            Hash::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            Hash::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        };
        let sign =
            |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(signing, key), text.as_bytes());
        let hash = |bytes: &[u8]| digest::digest(signing.digest_algorithm(), bytes);
        let mut salted = vec![0; signing.digest_algorithm().output_len()];
        pbkdf2::derive(derivation, ITERATIONS, &self.salt, password.as_bytes(), &mut salted);
        let (stored, transcript) =
            (hash(sign(&salted, "Client Key").as_ref()), format!("{},{unproved}", self.transcript));
        let (proof, signature) =
            (BASE64_STANDARD.decode(proof).ok()?, sign(stored.as_ref(), &transcript));
        let key = Vec::from_iter(
            proof.iter().zip(signature.as_ref()).map(|(proof, signature)| proof ^ signature),
        );
        let answer = sign(sign(&salted, "Server Key").as_ref(), &transcript);
        (hash(&key).as_ref() == stored.as_ref())
            .then(|| format!("v={}", BASE64_STANDARD.encode(answer)))
    }
}
