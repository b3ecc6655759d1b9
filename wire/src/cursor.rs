//! Big-endian reads that return `None` at the end of the input.

pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    #[inline]
    pub fn i16(&mut self) -> Option<i16> {
        self.array().map(i16::from_be_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Bytes preceded by their length as an `i16`.
    #[inline]
    pub fn short_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.i16()?.try_into().ok()?;
        self.bytes(length)
    }

    /// Bytes preceded by their length as an `i32`.
    #[inline]
    pub fn long_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.i32()?.try_into().ok()?;
        self.bytes(length)
    }
}
