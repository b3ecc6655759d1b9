//! A non-blocking socket with its two buffers.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kerolox_wire::{Decoder, Frame};

use crate::socket::Socket;

/// Room for one read: many replies, but not more than the CPU's cache holds until they are checked.
const READ_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the connection to the broker was lost")]
pub struct Disconnected;

pub struct Connection {
    pub socket: Socket,
    /// Requests for [`Connection::flush`] to send.
    pub output: Vec<u8>,
    /// Once the output has been sealed.
    flushed_bytes: Option<usize>,
    input: Vec<u8>,
    decoder: Decoder,
}

impl Connection {
    pub fn new(socket: Socket) -> Result<Self> {
        socket.tcp.set_nonblocking(true)?;
        let (output, input, decoder) = Default::default();
        Ok(Self { socket, output, flushed_bytes: None, input, decoder })
    }

    /// Sends what the socket will take. The output is empty afterwards if that was all of it.
    pub fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        let mut flushed = self.seal()?;
        match self.socket.tcp.write(&self.output[flushed..]) {
            Ok(written) => flushed += written,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error).context(Disconnected),
        }
        self.flushed_bytes = (flushed < self.output.len()).then_some(flushed);
        if self.flushed_bytes.is_none() {
            self.output.clear();
        }
        Ok(())
    }

    /// Returns how much of the output has been sent.
    fn seal(&mut self) -> Result<usize> {
        self.flushed_bytes.map_or_else(|| self.socket.seal(&mut self.output).map(|()| 0), Ok)
    }

    /// Blocks until the rest of the output has been sent.
    pub fn flush_all(&mut self, timeout: Duration) -> Result<()> {
        self.socket.tcp.set_nonblocking(false)?;
        self.socket.tcp.set_write_timeout(Some(timeout))?;
        let flushed = self.seal()?;
        self.socket.tcp.write_all(&self.output[flushed..]).context("cannot write to the broker")
    }

    /// Reads once.
    pub fn receive(&mut self) -> Result<()> {
        match self.socket.receive(&mut self.input, READ_BYTES) {
            Ok(false) => bail!(Disconnected),
            Ok(true) => Ok(()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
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
