//! Buffers for direct I/O, which must start on a page boundary.

use bytes::Bytes;

use super::PAGE_BYTES;

const ZEROS: &[u8] = &[0; PAGE_BYTES as usize];

/// A buffer whose next byte is at a page boundary, with room for so many from there.
pub fn buffer_at_page(room_bytes: usize) -> Vec<u8> {
    let mut buffer = Vec::<u8>::with_capacity(room_bytes + PAGE_BYTES as usize);
    buffer.extend_from_slice(&ZEROS[..buffer.as_ptr().align_offset(PAGE_BYTES as usize)]);
    buffer
}

/// Copies the pieces into whole pages of this length, the rest of which is zeros.
pub fn copy_to_pages(pieces: &[&[u8]], length: usize) -> Bytes {
    let mut buffer = buffer_at_page(length);
    let start = buffer.len();
    pieces.iter().for_each(|piece| buffer.extend_from_slice(piece));
    // `resize` zeroes a byte at a time unless it is fully optimised.
    while buffer.len() < start + length {
        buffer.extend_from_slice(&ZEROS[..ZEROS.len().min(start + length - buffer.len())]);
    }
    Bytes::from(buffer).slice(start..)
}
