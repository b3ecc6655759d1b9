//! The real log on a simulated disk.

mod crashes;
mod damage;
mod reading;
mod rig;
mod writing;
