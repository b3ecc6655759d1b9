//! Writes through a ring of their own. glommio's takes only buffers that cannot leave the core, and a block is
//! shared with readers on every core, so each would have to be copied for it.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use bytes::Bytes;
use glommio::io::PollableFd;
use io_uring::{IoUring, opcode, types};
use slab::Slab;

use crate::Condition;

/// More than a log ever has under way.
const ENTRIES: u32 = 8;

pub(super) struct Ring {
    has_results: PollableFd<RawFd>,
    ring: RefCell<IoUring>,
    /// What each is writing, and its result once it has ended.
    writes: RefCell<Slab<(Bytes, Option<i32>)>>,
    /// One task waits on the ring for all, since another could take the result that it waits for.
    is_watched: Cell<bool>,
    collected: Condition,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::new(ENTRIES)?;
        Ok(Self {
            has_results: PollableFd::new(ring.as_raw_fd())?,
            ring: ring.into(),
            writes: RefCell::default(),
            is_watched: Cell::new(false),
            collected: Condition::default(),
        })
    }

    /// Returns how many bytes were written.
    pub async fn write(
        &self,
        file: BorrowedFd<'_>,
        bytes: Bytes,
        offset: u64,
    ) -> io::Result<usize> {
        let key = self.submit(file, bytes, offset)?;
        let result = || self.writes.borrow()[key].1;
        loop {
            self.collected.until(|| result().is_some() || !self.is_watched.get()).await;
            if let Some(result) = result() {
                self.writes.borrow_mut().remove(key);
                return usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
            }
            self.collect().await?;
        }
    }

    #[expect(unsafe_code)]
    fn submit(&self, file: BorrowedFd, bytes: Bytes, offset: u64) -> io::Result<usize> {
        let length = bytes.len().try_into().map_err(io::Error::other)?;
        let write = opcode::Write::new(types::Fd(file.as_raw_fd()), bytes.as_ptr(), length);
        let (key, mut ring) =
            (self.writes.borrow_mut().insert((bytes, None)), self.ring.borrow_mut());
        // SAFETY: `writes` keeps the bytes until the write has ended, and for ever if that is never seen.
        unsafe { ring.submission().push(&write.offset(offset).build().user_data(key as u64)) }
            .map_err(io::Error::other)?;
        ring.submit().map(|_| key)
    }

    async fn collect(&self) -> io::Result<()> {
        self.is_watched.set(true);
        let watched = self.has_results.readable().await;
        self.is_watched.set(false);
        for ended in self.ring.borrow_mut().completion() {
            self.writes.borrow_mut()[ended.user_data() as usize].1 = Some(ended.result());
        }
        self.collected.changed();
        Ok(watched?)
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.writes.get_mut().drain().for_each(std::mem::forget);
    }
}
