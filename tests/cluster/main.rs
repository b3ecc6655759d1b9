//! Several real processes: name servers, masters, slaves and failover.

mod application;
mod failover;
mod faults;
mod history;
mod journal;
mod masters;
mod migration;
mod rig;
mod slaves;
