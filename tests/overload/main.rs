//! The real binary, under more than it can take: its memory stays bounded, and others are served.

mod bystander;
mod connections;
mod frames;
mod readers;
mod senders;
mod usage;

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_harness::{RawClient, Server};

const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
const PATIENCE: Duration = Duration::from_secs(60);

/// The tests share this process's descriptors and the kernel's socket memory, so they take turns.
fn take_turn() -> Result<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    kerolox_runtime::raise_limits()?;
    Ok(TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A broker with one core, so that one set of budgets applies, unless the settings say otherwise.
fn broker(descriptors: usize, settings: &[&str]) -> Result<Server> {
    let program = ["prlimit", &format!("--nofile={descriptors}"), KEROLOX];
    Server::started(&program, &[&["cores=1"], settings].concat())
}

fn connect(server: &Server) -> Result<RawClient> {
    RawClient::connect(&server.ports.broker_address())
}

fn open_sockets(address: &str, count: usize) -> Result<Vec<TcpStream>> {
    (0..count).map(|_| Ok(TcpStream::connect(address)?)).collect()
}

/// The bytes of the requests that `make` makes.
fn requests(server: &Server, make: impl FnOnce(&mut RawClient)) -> Result<Vec<u8>> {
    let mut client = connect(server)?;
    make(&mut client);
    Ok(client.output)
}

/// Writes `bytes` to each socket, until none will take any more.
fn offer(sockets: &[TcpStream], bytes: &[u8]) -> Result<()> {
    sockets.iter().try_for_each(|socket| socket.set_nonblocking(true))?;
    let mut rests = vec![bytes; sockets.len()];
    let mut quiet_rounds = 0;
    while quiet_rounds < 10 && rests.iter().any(|rest| !rest.is_empty()) {
        quiet_rounds += 1;
        for (mut socket, rest) in sockets.iter().zip(&mut rests).filter(|(_, r)| !r.is_empty()) {
            match socket.write(rest) {
                Ok(written) => (*rest, quiet_rounds) = (&rest[written..], 0),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // The broker has closed it.
                Err(_) => *rest = &[],
            }
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn eventually(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !holds()? {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
