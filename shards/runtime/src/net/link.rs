//! A socket to another node, for one task to read and one to write. It has no buffers or budgets: its users
//! bound what they send and take.

use std::cell::{OnceCell, RefCell};
use std::io::{self, ErrorKind, IoSlice, Read};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr, TcpStream};

use glommio::io::PollableFd;
use kerolox_tls::ClientTls;
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendFlags, SocketFlags, SocketType, sendmsg,
};

use super::greeting::warn_of_failure;
use super::session::{Session, when_writable};

const READ_BYTES: usize = 64 << 10;

pub struct Link {
    socket: PollableFd<TcpStream>,
    /// Only a relay has one, and it reads with [`Link::read_with`].
    session: OnceCell<Box<RefCell<Session>>>,
}

impl Link {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { socket: PollableFd::new(stream)?, session: OnceCell::new() })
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

    /// Before any read or write.
    pub(super) async fn secure(&self, tls: &ClientTls, address: SocketAddr) -> io::Result<()> {
        let client = tls.session(&address.to_string())?;
        let session = Session::shake_hands(client.into(), &self.socket).await?;
        self.session.get_or_init(|| Box::new(session.into()));
        Ok(())
    }

    /// Shows `take` the next bytes, or returns false because there will be none.
    pub(super) async fn read_with(&self, take: impl FnOnce(&[u8])) -> bool {
        if let Some(session) = self.session.get() {
            return self.decrypt_with(session, take).await;
        }
        while self.socket.readable().await.is_ok() {
            // On the stack, so that a link that waits holds no memory.
            let mut buffer = [MaybeUninit::uninit(); READ_BYTES];
            match rustix::io::read(self.socket.get_ref(), &mut buffer) {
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

    async fn decrypt_with(&self, session: &RefCell<Session>, take: impl FnOnce(&[u8])) -> bool {
        let has_input = || session.borrow().has_input();
        while has_input() || self.socket.readable().await.is_ok() {
            let mut bytes = Vec::with_capacity(READ_BYTES);
            let read = session.borrow_mut().read(self.socket.get_ref(), &mut bytes, READ_BYTES);
            match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // Such as the other node's verdict on our certificate, which follows the handshake.
                Err(error) if error.kind() == ErrorKind::Other => {
                    self.socket
                        .get_ref()
                        .peer_addr()
                        .into_iter()
                        .for_each(|peer| warn_of_failure(peer, &error));
                    break;
                }
                Ok(0) | Err(_) => break,
                Ok(_) => {
                    take(&bytes);
                    return true;
                }
            }
        }
        false
    }

    pub async fn read_exact(&self, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.socket.get_ref().read(buffer) {
                Ok(0) => {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the connection was closed",
                    ));
                }
                Ok(length) => buffer = &mut buffer[length..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.socket.readable().await?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub async fn write_all(&self, header: &[u8], body: &[u8]) -> io::Result<()> {
        let mut slices = &mut [header, body].map(IoSlice::new)[..];
        while !slices.is_empty() {
            let write = |socket: &TcpStream| match self.session.get() {
                Some(session) => session.borrow_mut().write(socket, slices.iter().map(|it| &**it)),
                None => {
                    let control = &mut SendAncillaryBuffer::default();
                    Ok(sendmsg(socket, slices, control, SendFlags::NOSIGNAL)?)
                }
            };
            let sent = when_writable(&self.socket, write).await?;
            IoSlice::advance_slices(&mut slices, sent);
        }
        Ok(())
    }

    /// Ends both tasks' waits.
    pub fn close(&self) {
        // It fails only if the peer has already gone.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}
