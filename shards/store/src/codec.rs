//! How notes, snapshots and checkpoints become bytes: rkyv, validated on the way back.

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator, to_bytes_in};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Failure;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

pub fn encode<T>(value: &T) -> Vec<u8>
where
    T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Failure>>,
{
    to_bytes_in(value, Vec::new()).expect("encoding fails only past 2 GiB")
}

pub fn decode<T>(bytes: &[u8]) -> Option<T>
where
    T: Archive,
    T::Archived: for<'a> CheckBytes<HighValidator<'a, Failure>>,
    T::Archived: Deserialize<T, HighDeserializer<Failure>>,
{
    rkyv::from_bytes(bytes).ok()
}
