//! A log's directory, as the log shares it with its jobs on helper threads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use kerolox_runtime::disk::{Disk, File};

use crate::codec::{self, Decode, Encode};
use crate::read::Nearby;
use crate::{Formats, LogId};

pub const INDEX: &str = "index";
pub const CHECKPOINT: &str = "checkpoint";
pub const FOLLOWED: &str = "followed";
pub const WATERMARK: &str = "watermark";
/// Of a file that is not finished. One that a crash left behind is deleted.
pub const DRAFT_EXTENSION: &str = "new";

/// Where a log is. This is all that checking and repairing it need.
#[derive(Clone)]
pub struct Home {
    pub log: LogId,
    pub disk: Arc<dyn Disk>,
    pub directory: PathBuf,
    pub formats: Formats,
}

impl Home {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Starts an empty file that only [`Home::publish`] gives a name.
    pub(crate) fn draft(&self, purpose: &str) -> io::Result<Draft> {
        let path = self.path(purpose).with_extension(DRAFT_EXTENSION);
        let file = self.disk.open_or_create(&path)?;
        file.set_length(0)?;
        Ok(Draft { file, path })
    }

    /// Replaces a small file, wholly or not at all.
    pub(crate) fn write_checked(&self, name: &str, value: &impl Encode) -> io::Result<()> {
        let mut bytes = codec::encode(value);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let draft = self.draft(name)?;
        draft.file.write_at(&bytes, 0)?;
        self.publish(&draft, &self.path(name))
    }

    /// `None` if it is damaged.
    pub(crate) fn read_checked<T: Decode>(&self, name: &str) -> io::Result<Option<T>> {
        let file = self.disk.open(&self.path(name))?;
        let mut bytes = vec![0; file.length()? as usize];
        file.read_at(&mut bytes, 0)?;
        let is_intact = |(body, checksum): &(&[u8], &[u8; 4])| {
            crc32fast::hash(body).to_le_bytes() == **checksum
        };
        Ok(bytes.split_last_chunk().filter(is_intact).and_then(|(body, _)| codec::decode(body)))
    }

    /// After a crash, `path` has all of the draft or is as it was.
    pub(crate) fn publish(&self, draft: &Draft, path: &Path) -> io::Result<()> {
        draft.file.sync()?;
        self.disk.rename(&draft.path, path)?;
        self.disk.sync_directory(&self.directory)
    }
}

pub struct Draft {
    pub file: Box<dyn File>,
    pub path: PathBuf,
}

pub struct Files {
    pub home: Home,
    pub lineage: u64,
    pub index: Box<dyn File>,
    pub watermark: Box<dyn File>,
    pub nearby: Nearby,
    /// Tells a long job to give up.
    pub closing: AtomicBool,
}
