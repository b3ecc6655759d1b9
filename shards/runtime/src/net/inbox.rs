//! A connection's received bytes.
//!
//! Reads go into a large buffer borrowed from the core. It is given back while the connection is
//! quiet, so an idle connection holds no more than its unfinished frame.

use std::cell::RefCell;
use std::io;
use std::net::TcpStream;

use rustix::buffer::spare_capacity;

const BUFFER_BYTES: usize = 256 << 10;
/// A leftover up to this size is cheaper to copy than the buffer is to keep.
const COPIED_LEFTOVER_BYTES: usize = 16 << 10;
const SPARE_BUFFERS: usize = 4;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Inbox {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    pub fn consume(&mut self, length: usize) {
        self.consumed += length;
    }

    /// Reads once. The buffer grows only as bytes arrive, never by what a frame claims.
    pub(super) fn read_from(&mut self, socket: &TcpStream) -> io::Result<usize> {
        if self.buffer.capacity() < BUFFER_BYTES {
            let spare = SPARE.with_borrow_mut(Vec::pop);
            self.move_into(spare.unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES)));
        }
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.reserve(BUFFER_BYTES / 4);
        Ok(rustix::io::read(socket, spare_capacity(&mut self.buffer))?)
    }

    /// Gives the large buffer back, before a wait of unknown length.
    pub(super) fn release(&mut self) {
        if self.buffer.capacity() >= BUFFER_BYTES && self.bytes().len() <= COPIED_LEFTOVER_BYTES {
            let mut large = self.move_into(Vec::new());
            large.clear();
            SPARE.with_borrow_mut(|spare| {
                if spare.len() < SPARE_BUFFERS && large.capacity() == BUFFER_BYTES {
                    spare.push(large);
                }
            });
        }
    }

    fn move_into(&mut self, mut other: Vec<u8>) -> Vec<u8> {
        other.extend_from_slice(self.bytes());
        self.consumed = 0;
        std::mem::replace(&mut self.buffer, other)
    }
}
