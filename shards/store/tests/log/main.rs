//! The real log on a simulated disk.

mod crashes;
mod damage;
mod mending;
mod reading;
mod retention;
mod rig;
mod room;
mod writing;
