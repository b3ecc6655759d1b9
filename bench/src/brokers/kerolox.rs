//! Kerolox on its defaults, name server included.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_harness::{Server, SmallDisk, eventually};

use super::{Broker, Guard, Setup};
use crate::toolkit::Toolkit;

pub struct Kerolox {
    server: RefCell<Server>,
    _slave: Option<Server>,
    _slave_disk: Option<SmallDisk>,
    guard: Guard,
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
            .extend(setup.shape.has_slave().then(|| "brokerRole=SYNC_MASTER".to_owned()));
        let guard = Guard::of(setup.shape)?;
        server.settings.extend([guard.settings(), guard.properties()].concat());
        let start_up_time = time_start(&mut server)?;
        let _slave_disk = setup.shape.slave_disk()?;
        let _slave = setup
            .shape
            .has_slave()
            .then(|| start_slave(&server, toolkit, _slave_disk.as_ref()))
            .transpose()?;
        Ok(Self {
            start_up_time,
            guard,
            _slave,
            _slave_disk,
            process_id: server.process_id()?.into(),
            server: server.into(),
        })
    }
}

fn start_slave(master: &Server, toolkit: &Toolkit, disk: Option<&SmallDisk>) -> Result<Server> {
    let address = format!("haMasterAddress=127.0.0.1:{}", master.ports.replication());
    let mut slave = Server::new(
        &[&toolkit.kerolox],
        &["brokerRole=SLAVE", "brokerId=1", "brokerName=broker-a", &address],
    )?;
    if let Some(disk) = disk {
        slave.keep_store_in(disk.path());
    }
    slave.start()?;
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

    fn guard(&self) -> &Guard {
        &self.guard
    }

    fn http_address(&self) -> Result<String> {
        Ok(self.server.borrow().ports.http_address())
    }

    fn grpc_address(&self) -> Result<String> {
        Ok(self.server.borrow().ports.grpc_address())
    }

    fn kafka_address(&self) -> Result<String> {
        Ok(self.server.borrow().ports.kafka_address())
    }

    fn amqp_address(&self) -> Result<String> {
        Ok(self.server.borrow().ports.amqp_address())
    }

    fn log(&self) -> String {
        self.server.borrow().log()
    }
}
