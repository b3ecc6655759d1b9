//! A socket to another node, for one task to read and one to write. It has no buffers or budgets: its users
//! bound what they send and take.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr, TcpStream};

use glommio::io::PollableFd;
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType, sendmsg,
};

const READ_BYTES: usize = 64 << 10;

pub struct Link(PollableFd<TcpStream>);

impl Link {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self(PollableFd::new(stream)?))
    }

    /// Returns at once. If the connection cannot be made, its first read or write says so.
    pub(super) fn dial(address: SocketAddr) -> io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let stream =
            TcpStream::from(rustix::net::socket_with(family, SocketType::STREAM, flags, None)?);
        stream.set_nodelay(true)?;
        match rustix::net::connect(&stream, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Self::new(stream),
            Err(error) => Err(error.into()),
        }
    }

    /// Shows `take` the next bytes, or returns false because there will be none.
    pub(super) async fn read_with(&self, take: impl FnOnce(&[u8])) -> bool {
        while self.0.readable().await.is_ok() {
            // On the stack, so that a link that waits holds no memory.
            let mut buffer = [MaybeUninit::uninit(); READ_BYTES];
            match rustix::io::read(self.0.get_ref(), &mut buffer) {
                Err(Errno::WOULDBLOCK) => {}
                Ok(([], _)) | Err(_) => break,
                Ok((bytes, _)) => {
                    take(bytes);
                    return true;
                }
            }
        }
        false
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
