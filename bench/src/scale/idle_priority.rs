//! Work on the load's CPU that must not delay a sender that is being timed there.

use std::process::Command;
use std::thread;

use anyhow::Result;
use kerolox_harness::run;

/// Runs `work` under `SCHED_IDLE`, which gives way at once to any other thread that wakes. A nice
/// value would not do: such a thread may still finish its time slice.
pub fn at_idle_priority<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    // On a new thread, since only a privileged one can get its priority back.
    let lowered = || {
        let thread_id = rustix::thread::gettid().as_raw_pid().to_string();
        run(Command::new("chrt").args(["--idle", "--pid", "0", &thread_id]))?;
        work()
    };
    thread::scope(|scope| scope.spawn(lowered).join().expect("a panic aborts"))
}
