//! Several real processes: name servers, masters, slaves and failover.

mod failover;
mod history;
mod masters;
mod rig;
mod slaves;
