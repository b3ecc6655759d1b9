//! Buffers for direct I/O, which must start on a page boundary.

use bytes::Bytes;

use super::PAGE_BYTES;

/// A buffer whose next byte is at a page boundary, with room for so many from there.
pub fn buffer_at_page(room_bytes: usize) -> Vec<u8> {
    let mut buffer = Vec::<u8>::with_capacity(room_bytes + PAGE_BYTES as usize);
    buffer.resize(buffer.as_ptr().align_offset(PAGE_BYTES as usize), 0);
    buffer
}

/// Copies the pieces into whole pages of this length, the rest of which is zeros.
pub fn copy_to_pages(pieces: &[&[u8]], length: usize) -> Bytes {
    let mut buffer = vec![0_u8; length + PAGE_BYTES as usize];
    let start = buffer.as_ptr().align_offset(PAGE_BYTES as usize);
    pieces.iter().fold(start, |at, piece| {
        buffer[at..at + piece.len()].copy_from_slice(piece);
        at + piece.len()
    });
    Bytes::from(buffer).slice(start..start + length)
}
