//! How notes, snapshots and checkpoints become bytes: rkyv, validated on the way back.

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator, to_bytes_in};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Failure;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

pub trait Encode: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Failure>> {}

impl<T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Failure>>> Encode for T {}

pub trait Decode: Sized {
    fn decode(bytes: &[u8]) -> Option<Self>;
}

impl<T: Archive> Decode for T
where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, Failure>>,
    T::Archived: Deserialize<T, HighDeserializer<Failure>>,
{
    fn decode(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes(bytes).ok()
    }
}

pub fn encode(value: &impl Encode) -> Vec<u8> {
    to_bytes_in(value, Vec::new()).expect("encoding fails only past 2 GiB")
}

pub fn decode<T: Decode>(bytes: &[u8]) -> Option<T> {
    T::decode(bytes)
}
