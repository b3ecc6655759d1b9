//! Commit logs: their format, indexes, reads and recovery. `docs/format.md` has the bytes.
//!
//! A [`Log`] is a state machine that one core owns. It is told the time, does no I/O of its own and
//! knows no protocol: records are opaque but for the few functions of their [`RecordFormat`].
//! [`drive`] carries out a log's [`Action`]s on a core, and a test can do the same by hand.

mod audit;
mod batch;
mod block;
mod bundle;
pub mod codec;
mod directory;
mod driver;
mod error;
mod files;
mod format;
mod ids;
mod index;
mod keys;
mod log;
mod lore;
mod read;
mod recovery;
mod replication;
mod retention;
mod scan;
mod segment;
mod snapshot;
mod watermark;

pub use audit::{Salvage, Survey};
pub use batch::{Batch, MAX_APPEND_BYTES, Placed};
pub use bundle::{Bundle, BundleFormat, Glance, Label, Mark, Producer, Purpose, Rejection};
pub use directory::Directory;
pub use driver::{LogOwner, drive};
pub use error::{Damage, OpenError, ReadError, WriteError};
pub use files::Home;
pub use format::{Description, FormatId, Formats, RecordFormat, Stamp};
pub use ids::{Handle, IdMap, IdSet, LogId, QueueId};
pub use keys::{KeyQuery, KeySearch, MAX_FOUND_BYTES};
pub use log::{Action, Committed, Finished, Flush, Job, Log, LogOptions, QueueSpan, Whole, Write};
pub use lore::{Aborted, AsBytes, Superseded};
pub use read::{BirthSearch, Found, Limits, Lookup, Origin, Search, Stored, TagFilter};
pub use recovery::{Recovery, Replay};
pub use replication::{
    Excerpt, Excerpting, FeedError, FeedId, Feeding, Following, Mending, Planting, Progress,
    ReplicaId, Replicated, Role, Seed, SeedPiece, Shipment, Standing, Verdict, Wish,
};
pub use retention::{Compaction, DiskPolicy, Retention, Volume};
