//! A non-blocking socket with its two buffers.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kerolox_wire::{Decoder, Frame};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;

/// Room for one read: many replies, but not more than the CPU's cache holds until they are checked.
const READ_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the connection to the broker was lost")]
pub struct Disconnected;

pub struct Connection {
    pub socket: TcpStream,
    /// Requests for [`Connection::flush`] to send.
    pub output: Vec<u8>,
    flushed_bytes: usize,
    input: Vec<u8>,
    decoder: Decoder,
}

impl Connection {
    pub fn new(socket: TcpStream) -> Result<Self> {
        socket.set_nonblocking(true)?;
        let (output, input, decoder) = Default::default();
        Ok(Self { socket, output, flushed_bytes: 0, input, decoder })
    }

    /// Sends what the socket will take. The output is empty afterwards if that was all of it.
    pub fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        match self.socket.write(&self.output[self.flushed_bytes..]) {
            Ok(written) => self.flushed_bytes += written,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error).context(Disconnected),
        }
        if self.flushed_bytes == self.output.len() {
            self.output.clear();
            self.flushed_bytes = 0;
        }
        Ok(())
    }

    /// Blocks until the rest of the output has been sent.
    pub fn flush_all(&mut self, timeout: Duration) -> Result<()> {
        self.socket.set_nonblocking(false)?;
        self.socket.set_write_timeout(Some(timeout))?;
        let rest = &self.output[self.flushed_bytes..];
        self.socket.write_all(rest).context("cannot write to the broker")
    }

    /// Reads once.
    pub fn receive(&mut self) -> Result<()> {
        self.input.reserve(READ_BYTES);
        match rustix::io::read(&self.socket, spare_capacity(&mut self.input)) {
            Ok(0) => bail!(Disconnected),
            Ok(_) | Err(Errno::AGAIN) => Ok(()),
            Err(error) => Err(error).context(Disconnected),
        }
    }

    /// Hands over each whole reply received. The broker's own requests are only notices, and are
    /// passed over.
    pub fn take_replies(&mut self, mut handle: impl FnMut(&Frame) -> Result<()>) -> Result<()> {
        let mut taken = 0;
        while let Some(frame) = self.decoder.decode(&self.input[taken..])? {
            taken += frame.length;
            if frame.head.is_reply() {
                handle(&frame)?;
            }
        }
        self.input.drain(..taken);
        Ok(())
    }
}
