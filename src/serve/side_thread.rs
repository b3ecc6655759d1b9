//! The thread for work that is off the message path, and uses tokio.

use std::io;

use tokio::runtime::{Builder, Handle};

/// It runs until the process ends.
pub struct SideThread {
    pub runtime: Handle,
}

impl SideThread {
    pub fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("cluster".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(Self { runtime: handle })
    }
}
