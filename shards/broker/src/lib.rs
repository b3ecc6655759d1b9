//! What every protocol shares: topics, groups, offsets, locks, leases, mailboxes, timers, transactions and reads
//! that wait.
//!
//! Each core has a `Core`, a state machine that takes messages from any core and leaves messages
//! for any core. It holds a copy of the [`Catalog`], a `Host` for each log that the core owns, and
//! on the first core the `Control` that decides every change to the catalog. Front ends use the
//! [`Broker`] that wraps it.

mod access;
mod appends;
mod assembly;
mod atomic;
mod audit;
mod broker;
mod calls;
mod catalog;
mod control;
mod core;
mod error;
mod filter;
mod hold;
mod host;
mod in_sync;
mod members;
mod message;
mod notices;
mod open;
mod overrides;
pub mod post;
mod producers;
mod retention;
#[cfg(test)]
mod simulator;
mod traffic;
mod turns;
mod whereabouts;

pub use access::{Access, Actions, Caller, Denied, Kind, Pattern, Rebuff, Rule, User, Users};
pub use appends::{Destination, Sender, Storing};
pub use assembly::{
    Allotted, Beat, Blob, Discord, Item, Join, Joined, Method, Minutes, Offer, Seat, Share, Stage,
    Supply, Wish,
};
pub use atomic::{ConnectionNumber, Intent, Misstep, Phase, Transaction};
pub use audit::Audit;
pub use broker::{Broker, Notice, Parcels, Peer, Permit, Surveyed, Turn, Vitals};
pub use catalog::{
    Backoff, Catalog, Change, Deduplication, Group, GroupId, GroupSettings, Interest, Labels,
    MAX_QUEUES, Manner, Place, Sharing, Topic, TopicSettings,
};
pub use error::Error;
pub use filter::Filter;
pub use hold::{Hold, Outcome, StoredMessage};
pub use host::{
    Bookmark, Borrow, Catch, CheckPolicy, Claimant, Consumer, Delivery, Depth, Extension, Fate,
    Fetch, Fetched, Lent, MAX_WAIT_MS, Parcel, Policies, Proviso, Pull, Pulled, Settlement,
    Standing, Start, Ticket, Want,
};
pub use in_sync::InSync;
pub use kerolox_selector::Selector;
pub use kerolox_store::{
    Aborted, Bundle, BundleFormat, Compaction, Damage, Description, Directory, DiskPolicy, Flush,
    FormatId, Formats, Found, Glance, Handle, KeyQuery, Label, Limits, MAX_APPEND_BYTES,
    MAX_FOUND_BYTES, Mark, OpenError, Placed, Producer, Purpose, QueueSpan, RecordFormat,
    Rejection, Role, Stamp, Stored, Superseded, TagFilter, Whole, WriteError,
};
pub use members::{Conflict, Membership, PeerId, Profile, Subscription};
pub use open::{BrokerPort, StoreOptions, open};
pub use overrides::{Override, Overrides, Setting};
pub use producers::{Addressee, Client};
pub use retention::{RetentionPolicy, TopicRetention};
pub use traffic::{Latencies, Tally};
pub use whereabouts::{Master, Whereabouts};
