//! A connection to the broker, which signs and encrypts if the target asks for that.

use std::cell::RefCell;
use std::io::{self, BufRead, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use kerolox_tls::rustls::ClientConnection;
use kerolox_wire::frame_length;
use kerolox_wire::signature::Credentials;
use rustix::buffer::spare_capacity;

use crate::Target;

thread_local! {
    /// What is being signed or decrypted. All sockets share it, so that it stays in the cache.
    static SCRATCH: RefCell<Vec<u8>> = RefCell::default();
}

pub struct Socket {
    pub tcp: TcpStream,
    credentials: Option<Credentials>,
    tls: Option<Box<ClientConnection>>,
}

impl Socket {
    /// It blocks, until it is told not to.
    pub fn connect(target: &Target) -> io::Result<Self> {
        let mut tcp = TcpStream::connect_timeout(&target.address, target.timeout)?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(target.timeout))?;
        let session = target.tls.as_ref().map(|tls| tls.session(&target.address.to_string()));
        let mut tls = session.transpose()?.map(Box::new);
        if let Some(tls) = &mut tls {
            tls.set_buffer_limit(None);
            while tls.is_handshaking() || tls.wants_write() {
                tls.complete_io(&mut tcp)?;
            }
        }
        Ok(Self { tcp, credentials: target.credentials.clone(), tls })
    }

    /// Turns whole requests into the bytes that must next be written.
    pub fn seal(&mut self, output: &mut Vec<u8>) -> Result<()> {
        if let Some(credentials) = &self.credentials {
            SCRATCH.with_borrow_mut(|unsigned| {
                std::mem::swap(unsigned, output);
                output.clear();
                let mut rest = &unsigned[..];
                while let Some(length) = frame_length(rest)? {
                    let start = output.len();
                    output.extend_from_slice(
                        rest.split_off(..length).context("a request is cut short")?,
                    );
                    credentials.sign(output, start);
                }
                anyhow::Ok(())
            })?;
        }
        if let Some(tls) = &mut self.tls {
            tls.writer().write_all(output)?;
            output.clear();
            while tls.wants_write() {
                tls.write_tls(output)?;
            }
        }
        Ok(())
    }

    /// Blocks until the request has been written.
    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        let mut output = request.to_vec();
        self.seal(&mut output)?;
        Ok(self.tcp.write_all(&output)?)
    }

    /// Reads about so many bytes at most, once. Returns false at the end of the stream.
    pub fn receive(&mut self, input: &mut Vec<u8>, bytes: usize) -> io::Result<bool> {
        input.reserve(bytes);
        let Some(tls) = &mut self.tls else {
            return Ok(rustix::io::read(&self.tcp, spare_capacity(input))? > 0);
        };
        SCRATCH.with_borrow_mut(|ciphertext| {
            ciphertext.clear();
            ciphertext.reserve(bytes);
            let is_open = rustix::io::read(&self.tcp, spare_capacity(ciphertext))? > 0;
            let mut rest = &ciphertext[..];
            while !rest.is_empty() && tls.read_tls(&mut rest)? > 0 {
                tls.process_new_packets().map_err(io::Error::other)?;
                let mut reader = tls.reader();
                while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
                    input.extend_from_slice(plaintext);
                    let length = plaintext.len();
                    reader.consume(length);
                }
            }
            Ok(is_open)
        })
    }
}
