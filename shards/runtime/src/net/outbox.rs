//! A connection's unsent bytes, and the cheapest way to send each piece of them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::TcpStream;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};

use super::session::Session;
use super::splicing;
use crate::disk::Mapping;

/// Below this, copying a part beside its neighbours beats giving it a slice of its own.
const GATHERED_BYTES: usize = 4 << 10;
/// From this length a range is worth a sendfile of its own.
const SENDFILE_BYTES: usize = 256 << 10;
/// Splicing shorter ones beats copying them if there is this much, and so much for each call that it takes.
const SPLICED_BYTES: usize = 48 << 10;
const SPLICED_PER_CALL_BYTES: usize = 8 << 10;
const SLICES_PER_WRITE: usize = 64;
const KEPT_BUFFER_BYTES: usize = 128 << 10;
/// What a quiet connection keeps, which is room for its usual replies.
const IDLE_BUFFER_BYTES: usize = 2 << 10;
const IDLE_PARTS: usize = 16;

/// Bytes to send that are already somewhere else. Holding a part keeps them there.
#[derive(Clone)]
pub enum Part {
    Memory(Bytes),
    File(Arc<dyn Mapping>, Range<usize>),
}

impl Part {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::File(mapping, range) => mapping.bytes(range.clone()),
        }
    }

    pub fn slice(&self, within: Range<usize>) -> Self {
        match self {
            Self::Memory(bytes) => Self::Memory(bytes.slice(within)),
            Self::File(mapping, range) => {
                Self::File(mapping.clone(), range.start + within.start..range.start + within.end)
            }
        }
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self, Self::File(..))
    }

    fn for_sendfile(&self) -> Option<(BorrowedFd<'_>, Range<usize>)> {
        match self {
            Self::File(mapping, range) if range.len() >= SENDFILE_BYTES => {
                Some((mapping.descriptor()?, range.clone()))
            }
            _ => None,
        }
    }

    fn advance(&mut self, length: usize) {
        match self {
            Self::Memory(bytes) => bytes.advance(length),
            Self::File(_, range) => range.start += length,
        }
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    parts: VecDeque<Part>,
    parts_length: usize,
    /// Follows the parts. Replies are written straight into it.
    pub buffer: Vec<u8>,
    sent_lately: bool,
}

impl Outbox {
    pub fn len(&self) -> usize {
        self.parts_length + self.buffer.len()
    }

    pub fn push(&mut self, part: Part) {
        if part.bytes().len() < GATHERED_BYTES {
            self.buffer.extend_from_slice(part.bytes());
        } else {
            self.buffer_to_part();
            self.parts_length += part.bytes().len();
            self.parts.push_back(part);
        }
    }

    /// Gives back what a burst of replies left allocated, if none has gone since the last call.
    pub fn shrink_if_idle(&mut self) {
        if !std::mem::take(&mut self.sent_lately) && self.len() == 0 {
            if self.buffer.capacity() > IDLE_BUFFER_BYTES {
                self.buffer = Vec::new();
            }
            self.parts.shrink_to(IDLE_PARTS);
        }
    }

    fn buffer_to_part(&mut self) {
        if !self.buffer.is_empty() {
            self.parts_length += self.buffer.len();
            self.parts.push_back(Part::Memory(Bytes::copy_from_slice(&self.buffer)));
            self.clear_buffer();
        }
    }

    fn clear_buffer(&mut self) {
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_BUFFER_BYTES);
    }

    /// Writes to the socket once, and returns how many bytes it sent.
    pub fn write_to(
        &mut self,
        socket: &TcpStream,
        session: Option<&RefCell<Session>>,
    ) -> io::Result<usize> {
        let sent = match (session, self.parts.front().and_then(Part::for_sendfile)) {
            (Some(session), _) => self.write_encrypted(socket, &mut session.borrow_mut())?,
            (None, Some((file, range))) => {
                rustix::fs::sendfile(socket, file, Some(&mut (range.start as u64)), range.len())?
            }
            (None, None) => {
                self.write_spliced(socket).unwrap_or_else(|| self.write_gathered(socket))?
            }
        };
        self.advance(sent);
        self.sent_lately = true;
        if sent == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(sent) }
    }

    #[inline(never)]
    fn write_encrypted(&self, socket: &TcpStream, session: &mut Session) -> io::Result<usize> {
        let pieces = self.parts.iter().map(Part::bytes).chain([&self.buffer[..]]);
        session.write(socket, pieces)
    }

    /// `None` if it would not pay.
    fn write_spliced(&mut self, socket: &TcpStream) -> Option<io::Result<usize>> {
        (self.parts_length >= SPLICED_BYTES).then_some(())?;
        let is_short = |part: &&Part| {
            part.bytes().len() < if part.is_file() { SENDFILE_BYTES } else { GATHERED_BYTES }
        };
        let all = &*self.parts.make_contiguous();
        let parts = &all[..all.iter().take(SLICES_PER_WRITE).take_while(is_short).count()];
        let bytes = parts.iter().map(|part| part.bytes().len()).sum::<usize>();
        let calls = 2 * parts.iter().filter(|part| !part.is_file()).count();
        let is_last = parts.len() == all.len() && self.buffer.len() < GATHERED_BYTES;
        (bytes >= SPLICED_BYTES.max(calls * SPLICED_PER_CALL_BYTES))
            .then(|| splicing::send(socket, parts, if is_last { &self.buffer } else { &[] }))?
    }

    fn write_gathered(&self, socket: &TcpStream) -> io::Result<usize> {
        let in_memory = self.parts.iter().take_while(|part| part.for_sendfile().is_none());
        let mut slices = [IoSlice::new(&[]); SLICES_PER_WRITE];
        let mut count = 0;
        for part in in_memory.take(SLICES_PER_WRITE - 1) {
            slices[count] = IoSlice::new(part.bytes());
            count += 1;
        }
        let mut flags = SendFlags::NOSIGNAL;
        if count == self.parts.len() {
            slices[count] = IoSlice::new(&self.buffer);
            count += 1;
        } else {
            // A header should leave in the same packet as the file range after it.
            flags |= SendFlags::MORE;
        }
        Ok(sendmsg(socket, &slices[..count], &mut SendAncillaryBuffer::default(), flags)?)
    }

    fn advance(&mut self, mut sent: usize) {
        if sent == self.len() {
            self.parts.clear();
            self.parts_length = 0;
            return self.clear_buffer();
        }
        if sent > self.parts_length {
            self.buffer_to_part();
        }
        self.parts_length -= sent;
        while let Some(part) = self.parts.pop_front_if(|part| part.bytes().len() <= sent) {
            sent -= part.bytes().len();
        }
        if let Some(part) = self.parts.front_mut() {
            part.advance(sent);
        }
    }
}
