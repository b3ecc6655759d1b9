//! Joins a broker to its other replicas.
//!
//! A [`Node`] lasts as long as the process, and says what its role should be. The store is open for one
//! [`Tenure`] at a time, in one role. A change of role, or a log that has to be cut, mended or replaced,
//! ends the tenure, and the store is opened again.
//!
//! Each log has a connection of its own for each slave. It is set up on tokio, and then handed to the core
//! that owns the log.

mod behind;
mod damages;
mod follower;
mod gateway;
mod identity;
mod leader;
mod lookout;
mod node;
mod pace;
mod protocol;
mod remedy;
mod stalls;
mod tenure;

pub use identity::{ID_FILE, VOTER_FILE, forget_if_copied, renew_birth};
pub use kerolox_controller::{MAX_MEMBERS, Secret, Voter, Voters};
pub use node::{Mode, Node, Settings};
pub use tenure::{Refusal, Replication, Tenure};
