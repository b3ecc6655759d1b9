//! A socket to a peer that has proved itself, for one task to read and one to write. It has no buffers or
//! budgets: its two ends bound what they send.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Shutdown, TcpStream};

use glommio::io::PollableFd;
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};

pub struct Link(PollableFd<TcpStream>);

impl Link {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self(PollableFd::new(stream)?))
    }

    pub async fn read_exact(&self, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.0.get_ref().read(buffer) {
                Ok(0) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the connection was closed",
                    ));
                }
                Ok(length) => buffer = &mut buffer[length..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.0.readable().await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub async fn write_all(&self, header: &[u8], body: &[u8]) -> io::Result<()> {
        let mut slices = &mut [header, body].map(IoSlice::new)[..];
        while !slices.is_empty() {
            let control = &mut SendAncillaryBuffer::default();
            match sendmsg(self.0.get_ref(), slices, control, SendFlags::NOSIGNAL)
                .map_err(io::Error::from)
            {
                Ok(sent) => IoSlice::advance_slices(&mut slices, sent),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.0.writable().await?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Ends both tasks' waits.
    pub fn close(&self) {
        // It fails only if the peer has already gone.
        let _ = self.0.get_ref().shutdown(Shutdown::Both);
    }
}
