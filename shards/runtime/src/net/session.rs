//! TLS on a socket that never blocks. It makes one system call for many records, in each direction.
//!
//! Between calls it holds at most an unfinished record, 20 KiB that had no room, and one batch of output.

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;

use glommio::io::PollableFd;
use kerolox_tls::rustls;

/// Several times a long chain of certificates. A stranger can make us hold no more.
const MAX_HANDSHAKE_BYTES: usize = 32 << 10;
/// However little room there is, so that a record does not come in a byte at a time.
const LEAST_READ_BYTES: usize = 4 << 10;
const MOST_READ_BYTES: usize = 256 << 10;
/// How much is encrypted at once. It is then still in the cache when the kernel copies it.
const BATCH_BYTES: usize = 128 << 10;

thread_local! {
    static CIPHERTEXT: RefCell<Vec<u8>> = RefCell::new(vec![0; MOST_READ_BYTES]);
}

pub(super) struct Session {
    tls: rustls::Connection,
    /// Decrypted, and not yet read.
    surplus: Vec<u8>,
    has_ended: bool,
    /// How much of the caller's output has been encrypted, and not yet reported as sent.
    sealed_bytes: usize,
}

impl Session {
    pub async fn shake_hands(
        tls: rustls::Connection,
        socket: &PollableFd<TcpStream>,
    ) -> io::Result<Self> {
        let mut session = Self { tls, surplus: Vec::new(), has_ended: false, sealed_bytes: 0 };
        session.tls.set_buffer_limit(None);
        let mut received = 0;
        loop {
            session.flush(socket).await?;
            if !session.tls.is_handshaking() {
                // Requests may have come with the handshake's last message.
                session.take_plaintext(&mut Vec::new(), 0);
                return Ok(session);
            } else if received > MAX_HANDSHAKE_BYTES {
                return Err(io::Error::other("its handshake is over 32 KiB"));
            }
            socket.readable().await?;
            received += match session.tls.read_tls(&mut socket.get_ref()) {
                Ok(0) => return Err(io::Error::other("it hung up during the handshake")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                read => read?,
            };
            if let Err(error) = session.tls.process_new_packets() {
                // An alert tells the peer why, if it is still there.
                let _ = session.flush(socket).await;
                return Err(io::Error::other(error));
            }
        }
    }

    /// Whether a read has an answer that the socket will not announce.
    pub fn has_input(&self) -> bool {
        !self.surplus.is_empty() || self.has_ended
    }

    /// Appends up to `room` bytes, and returns as a socket's read would.
    pub fn read(
        &mut self,
        mut socket: &TcpStream,
        into: &mut Vec<u8>,
        room: usize,
    ) -> io::Result<usize> {
        let start = into.len();
        if self.has_input() {
            into.extend(self.surplus.drain(..room.min(self.surplus.len())));
            self.surplus.shrink_to_fit();
        } else {
            CIPHERTEXT.with_borrow_mut(|buffer| {
                let wanted = room.clamp(LEAST_READ_BYTES, MOST_READ_BYTES);
                let length = socket.read(&mut buffer[..wanted])?;
                self.has_ended = length == 0;
                let mut ciphertext = &buffer[..length];
                while !ciphertext.is_empty() && !self.has_ended {
                    self.tls.read_tls(&mut ciphertext)?;
                    self.tls.process_new_packets().map_err(io::Error::other)?;
                    self.take_plaintext(into, start + room);
                }
                io::Result::Ok(())
            })?;
        }
        match into.len() - start {
            0 if !self.has_ended => Err(ErrorKind::WouldBlock.into()),
            length => Ok(length),
        }
    }

    /// Fills `into` as far as `end`, and keeps the rest.
    fn take_plaintext(&mut self, into: &mut Vec<u8>, end: usize) {
        let mut reader = self.tls.reader();
        while let Ok(plaintext) = reader.fill_buf() {
            let length = plaintext.len();
            if length == 0 {
                self.has_ended = true;
                break;
            }
            let (fitting, rest) = plaintext.split_at(length.min(end - into.len()));
            into.extend_from_slice(fitting);
            self.surplus.extend_from_slice(rest);
            reader.consume(length);
        }
    }

    /// Returns as a socket's write would. The next call must start with the bytes that this one has not sent,
    /// which may have been encrypted already. They count as unsent until then, so the caller's budget covers them.
    pub fn write<'a>(
        &mut self,
        mut socket: &TcpStream,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<usize> {
        if self.sealed_bytes == 0 {
            let mut room = BATCH_BYTES;
            let batch = Vec::from_iter(pieces.map_while(|piece| {
                let fitting = (room > 0).then(|| &piece[..piece.len().min(room)])?;
                room -= fitting.len();
                Some(IoSlice::new(fitting))
            }));
            self.sealed_bytes = self.tls.writer().write_vectored(&batch)?;
        }
        let written = self.tls.write_tls(&mut socket)?;
        let mut sent = self.sealed_bytes;
        if self.tls.wants_write() {
            // The last byte stands for whatever is left.
            sent = written.min(sent.saturating_sub(1));
            if sent == 0 {
                return Err(ErrorKind::WouldBlock.into());
            }
        }
        self.sealed_bytes -= sent;
        Ok(sent)
    }

    /// Tells the peer that the stream has not been cut short. It is asked again after each `WouldBlock`.
    pub fn say_goodbye(&mut self, socket: &TcpStream) -> io::Result<()> {
        self.tls.send_close_notify();
        self.try_flush(socket)
    }

    async fn flush(&mut self, socket: &PollableFd<TcpStream>) -> io::Result<()> {
        when_writable(socket, |socket| self.try_flush(socket)).await
    }

    fn try_flush(&mut self, mut socket: &TcpStream) -> io::Result<()> {
        while self.tls.wants_write() {
            self.tls.write_tls(&mut socket)?;
        }
        Ok(())
    }
}

pub(super) async fn when_writable<T>(
    socket: &PollableFd<TcpStream>,
    mut write: impl FnMut(&TcpStream) -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match write(socket.get_ref()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => socket.writable().await?,
            written => return written,
        }
    }
}
