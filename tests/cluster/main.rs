//! Several real processes: name servers, masters, slaves and failover.

mod failover;
mod handover;
mod history;
mod masters;
mod mending;
mod rig;
mod slaves;
