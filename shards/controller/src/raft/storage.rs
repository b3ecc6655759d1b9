//! A voter's vote, log and snapshot. They are small and seldom change, so they are one JSON file that is
//! replaced whole, after a line with its SHA-256.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::EntryPayload;
use openraft::storage::{
    EntryResponder, IOFlushed, LogState, RaftLogReader, RaftLogStorage, RaftSnapshotBuilder,
    RaftStateMachine, Snapshot,
};
use openraft::type_config::alias::{
    EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf, VoteOf,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::Types;
use crate::group::Groups;
use crate::replace_file;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Saved {
    /// The voters. Their ids are their places here, so it cannot change.
    addresses: Vec<String>,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    entries: Vec<EntryOf<Types>>,
    snapshot: Option<(SnapshotMetaOf<Types>, Groups)>,
}

impl Saved {
    /// The first entry is the list of voters, which each writes for itself.
    pub fn has_had_a_leader(&self) -> bool {
        self.last_id().is_some_and(|id| id.index() > 0)
    }

    /// The most recent log, with the highest vote.
    pub fn best_of(all: Vec<Self>) -> Option<Self> {
        let votes = all.iter().map(|saved| saved.vote);
        let vote = votes.fold(None, |highest, vote| if vote > highest { vote } else { highest });
        Some(Self { vote, ..all.into_iter().max_by_key(Self::last_id)? })
    }

    fn last_id(&self) -> Option<LogIdOf<Types>> {
        self.entries.last().map(|entry| entry.log_id).or(self.purged)
    }
}

#[derive(Clone)]
pub struct Storage(Arc<Shared>);

struct Shared {
    path: PathBuf,
    saved: Mutex<Saved>,
    /// Held while the file is being replaced.
    writing: tokio::sync::Mutex<()>,
    /// How far `groups` has come. It is locked while that changes.
    applied: Mutex<SnapshotMetaOf<Types>>,
    groups: watch::Sender<Groups>,
}

fn digest(json: &str) -> String {
    const_hex::encode(Sha256::digest(json))
}

impl Storage {
    pub fn open(path: &Path, addresses: &[String]) -> io::Result<Self> {
        let saved: Saved = match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Saved { addresses: addresses.into(), ..Saved::default() }
            }
            read => {
                let text = String::from_utf8_lossy(&read?).into_owned();
                let intact = text.split_once('\n').filter(|(sum, json)| *sum == digest(json));
                let remedy =
                    "it is damaged. Delete it, and this controller will copy the others' state";
                serde_json::from_str(intact.ok_or_else(|| io::Error::other(remedy))?.1)?
            }
        };
        if saved.addresses != addresses {
            return Err(io::Error::other(format!(
                "it was made with controllerAddr={}. Put that back, or else stop every node, delete this file \
                 on each, and start the last master first",
                saved.addresses.join(";")
            )));
        }
        let (writing, applied, groups) = Default::default();
        let storage = Self(Arc::new(Shared {
            path: path.to_owned(),
            saved: Mutex::new(saved),
            writing,
            applied,
            groups,
        }));
        storage.restore();
        Ok(storage)
    }

    pub fn saved(&self) -> Saved {
        self.0.saved.lock().clone()
    }

    pub fn groups(&self) -> watch::Receiver<Groups> {
        self.0.groups.subscribe()
    }

    pub async fn adopt(&self, adopted: Saved) -> io::Result<()> {
        self.change(|saved| *saved = adopted).await.map(|()| self.restore())
    }

    fn restore(&self) {
        let (meta, groups) = self.saved().snapshot.unwrap_or_default();
        let mut applied = self.0.applied.lock();
        *applied = meta;
        self.0.groups.send_replace(groups);
    }

    async fn change(&self, change: impl FnOnce(&mut Saved)) -> io::Result<()> {
        let _writing = self.0.writing.lock().await;
        let mut saved = self.saved();
        change(&mut saved);
        let (json, path) = (serde_json::to_string(&saved)?, self.0.path.clone());
        let write = move || replace_file(&path, format!("{}\n{json}", digest(&json)).as_bytes());
        tokio::task::spawn_blocking(write).await??;
        *self.0.saved.lock() = saved;
        Ok(())
    }

    async fn keep_snapshot(&self, meta: SnapshotMetaOf<Types>, groups: Groups) -> io::Result<()> {
        self.change(|saved| {
            // One that was being built may be older than one that has been installed since.
            if saved.snapshot.as_ref().is_none_or(|(old, _)| old.last_log_id <= meta.last_log_id) {
                saved.snapshot = Some((meta, groups));
            }
        })
        .await
    }
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let saved = self.0.saved.lock();
        Ok(saved
            .entries
            .iter()
            .filter(|entry| range.contains(&entry.log_id.index()))
            .cloned()
            .collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.saved.lock().vote)
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let saved = self.0.saved.lock();
        Ok(LogState { last_purged_log_id: saved.purged, last_log_id: saved.last_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.change(|saved| saved.vote = Some(*vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        self.change(|saved| saved.entries.extend(entries))
            .await
            .map(|()| flushed.io_completed(Ok(())))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let is_kept =
            |entry: &EntryOf<Types>| last.is_some_and(|last| entry.log_id.index() <= last.index());
        self.change(|saved| saved.entries.retain(is_kept)).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.change(|saved| {
            saved.entries.retain(|entry| entry.log_id.index() > last.index());
            saved.purged = Some(last);
        })
        .await
    }
}

impl RaftStateMachine<Types> for Storage {
    type SnapshotData = Groups;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let applied = self.0.applied.lock();
        Ok((applied.last_log_id, applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut applied = self.0.applied.lock();
            applied.last_log_id = Some(entry.log_id);
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(change) => {
                    self.0.groups.send_modify(|groups| groups.apply(change))
                }
                EntryPayload::Membership(voters) => {
                    applied.last_membership =
                        StoredMembershipOf::<Types>::new(Some(entry.log_id), voters)
                }
            }
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        groups: Groups,
    ) -> io::Result<()> {
        self.keep_snapshot(meta.clone(), groups).await.map(|()| self.restore())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Groups>>> {
        Ok(self.saved().snapshot.map(|(meta, snapshot)| Snapshot { meta, snapshot }))
    }
}

impl RaftSnapshotBuilder<Types> for Storage {
    type SnapshotData = Groups;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Groups>> {
        let (meta, snapshot) = {
            let applied = self.0.applied.lock();
            (applied.clone(), self.0.groups.borrow().clone())
        };
        self.keep_snapshot(meta.clone(), snapshot.clone()).await?;
        Ok(Snapshot { meta, snapshot })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_with_other_voters_or_a_changed_digit_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("controller");
        let vote = VoteOf::<Types>::new(7, 1);
        Storage::open(&path, &[]).unwrap().save_vote(&vote).await.unwrap();
        assert_eq!(Storage::open(&path, &[]).unwrap().saved().vote, Some(vote));
        let other_voters = Storage::open(&path, &["a:1".to_owned()]).err().unwrap();
        assert!(other_voters.to_string().contains("controllerAddr"));

        let text = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, text.replace(":7", ":6")).unwrap();
        assert!(Storage::open(&path, &[]).err().unwrap().to_string().contains("damaged"));
    }
}
