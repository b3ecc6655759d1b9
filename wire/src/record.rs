//! A stored message, in the layout that a pull returns.

use std::net::{IpAddr, SocketAddr, SocketAddrV4};

use crate::cursor::Cursor;
use crate::names::MAX_TOPIC_BYTES;

const MAGIC_V1: i32 = 0xDAA3_20A7_u32 as i32;
/// Has a two-byte topic length. Only Java 5 reads it, so it is used only where V1 cannot be.
const MAGIC_V2: i32 = 0xDAA3_20AB_u32 as i32;

/// Bits of a record's `sys_flag`.
pub mod sys_flag {
    pub const COMPRESSED: i32 = 0x1;
    pub const TRANSACTION: i32 = 0xC;
    pub const TRANSACTION_PREPARED: i32 = 0x4;
    pub const TRANSACTION_COMMITTED: i32 = 0x8;
    pub const TRANSACTION_ROLLED_BACK: i32 = 0xC;
    pub const BORN_HOST_V6: i32 = 0x10;
    pub const STORE_HOST_V6: i32 = 0x20;
    /// A batch wrapped in one record, which only Java 5 can open.
    pub const WRAPPED_BATCH: i32 = 0xC0;
    pub const CODEC: i32 = 0x700;
}

const QUEUE_OFFSET_AT: usize = 20;
const HANDLE_AT: usize = 28;
const SYS_FLAG_AT: usize = 36;
const BORN_HOST_AT: usize = 48;

/// The checksum of a body, as records and broker registrations carry it.
#[inline]
pub fn body_checksum(body: &[u8]) -> i32 {
    (crc32fast::hash(body) & 0x7FFF_FFFF) as i32
}

/// A message on its way to the store, which has yet to [`stamp`] it.
pub struct NewRecord<'a> {
    pub queue_id: u32,
    pub flag: i32,
    pub sys_flag: i32,
    pub born_ms: i64,
    pub born_host: SocketAddr,
    pub store_host: SocketAddrV4,
    pub reconsume_times: i32,
    pub body: &'a [u8],
    pub topic: &'a str,
    /// At most [`crate::properties::MAX_BYTES`].
    pub properties: &'a [u8],
}

impl NewRecord<'_> {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        // The Go and C++ clients cannot read IPv6 hosts, so a mapped IPv4 peer is written as IPv4.
        let born_ip = self.born_host.ip().to_canonical();
        let host_flags = if born_ip.is_ipv6() { sys_flag::BORN_HOST_V6 } else { 0 };
        let flags = self.sys_flag & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6);
        let long_topic = self.topic.len() > MAX_TOPIC_BYTES;

        let start = out.len();
        let mut fixed = [0; BORN_HOST_AT];
        fixed[4..8].copy_from_slice(&if long_topic { MAGIC_V2 } else { MAGIC_V1 }.to_be_bytes());
        fixed[8..12].copy_from_slice(&body_checksum(self.body).to_be_bytes());
        fixed[12..16].copy_from_slice(&self.queue_id.to_be_bytes());
        fixed[16..20].copy_from_slice(&self.flag.to_be_bytes());
        fixed[SYS_FLAG_AT..40].copy_from_slice(&(flags | host_flags).to_be_bytes());
        fixed[40..].copy_from_slice(&self.born_ms.to_be_bytes());
        out.extend_from_slice(&fixed);
        match born_ip {
            IpAddr::V4(ip) => out.extend_from_slice(&ip.octets()),
            IpAddr::V6(ip) => out.extend_from_slice(&ip.octets()),
        }
        // The gaps are the store time and the prepared transaction's offset.
        let mut fixed = [0; 36];
        fixed[..4].copy_from_slice(&u32::from(self.born_host.port()).to_be_bytes());
        fixed[12..20].copy_from_slice(&host_bytes(self.store_host));
        fixed[20..24].copy_from_slice(&self.reconsume_times.to_be_bytes());
        fixed[32..].copy_from_slice(&(self.body.len() as u32).to_be_bytes());
        out.extend_from_slice(&fixed);
        out.extend_from_slice(self.body);
        if long_topic {
            out.push(0);
        }
        out.push(self.topic.len() as u8);
        out.extend_from_slice(self.topic.as_bytes());
        out.extend_from_slice(&(self.properties.len() as u16).to_be_bytes());
        out.extend_from_slice(self.properties);
        let length = (out.len() - start) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}

/// Fills in what the store decides, in a record that [`NewRecord::write`] wrote.
#[inline]
pub fn stamp(record: &mut [u8], queue_offset: u64, handle: u64, stored_ms: u64) {
    let stored_at =
        BORN_HOST_AT + host_length(record[SYS_FLAG_AT + 3].into(), sys_flag::BORN_HOST_V6);
    record[QUEUE_OFFSET_AT..][..8].copy_from_slice(&queue_offset.to_be_bytes());
    record[HANDLE_AT..][..8].copy_from_slice(&handle.to_be_bytes());
    record[stored_at..][..8].copy_from_slice(&stored_ms.to_be_bytes());
}

