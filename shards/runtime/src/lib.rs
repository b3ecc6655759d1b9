//! Threads, channels, sockets and files for the cores. This is the only crate that names glommio,
//! and it exposes none of its types.
//!
//! glommio has three faults that this crate keeps from its users, each with a test:
//!
//! 1. An executor can park with runnable tasks. The watchdog wakes any whose tick is overdue.
//! 2. A timer leaks each time it is polled early. So each has a task of its own, and everything
//!    else waits for [`next_tick`] or [`next_moment`].
//! 3. Sending on a full channel spins once its receiver is gone. A [`Mesh`]'s receivers run until
//!    their senders close.
//!
//! A cancelled task leaks too, so [`spawn`] returns no handle: tasks end on a signal.

mod clock;
pub mod disk;
mod mesh;
pub mod net;
mod shard;
mod tick;
mod wait;
mod watchdog;

pub use clock::{Now, steady_us, thread_cpu_us};
pub use mesh::{Mesh, MeshPort, mesh};
pub use shard::{
    Running, Shard, StartError, on_helper, raise_limits, spawn, spawn_later, usable_cpus,
};
pub use tick::{TICK_MS, next_moment, next_tick, unless};
pub use wait::{Condition, Signal};
