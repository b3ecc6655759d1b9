//! Record batches, written without the broker's own code.

use bytes::BufMut;

pub const TRANSACTIONAL: i16 = 0x10;

#[derive(Clone, Copy)]
pub struct Sequence {
    pub producer_id: i64,
    pub epoch: i16,
    pub first: i32,
}

impl Sequence {
    pub const NONE: Self = Self { producer_id: -1, epoch: -1, first: -1 };
}

/// Records that have no key and no headers, and one time.
#[derive(Clone)]
pub struct Batch {
    pub attributes: i16,
    pub sequence: Sequence,
    pub time_ms: i64,
    pub count: i32,
    /// Compressed, if the attributes say so.
    pub records: Vec<u8>,
}

impl Batch {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let (mut records, mut count) = (Vec::new(), 0);
        for value in values {
            // Its attributes and its time, its offset, a null key, the value, and no headers.
            let record =
                [&[0, 0], &*varint(count), &[1], &varint(value.len()), value, &[0]].concat();
            records.extend([varint(record.len()), record].concat());
            count += 1;
        }
        let time_ms = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        Self { attributes: 0, sequence: Sequence::NONE, time_ms, count: count as i32, records }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(61 + self.records.len());
        out.put_i64(0);
        out.put_i32(49 + self.records.len() as i32);
        out.put_i32(-1);
        out.put_u8(2);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.count - 1);
        [self.time_ms, self.time_ms, self.sequence.producer_id]
            .into_iter()
            .for_each(|it| out.put_i64(it));
        out.put_i16(self.sequence.epoch);
        out.put_i32(self.sequence.first);
        out.put_i32(self.count);
        out.put_slice(&self.records);
        let checksum = crc_fast::crc32_iscsi(&out[21..]);
        out[17..21].copy_from_slice(&checksum.to_be_bytes());
        out
    }
}

fn varint(number: usize) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::encode_varint(2 * number as u64, &mut out);
    out
}
