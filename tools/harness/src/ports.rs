//! Loopback ports that stay ours while a broker is killed and started again.

use std::fs::File;
use std::net::TcpListener;

use anyhow::{Result, bail};

/// Below the kernel's ephemeral range, so that no outgoing connection takes one.
const CANDIDATES: std::ops::Range<u16> = 20_000..30_000;
/// A name server, then a broker with its VIP port below and its other ports above.
const PORTS_PER_BROKER: u16 = 10;

/// A block of ports, reserved against other harness users by a file lock.
pub struct Ports {
    pub name_server: u16,
    pub broker: u16,
    _lock: File,
}

impl Ports {
    pub fn reserve() -> Result<Self> {
        for first in CANDIDATES.step_by(PORTS_PER_BROKER.into()) {
            let lock = File::create(crate::scratch()?.join(format!("ports-{first}.lock")))?;
            let free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
            if lock.try_lock().is_ok() && (first..first + PORTS_PER_BROKER).all(free) {
                return Ok(Self { name_server: first, broker: first + 4, _lock: lock });
            }
        }
        bail!("no free ports in {CANDIDATES:?}")
    }

    pub fn name_server_address(&self) -> String {
        format!("127.0.0.1:{}", self.name_server)
    }

    pub fn broker_address(&self) -> String {
        format!("127.0.0.1:{}", self.broker)
    }
}
