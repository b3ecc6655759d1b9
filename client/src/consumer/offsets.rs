//! The offsets of a member that broadcasts, which no broker keeps.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, Queue};

/// By topic, broker and queue id, which is also the file's JSON.
type Offsets = BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeMap<u32, u64>>>;

pub(super) struct LocalOffsets {
    offsets: Arc<Mutex<Offsets>>,
    /// With what it holds. It is locked while it is written.
    file: Option<Arc<Mutex<(PathBuf, Offsets)>>>,
}

impl LocalOffsets {
    pub async fn read(path: Option<PathBuf>) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self { offsets: Arc::default(), file: None }) };
        blocking(move || {
            let offsets = match std::fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Offsets::new(),
                read => serde_json::from_slice(&read?)?,
            };
            // So that a path that cannot be written fails now.
            write(&path, &offsets)?;
            Ok(Self {
                offsets: Arc::new(offsets.clone().into()),
                file: Some(Arc::new((path, offsets).into())),
            })
        })
        .await
    }

    pub fn get(&self, queue: &Queue) -> Option<u64> {
        self.offsets.lock().get(&queue.topic)?.get(&queue.broker)?.get(&queue.id).copied()
    }

    pub fn set(&self, Queue { topic, broker, id }: &Queue, offset: u64) {
        self.offsets
            .lock()
            .entry(topic.clone())
            .or_default()
            .entry(broker.clone())
            .or_default()
            .insert(*id, offset);
    }

    pub async fn save(&self) -> Result<(), Error> {
        let Some(file) = self.file.clone() else { return Ok(()) };
        let offsets = self.offsets.clone();
        blocking(move || {
            let (path, saved) = &mut *file.lock();
            let offsets = offsets.lock().clone();
            if offsets != *saved {
                write(path, &offsets)?;
                *saved = offsets;
            }
            Ok(())
        })
        .await
    }
}

/// A crash leaves the old file or the new.
fn write(path: &Path, offsets: &Offsets) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = std::fs::File::create(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(offsets)?)?;
    file.sync_data()?;
    std::fs::rename(draft, path)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| Error::OffsetsFile(error.into()))
}
