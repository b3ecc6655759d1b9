//! Appends on their way to one log, and back with their places filled in.

use std::ops::Range;

use crate::{FormatId, Handle, QueueId, Rejection};

/// An index entry has 24 bits for a record's length.
pub const MAX_APPEND_BYTES: usize = (1 << 24) - 1;

/// All of a batch goes into one block, so it is stored wholly or not at all. Its buffers can be
/// used again after [`Batch::clear`].
#[derive(Default)]
pub struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) appends: Vec<Append>,
    /// Its messages cannot be refused without losing them, so it may use some of the disk's reserve.
    pub is_promised: bool,
}

pub(crate) struct Append {
    pub queue: QueueId,
    pub format: FormatId,
    pub hold: Option<u64>,
    pub range: Range<usize>,
    pub placed: Option<Placed>,
    pub rejection: Option<Rejection>,
}

impl Append {
    fn of_state(format: FormatId, range: Range<usize>) -> Self {
        Self { queue: QueueId::NONE, format, hold: None, range, placed: None, rejection: None }
    }
}

/// Where an append's messages went. Their offsets are consecutive, and so are their handles.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placed {
    /// Zero for a held record.
    pub first_offset: u64,
    pub first_handle: Handle,
    /// Zero for a bundle that was there already.
    pub messages: u32,
}

/// How strong a batch's claim on a full disk is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    Send,
    /// Messages, with the note that retires their originals.
    Delivery,
    Note,
}

impl Batch {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Adds the whole, valid records that `write` appends, at most [`MAX_APPEND_BYTES`] of them.
    /// If it fails, nothing is added.
    ///
    /// With `hold`, there is one record, and it gets a handle but stays out of the queue. The value
    /// is the owner's, which delivers the record later by appending a copy.
    #[inline]
    pub fn push<E>(
        &mut self,
        queue: QueueId,
        format: FormatId,
        hold: Option<u64>,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.bytes.len();
        write(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        assert!((1..=MAX_APPEND_BYTES).contains(&(self.bytes.len() - start)));
        self.appends.push(Append {
            queue,
            format,
            hold,
            range: start..self.bytes.len(),
            placed: None,
            rejection: None,
        });
        Ok(())
    }

    /// Adds a change to the owner's state, which recovery hands back after the block's messages.
    pub fn push_note(&mut self, note: &[u8]) {
        let range = self.bytes.len()..self.bytes.len() + note.len();
        self.bytes.extend_from_slice(note);
        self.appends.push(Append::of_state(FormatId::NOTE, range));
    }

    /// A batch of one note.
    pub fn note(note: Vec<u8>) -> Self {
        Self::of_state(FormatId::NOTE, note)
    }

    pub(crate) fn of_state(format: FormatId, bytes: Vec<u8>) -> Self {
        Self { appends: vec![Append::of_state(format, 0..bytes.len())], bytes, is_promised: false }
    }

    pub(crate) fn demand(&self) -> Demand {
        let is_message =
            |append: Option<&Append>| append.is_some_and(|append| append.queue != QueueId::NONE);
        match (is_message(self.appends.first()), is_message(self.appends.last())) {
            (false, false) => Demand::Note,
            (_, true) if !self.is_promised => Demand::Send,
            _ => Demand::Delivery,
        }
    }

    /// Whether it has appends, and all of them are in the format.
    pub fn has_only(&self, format: FormatId) -> bool {
        !self.appends.is_empty() && self.appends.iter().all(|append| append.format == format)
    }

    /// Shows `check` each append in the format that stands: its queue, whether it is held, and its records.
    /// Those that it rejects keep their turn in the batch.
    #[inline]
    pub fn screen(
        &mut self,
        format: FormatId,
        mut check: impl FnMut(QueueId, bool, &[u8]) -> Option<Rejection>,
    ) {
        for it in self.appends.iter_mut().filter(|it| it.format == format && it.rejection.is_none())
        {
            it.rejection = check(it.queue, it.hold.is_some(), &self.bytes[it.range.clone()]);
        }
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

    /// Like [`Batch::places`], with the reason if it was rejected.
    pub fn outcomes(&self) -> impl Iterator<Item = Result<Placed, Option<Rejection>>> {
        self.appends.iter().map(|append| append.placed.ok_or(append.rejection))
    }

    /// Once committed, each stored append's queue, messages and bytes.
    pub fn stored(&self) -> impl Iterator<Item = (QueueId, u32, usize)> {
        self.appends.iter().filter_map(|it| Some((it.queue, it.placed?.messages, it.range.len())))
    }

    /// Once committed, each held record's value and message number.
    pub fn held(&self) -> impl Iterator<Item = (u64, u64)> {
        self.appends
            .iter()
            .filter_map(|append| Some((append.hold?, append.placed?.first_handle.number())))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.appends.clear();
        self.is_promised = false;
    }
}
