//! Several real processes: name servers, masters, slaves and failover.

mod application;
mod failover;
mod handover;
mod faults;
mod history;
mod journal;
mod masters;
mod mending;
mod migration;
mod rig;
mod slaves;
