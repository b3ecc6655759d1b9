//! To die of a signal would leave gigabytes of store behind. An error deletes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

#[derive(Default)]
pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    pub fn catch_signals() -> Result<Self> {
        let interruption = Self::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, interruption.0.clone())?;
        }
        Ok(interruption)
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.0.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        std::thread::sleep(duration);
        self.check()
    }
}
