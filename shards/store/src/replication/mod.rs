//! Copies of a log. A slave stores the master's blocks at the same positions, and does its own
//! indexing and retention.
//!
//! A position is **confirmed** once every replica that the master waits for has stored the log up to
//! it. What is confirmed is never taken back. Nothing beyond is acknowledged, shown to a reader or
//! relied on by a checkpoint.
//!
//! 1. The slave sends its [`Standing`], and the master gives a [`Verdict`].
//! 2. If that is not [`Verdict::Follow`], the slave closes the log, and cuts or replaces it.
//! 3. The master sends [`Shipment`]s, and the slave says how far it has stored them.

mod epochs;
mod followed;
mod mending;
mod seed;

use std::collections::BTreeSet;

use bytes::Bytes;
use kerolox_runtime::Now;
use rkyv::{Archive, Deserialize, Serialize};

pub(crate) use epochs::Epochs;
pub(crate) use followed::Followed;
pub use mending::{Excerpt, Excerpting, Mending};
pub use seed::{Planting, Seed, SeedPiece};

use crate::{Damage, ReadError};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// Slaves may follow it, and it waits for none.
    #[default]
    Master,
    /// It commits only what is confirmed. It needs [`crate::Flush::Sync`], as a slave does.
    SyncMaster,
    Slave,
}

pub type ReplicaId = u64;

/// What a slave asks of its master.
#[derive(Archive, Serialize, Deserialize)]
pub enum Wish {
    Follow(Standing),
    Seed,
    /// Only if the master finds no damage in it first. The log that it replaces may have the only sound copy of
    /// some run.
    SoundSeed,
    /// From this position.
    Excerpt(u64),
}

/// What a slave has of a log.
#[derive(Debug, Clone, Default, Archive, Serialize, Deserialize)]
pub struct Standing {
    pub(crate) lineage: u64,
    pub(crate) epochs: Epochs,
    pub(crate) end: u64,
    pub(crate) confirmed: u64,
    /// Its recovery starts here, so it cannot be cut any shorter.
    pub(crate) snapshot_position: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Verdict {
    /// With where the master's log ends.
    Follow(u64),
    /// What it has from this position on was never confirmed, and the master does not have it.
    CutAt(u64),
    /// It has nothing, or retention has passed it. It needs a [`Seed`].
    Replace,
    /// It is a copy of some other log.
    Unrelated,
    /// It has confirmed blocks from this position on that the master does not.
    DivergedAt(u64),
}

/// Whole blocks of one segment, or none.
#[derive(Debug, Clone, Default)]
pub struct Shipment {
    pub confirmed: u64,
    pub position: u64,
    pub starts_segment: bool,
    pub blocks: Bytes,
}

/// One connection of one replica to a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FeedId {
    pub(crate) replica: ReplicaId,
    pub(crate) serial: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// How long ago the log ended where the replica does now.
    pub lag_ms: u64,
    pub behind_bytes: u64,
    pub has_all_confirmed: bool,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum FeedError {
    #[error("the same replica has connected again")]
    Superseded,
    #[error("retention has passed the replica")]
    Overtaken,
    #[error("the log can no longer be written")]
    Failed,
    #[error("{0}")]
    Rejected(&'static str),
    #[error(transparent)]
    Read(#[from] ReadError),
}

/// A master's side of a log. As after any input, the log's actions and output are polled next.
pub trait Feeding {
    /// The position after its last block.
    fn end(&self) -> u64;
    fn judge(&self, standing: &Standing) -> Verdict;
    /// `None` until there is a snapshot for it to end with, which this asks for.
    fn poll_seed(&mut self, checks_first: bool) -> Option<Seed>;
    /// For a replica that is mending its copy.
    fn excerpt(&self, position: u64) -> Excerpting;
    /// For a replica whose verdict was to follow.
    fn open_feed(&mut self, replica: ReplicaId, standing: &Standing) -> FeedId;
    fn close_feed(&mut self, feed: FeedId);
    fn poll_shipment(&mut self, feed: FeedId) -> Result<Option<Shipment>, FeedError>;
    fn handle_stored(&mut self, feed: FeedId, position: u64, now: Now);
    /// Names the replicas to wait for. A [`Role::SyncMaster`] confirms nothing until it is told.
    fn require(&mut self, replicas: BTreeSet<ReplicaId>);
    fn progress(&self, now: Now) -> Vec<(ReplicaId, Progress)>;
}

/// A slave's side of a log.
pub trait Following {
    /// Drops what the last connection left unwritten.
    fn rejoin(&mut self) -> Standing;
    fn handle_shipment(&mut self, shipment: Shipment) -> Result<(), FeedError>;
    /// How much is on stable storage. After an error, the connection is of no more use.
    fn stored(&self) -> Result<u64, FeedError>;
}

/// Both, whatever the log's owner keeps with its batches.
pub trait Replicated: Feeding + Following {
    /// Whether all that recovery found is confirmed. Until then, reads could show what is taken back.
    fn is_confirmed(&self) -> bool;
    fn has_failed(&self) -> bool;
    /// The position of the oldest write that is under way.
    fn writing_at(&self) -> Option<u64>;
    /// What a read or the cleaner has found since the last call. [`crate::Home::mend`] takes it.
    fn take_damage(&mut self) -> Option<Damage>;
}
