//! A broker under test, and the commands that work on its store.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use kerolox_harness::{RawClient, Reply, Server, assert_mentions, run};
use kerolox_wire::code::request;

const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
/// A broker that outlived a killed test would keep the test's file system alive.
const PROGRAM: [&str; 3] = ["setpriv", "--pdeathsig=KILL", KEROLOX];

pub struct Rig(Server);

impl Rig {
    /// It has not been started, and has two cores unless the settings say otherwise.
    pub fn new(settings: &[&str]) -> Result<Self> {
        Server::new(&PROGRAM, &[&["cores=2"], settings].concat()).map(Self)
    }

    pub fn started(settings: &[&str]) -> Result<Self> {
        let mut rig = Self::new(settings)?;
        rig.start().map(|()| rig)
    }

    pub fn started_on(disk: &Path, settings: &[&str]) -> Result<Self> {
        let mut rig = Self::new(settings)?;
        rig.keep_store_in(disk);
        rig.start().map(|()| rig)
    }

    pub fn connect(&self) -> Result<RawClient> {
        RawClient::connect(&self.ports.broker_address())
    }

    /// SIGTERM, which must go well.
    pub fn stop(&mut self) -> Result<()> {
        let status = self.terminate()?;
        ensure!(status.success(), "the broker stopped with {status}");
        Ok(())
    }

    /// `kill -9`, in the shape of [`Rig::stop`], for tests that try both.
    pub fn crash(&mut self) -> Result<()> {
        self.kill();
        Ok(())
    }

    pub fn put_topic(&self, topic: &str, queues: u32, attributes: &str) -> Result<Reply> {
        let queues = queues.to_string();
        let fields = [
            ("topic", topic),
            ("readQueueNums", &queues),
            ("writeQueueNums", &queues),
            ("perm", "6"),
            ("attributes", attributes),
        ];
        self.connect()?.call(request::UPDATE_AND_CREATE_TOPIC, &fields, b"")
    }

    pub fn store_command(&self, verb: &str) -> Command {
        let mut command = Command::new(KEROLOX);
        command.args(["store", verb]).arg(format!("storePathRootDir={}", self.store().display()));
        command
    }

    /// Stops the broker, and has its store checked.
    pub fn assert_stops_with_a_sound_store(&mut self) -> Result<()> {
        self.stop()?;
        assert_mentions(&run(&mut self.store_command("check"))?, &["no damage"]);
        Ok(())
    }
}

impl Deref for Rig {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Server {
        &mut self.0
    }
}

impl Drop for Rig {
    /// The server does this after a panic, but cannot tell that a test is returning an error.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            eprintln!("--- broker log ---\n{}", self.log());
        }
    }
}
