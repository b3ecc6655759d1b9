//! A client that behaves, and must not suffer for those that do not.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, ensure};
use kerolox_harness::{RawClient, Server};
use kerolox_wire::code::request;

pub struct Bystander {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Bystander {
    /// Heartbeats, sends and pulls on one connection, until it is told to finish.
    pub fn start(server: &Server) -> Result<Self> {
        let mut client = crate::connect(server)?;
        round(&mut client)?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            {
                round(&mut client)?;
            }
            round(&mut client)
        });
        Ok(Self { stop, thread })
    }

    /// Fails if any of its requests did.
    pub fn finish(self) -> Result<()> {
        drop(self.stop);
        self.thread.join().expect("the bystander does not panic")
    }
}

pub fn round(client: &mut RawClient) -> Result<()> {
    const BODY: [u8; 2_000] = [1; _];
    client.call(request::HEART_BEAT, &[], br#"{"clientID":"bystander"}"#)?.success()?;
    client.send("bystander", 0, "", &BODY);
    let offset = client.reply()?.success()?.number("queueOffset")?;
    client.pull("bystander", 0, offset as i64, |pull| pull.max_messages = 1);
    ensure!(client.reply()?.success()?.records()?[0].body == BODY);
    Ok(())
}
