//! The unit of the index file: 16 bytes of value, and a check.
//!
//! The check also covers an address that says what the slot is for, so it catches a stale or
//! misplaced slot as well as a damaged one. Without it, a flipped bit would hide a message unseen.

use kerolox_runtime::disk::File;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::ReadError;

pub const SLOT_BYTES: usize = 20;

#[inline]
pub fn encode(value: u128, address: u64) -> [u8; SLOT_BYTES] {
    let mut slot = [0; SLOT_BYTES];
    slot[..16].copy_from_slice(&value.to_le_bytes());
    // Never zero, so that a hole in the file is never a slot.
    let check = xxh3_64_with_seed(&value.to_le_bytes(), address) as u32 | 1;
    slot[16..].copy_from_slice(&check.to_le_bytes());
    slot
}

/// The values of consecutive slots, one for each address. It may wait for the disk.
pub fn read(
    file: &dyn File,
    at: u64,
    addresses: impl Iterator<Item = u64> + Clone,
) -> Result<Vec<u128>, ReadError> {
    let mut slots = vec![[0; SLOT_BYTES]; addresses.clone().count()];
    file.read_at(slots.as_flattened_mut(), at).map_err(|_| ReadError::Index)?;
    let decode = |(slot, address): (&[u8; SLOT_BYTES], _)| {
        let value = u128::from_le_bytes(*slot.first_chunk()?);
        (encode(value, address) == *slot).then_some(value)
    };
    slots.iter().zip(addresses).map(decode).collect::<Option<_>>().ok_or(ReadError::Index)
}
