//! A connection's received bytes, and the core's bounds on all of them together.
//!
//! An inbox holds up to 16 KiB without asking. For more it claims a buffer from one of two budgets,
//! and gives it back as soon as 16 KiB will do again:
//!
//! - A **read buffer** takes many frames in one read. While those are scarce, only a frame that
//!   needs one gets one, and reads stop just past that frame, so that buffers go round.
//! - A **long frame**, which no read buffer holds, has a buffer of its own length. Its budget is
//!   separate, so that a few long frames cannot keep many shorter ones waiting.
//!
//! Either claim is enough to finish its frame, and no holder of the second waits for the first, so
//! they cannot deadlock.

use std::cell::RefCell;
use std::io;
use std::net::TcpStream;
use std::rc::Rc;

use super::budget::{Budget, Claim};
use super::session::Session;

/// A frame up to this length never waits for memory. It is also as much as is worth copying to
/// give a buffer back.
const UNCLAIMED_BYTES: usize = 16 << 10;
const READ_BUFFER_BYTES: usize = 256 << 10;
const READ_BUFFERS_BUDGET_BYTES: usize = 64 << 20;
const LONG_FRAMES_BUDGET_BYTES: usize = 64 << 20;
const SPARE_BUFFERS: usize = 4;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = RefCell::default();
    static READ_BUFFERS: Rc<Budget> = Budget::new(READ_BUFFERS_BUDGET_BYTES);
    static LONG_FRAMES: Rc<Budget> = Budget::new(LONG_FRAMES_BUDGET_BYTES);
}

#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    consumed: usize,
    /// The length of the frame that the bytes start with, or 0 if that is not known.
    frame_bytes: usize,
    /// For the buffer's capacity.
    claim: Option<Claim>,
}

impl Inbox {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    pub fn consume(&mut self, length: usize) {
        self.consumed += length;
    }

    /// Says, before each receive, how long the unfinished frame will be.
    pub fn expect_frame(&mut self, length: Option<usize>) {
        self.frame_bytes = length.unwrap_or(0);
    }

    /// The budget that its buffer is from.
    pub(super) fn budget(&self) -> Option<&Rc<Budget>> {
        self.claim.as_ref().map(|claim| &claim.budget)
    }

    /// What must be claimed, and given to [`Inbox::grow`], before the next read. A length alone
    /// claims nothing: the peer must have sent all that is free first.
    pub(super) fn need(&self) -> Option<(Rc<Budget>, usize)> {
        let held = self.claim.as_ref().map_or(0, |claim| claim.bytes);
        if self.bytes().len() < UNCLAIMED_BYTES || self.frame_end() <= held {
            return None;
        }
        Some(match self.frame_end() + UNCLAIMED_BYTES {
            ..=READ_BUFFER_BYTES => (READ_BUFFERS.with(Rc::clone), READ_BUFFER_BYTES),
            bytes => (LONG_FRAMES.with(Rc::clone), bytes),
        })
    }

    pub(super) fn grow(&mut self, claim: Claim) {
        let spare = (claim.bytes == READ_BUFFER_BYTES).then(|| SPARE.with_borrow_mut(Vec::pop));
        self.move_into(spare.flatten().unwrap_or_else(|| Vec::with_capacity(claim.bytes)));
        self.claim = Some(claim);
    }

    /// Reads once.
    pub(super) fn read_from(
        &mut self,
        socket: &TcpStream,
        session: Option<&RefCell<Session>>,
    ) -> io::Result<usize> {
        let plentiful = !READ_BUFFERS.with(|budget| budget.is_tight());
        if plentiful
            && self.claim.is_none()
            && let Some(claim) = READ_BUFFERS.with(|budget| budget.try_claim(READ_BUFFER_BYTES))
        {
            self.grow(claim);
        }
        let end = match &self.claim {
            None => UNCLAIMED_BYTES,
            Some(claim) if plentiful => claim.bytes,
            Some(claim) => claim.bytes.min(self.frame_end() + UNCLAIMED_BYTES),
        };
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let (start, room) = (self.buffer.len(), end - self.buffer.len());
        self.buffer.reserve_exact(room);
        if let Some(session) = session {
            return session.borrow_mut().read(socket, &mut self.buffer, room);
        }
        let (read, _) = rustix::io::read(socket, &mut self.buffer.spare_capacity_mut()[..room])?;
        let length = read.len();
        // SAFETY: the read has initialised that many bytes of the spare capacity.
        #[expect(unsafe_code)]
        unsafe {
            self.buffer.set_len(start + length)
        };
        Ok(length)
    }

    /// Keeps no more than it must, before a wait of unknown length.
    pub(super) fn release(&mut self) {
        let length = self.bytes().len();
        if length <= UNCLAIMED_BYTES && (self.claim.is_some() || self.consumed > 0) {
            self.move_into(Vec::with_capacity(length));
            self.claim = None;
        }
    }

    fn frame_end(&self) -> usize {
        self.frame_bytes.max(self.bytes().len() + 1)
    }

    fn move_into(&mut self, mut other: Vec<u8>) {
        other.extend_from_slice(self.bytes());
        self.consumed = 0;
        let mut old = std::mem::replace(&mut self.buffer, other);
        if old.capacity() == READ_BUFFER_BYTES {
            old.clear();
            SPARE.with_borrow_mut(|spare| {
                if spare.len() < SPARE_BUFFERS {
                    spare.push(old);
                }
            });
        }
    }
}
