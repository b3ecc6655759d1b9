//! Kerolox on its defaults, name server included.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_harness::{Ports, Server};

use super::{Broker, Setup};
use crate::toolkit::Toolkit;

pub struct Kerolox {
    server: Server,
    process_id: u32,
    start_up_time: Duration,
}

impl Kerolox {
    pub fn start(setup: Setup, toolkit: &Toolkit, pinned: &[String]) -> Result<Self> {
        let mut program: Vec<_> = pinned.iter().map(OsString::from).collect();
        program.push(toolkit.kerolox.clone().into());
        let cores = format!("cores={}", setup.cpus);
        let mut server = Server::new(&program, &[&cores, setup.flush.setting()])?;
        let started = Instant::now();
        server.start()?;
        Ok(Self { start_up_time: started.elapsed(), process_id: server.process_id()?, server })
    }
}

impl Broker for Kerolox {
    fn ports(&self) -> &Ports {
        &self.server.ports
    }

    fn process_id(&self) -> u32 {
        self.process_id
    }

    fn store(&self) -> PathBuf {
        self.server.store()
    }

    fn start_up_time(&self) -> Duration {
        self.start_up_time
    }

    fn log(&self) -> String {
        self.server.log()
    }
}
