//! Appends on their way to one log, and back with their places filled in.

use std::ops::Range;

use crate::{FormatId, Handle, QueueId};

/// An index entry has 24 bits for a record's length.
pub const MAX_APPEND_BYTES: usize = (1 << 24) - 1;

/// All of a batch goes into one block, so it is stored wholly or not at all. Its buffers can be
/// used again after [`Batch::clear`].
#[derive(Default)]
pub struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) appends: Vec<Append>,
}

pub(crate) struct Append {
    pub queue: QueueId,
    pub format: FormatId,
    pub range: Range<usize>,
    pub placed: Option<Placed>,
}

/// Where an append's messages went. Their offsets are consecutive, and so are their handles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placed {
    pub first_offset: u64,
    pub first_handle: Handle,
    pub messages: u32,
}

impl Batch {
    /// Adds the whole, valid records that `write` appends, at most [`MAX_APPEND_BYTES`] of them.
    /// If it fails, nothing is added.
    #[inline]
    pub fn push<E>(
        &mut self,
        queue: QueueId,
        format: FormatId,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.bytes.len();
        write(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        assert!((1..=MAX_APPEND_BYTES).contains(&(self.bytes.len() - start)));
        self.appends.push(Append { queue, format, range: start..self.bytes.len(), placed: None });
        Ok(())
    }

    /// A batch of one change to the owner's state, which recovery hands back to it.
    pub fn note(note: Vec<u8>) -> Self {
        Self::of_state(FormatId::NOTE, note)
    }

    pub(crate) fn of_state(format: FormatId, bytes: Vec<u8>) -> Self {
        let append = Append { queue: QueueId::NONE, format, range: 0..bytes.len(), placed: None };
        Self { bytes, appends: vec![append] }
    }

    pub fn length_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn capacity_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Once committed, where each append went: nowhere, if its queue had been removed.
    pub fn places(&self) -> impl Iterator<Item = Option<Placed>> {
        self.appends.iter().map(|append| append.placed)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.appends.clear();
    }
}
