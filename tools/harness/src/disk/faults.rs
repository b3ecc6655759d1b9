//! Decides which operations of a disk fail or wait.

use std::io;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard};

use rustix::io::Errno;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// One that fails changes nothing.
    Write,
    /// Also the second half of a write with `O_DSYNC`. If it fails, the bytes stay in the file.
    Sync,
    /// Creating, deleting, renaming, resizing or allocating.
    Metadata,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lasting {
    Once,
    UntilHealed,
}

pub(super) struct Fault {
    pub operation: Operation,
    pub lasting: Lasting,
    pub affects: fn(&Path) -> bool,
}

#[derive(Default)]
pub(super) struct Faults {
    state: Mutex<State>,
    resumed: Condvar,
}

#[derive(Default)]
struct State {
    fault: Option<Fault>,
    stalled: bool,
    waiting: usize,
}

impl Faults {
    pub fn set(&self, fault: Option<Fault>) {
        self.state().fault = fault;
    }

    pub fn stall(&self) -> Stall<'_> {
        self.state().stalled = true;
        Stall(self)
    }

    /// Waits out any stall, then says whether the operation may go ahead.
    pub fn admit(&self, operation: Operation, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.waiting += 1;
        state = self.resumed.wait_while(state, |state| state.stalled).expect("no holder panics");
        state.waiting -= 1;
        match &state.fault {
            Some(fault) if fault.operation == operation && (fault.affects)(path) => {
                state.fault.take_if(|fault| fault.lasting == Lasting::Once);
                Err(Errno::IO.into())
            }
            _ => Ok(()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

/// Every [`Operation`] waits until this is dropped. Not even `kill -9` ends a process that is waiting,
/// so drop this first.
pub struct Stall<'a>(&'a Faults);

impl Stall<'_> {
    pub fn has_caught_an_operation(&self) -> bool {
        self.0.state().waiting > 0
    }
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.0.state().stalled = false;
        self.0.resumed.notify_all();
    }
}
