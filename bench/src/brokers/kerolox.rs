//! Kerolox on its defaults, name server included.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_harness::{Server, eventually};

use super::{Broker, Setup, Shape};
use crate::toolkit::Toolkit;

pub struct Kerolox {
    server: RefCell<Server>,
    _slave: Option<Server>,
    process_id: Cell<u32>,
    start_up_time: Duration,
}

impl Kerolox {
    pub fn start(
        setup: Setup,
        toolkit: &Toolkit,
        pinned: &[String],
        settings: &[&str],
    ) -> Result<Self> {
        let mut program: Vec<_> = pinned.iter().map(OsString::from).collect();
        program.push(toolkit.kerolox.clone().into());
        let cores = format!("cores={}", setup.cpus);
        let settings = [&[&cores, setup.flush.setting()], settings].concat();
        let mut server = Server::new(&program, &settings)?;
        server
            .settings
            .extend((setup.shape == Shape::WithSlave).then(|| "brokerRole=SYNC_MASTER".to_owned()));
        let start_up_time = time_start(&mut server)?;
        let _slave =
            (setup.shape == Shape::WithSlave).then(|| start_slave(&server, toolkit)).transpose()?;
        Ok(Self {
            start_up_time,
            _slave,
            process_id: server.process_id()?.into(),
            server: server.into(),
        })
    }
}

fn start_slave(master: &Server, toolkit: &Toolkit) -> Result<Server> {
    let address = format!("haMasterAddress=127.0.0.1:{}", master.ports.replication());
    let slave = Server::started(
        &[&toolkit.kerolox],
        &["brokerRole=SLAVE", "brokerId=1", "brokerName=broker-a", &address],
    )?;
    eventually("the slave is in sync", || Ok(master.in_sync_replicas() == Some(2))).map(|()| slave)
}

fn time_start(server: &mut Server) -> Result<Duration> {
    let started = Instant::now();
    server.start()?;
    Ok(started.elapsed())
}

impl Broker for Kerolox {
    fn address(&self) -> String {
        self.server.borrow().ports.broker_address()
    }

    fn name_server_address(&self) -> String {
        self.server.borrow().ports.name_server_address()
    }

    fn process_id(&self) -> u32 {
        self.process_id.get()
    }

    fn store(&self) -> PathBuf {
        self.server.borrow().store()
    }

    fn start_up_time(&self) -> Duration {
        self.start_up_time
    }

    fn restart_after(&self, meanwhile: &dyn Fn() -> Result<()>) -> Result<Duration> {
        let mut server = self.server.borrow_mut();
        server.kill();
        meanwhile()?;
        let ready = time_start(&mut server)?;
        self.process_id.set(server.process_id()?);
        Ok(ready)
    }

    fn log(&self) -> String {
        self.server.borrow().log()
    }
}
