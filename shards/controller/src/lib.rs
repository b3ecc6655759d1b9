//! Decides which replica of each broker is its master. It runs on tokio, off the message path.
//!
//! A few **voters** keep every broker's [`Group`] in a Raft log. Each replica keeps a session with every
//! voter, so a voter that comes to lead already knows who is alive. Only the leader proposes changes.

mod channel;
mod file;
mod group;
mod judge;
mod raft;
mod session;
mod voter;

pub use channel::{Channel, Purpose, Secret, accept_each};
pub use file::replace_file;
pub use group::{Group, Member, NodeId};
pub use judge::{Fitness, Heartbeat, Judge, MAX_MEMBERS, TICK_MS};
pub use session::keep_sessions;
pub use voter::{Voter, Voters};