/// Every field before a record's body lies within this many bytes.
pub const MAX_FIXED_BYTES: usize = 112;

/// Changes the count in a record that [`Record::parse`] accepts, or in its first [`MAX_FIXED_BYTES`].
pub fn set_reconsume_times(record: &mut [u8], times: i32) {
    let flags = i32::from(record[SYS_FLAG_AT + 3]);
    let at = BORN_HOST_AT
        + host_length(flags, sys_flag::BORN_HOST_V6)
        + 8
        + host_length(flags, sys_flag::STORE_HOST_V6);
    record[at..][..4].copy_from_slice(&times.to_be_bytes());
}

#[inline]
fn host_length(flags: i32, v6_flag: i32) -> usize {
    if flags & v6_flag == 0 { 8 } else { 20 }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub length: usize,
    pub body_checksum: i32,
    pub queue_id: u32,
    pub flag: i32,
    pub queue_offset: u64,
    /// What RocketMQ calls the commit-log offset.
    pub handle: u64,
    pub sys_flag: i32,
    pub born_ms: i64,
    pub stored_ms: i64,
    /// Each host is an IPv4 or IPv6 address, then the port as an `i32`.
    pub born_host: &'a [u8],
    pub store_host: &'a [u8],
    pub reconsume_times: i32,
    pub body: &'a [u8],
    pub topic: &'a [u8],
    pub properties: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that `input` starts with, or `None` if it is cut short or malformed.
    #[inline]
    pub fn parse(input: &'a [u8]) -> Option<Self> {
        let mut cursor = Cursor(input);
        let length = usize::try_from(cursor.i32()?).ok()?;
        let (magic, body_checksum) = (cursor.i32()?, cursor.i32()?);
        let (queue_id, flag) = (cursor.i32()?.try_into().ok()?, cursor.i32()?);
        let (queue_offset, handle) = (cursor.u64()?, cursor.u64()?);
        let (sys_flag, born_ms) = (cursor.i32()?, cursor.i64()?);

        let born_host = cursor.bytes(host_length(sys_flag, sys_flag::BORN_HOST_V6))?;
        let stored_ms = cursor.i64()?;
        let store_host = cursor.bytes(host_length(sys_flag, sys_flag::STORE_HOST_V6))?;
        let (reconsume_times, _prepared_offset) = (cursor.i32()?, cursor.i64()?);
        let body = cursor.long_bytes()?;
        let topic = match magic {
            MAGIC_V1 => cursor.array().and_then(|[length]| cursor.bytes(length.into()))?,
            MAGIC_V2 => cursor.short_bytes()?,
            _ => return None,
        };
        let properties = cursor.short_bytes()?;
        (length == input.len() - cursor.0.len()).then_some(Self {
            length,
            body_checksum,
            queue_id,
            flag,
            queue_offset,
            handle,
            sys_flag,
            born_ms,
            stored_ms,
            born_host,
            store_host,
            reconsume_times,
            body,
            topic,
            properties,
        })
    }

    /// The same message, as if new, for the first queue of no topic yet.
    pub fn copied(&self, store_host: SocketAddrV4) -> NewRecord<'a> {
        NewRecord {
            queue_id: 0,
            flag: self.flag,
            sys_flag: self.sys_flag,
            born_ms: self.born_ms,
            born_host: self.born_address().unwrap_or(store_host.into()),
            store_host,
            reconsume_times: 0,
            body: self.body,
            topic: "",
            properties: self.properties,
        }
    }

    pub fn born_address(&self) -> Option<SocketAddr> {
        let (ip, port) = self.born_host.split_last_chunk()?;
        let v4 = <[u8; 4]>::try_from(ip).map(IpAddr::from);
        let ip = v4.or_else(|_| <[u8; 16]>::try_from(ip).map(IpAddr::from)).ok()?;
        Some(SocketAddr::new(ip, u32::from_be_bytes(*port).try_into().ok()?))
    }

    /// The id that the send reply gave this record.
    pub fn offset_id(&self) -> String {
        const_hex::encode_upper([self.store_host, &self.handle.to_be_bytes()].concat())
    }
}

/// The handle that an offset id ends with.
pub fn offset_id_handle(id: &str) -> Option<u64> {
    let bytes = const_hex::decode(id).ok().filter(|bytes| [16, 28].contains(&bytes.len()))?;
    Some(u64::from_be_bytes(*bytes.last_chunk()?))
}

/// The records of a pull reply. A malformed one is a `None`, and the last item.
pub fn iter(mut input: &[u8]) -> impl Iterator<Item = Option<Record<'_>>> {
    std::iter::from_fn(move || {
        (!input.is_empty()).then(|| {
            let record = Record::parse(input);
            input = record.map_or(&[], |record| &input[record.length..]);
            record
        })
    })
}

#[inline]
pub(crate) fn host_bytes(host: SocketAddrV4) -> [u8; 8] {
    (u64::from(host.ip().to_bits()) << 32 | u64::from(host.port())).to_be_bytes()
}
