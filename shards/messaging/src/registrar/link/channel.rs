//! A blocking connection to a name server, for one request at a time.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use kerolox_tls::rustls::{self, ClientConnection};
use kerolox_wire::signature::Credentials;
use kerolox_wire::{Decoder, Frame, Refusal};

use super::NameServer;

pub(super) struct Channel {
    pub socket: TcpStream,
    session: Option<ClientConnection>,
    credentials: Option<Credentials>,
}

impl Channel {
    pub fn new(socket: TcpStream, name_server: &NameServer) -> io::Result<Self> {
        let NameServer { address, own, tls, credentials, .. } = name_server;
        let tls = tls
            .as_ref()
            .filter(|tls| if *own { tls.is_required } else { tls.settings.registers_with_tls });
        let session = tls.map(|tls| tls.client.session(address)).transpose()?;
        Ok(Self { socket, session, credentials: credentials.clone() })
    }

    /// A name server that has restarted knows nothing of us, and must not wait for the next renewal.
    pub fn still_open(self) -> io::Result<Self> {
        self.socket.set_nonblocking(true)?;
        match self.socket.peek(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.socket.set_nonblocking(false).map(|()| self)
            }
            _ => Err(io::Error::other("it closed the connection")),
        }
    }

    /// What `read` makes of the reply, or its refusal.
    pub fn exchange<T>(
        &mut self,
        mut request: Vec<u8>,
        read: impl FnOnce(&Frame) -> T,
    ) -> io::Result<Result<T, Refusal>> {
        if let Some(credentials) = &self.credentials {
            credentials.sign(&mut request, 0);
        }
        let reply = match &mut self.session {
            Some(session) => call(rustls::Stream::new(session, &mut self.socket), &request),
            None => call(&self.socket, &request),
        }?;
        let mut decoder = Decoder::default();
        let frame = decoder
            .decode(&reply)
            .map_err(io::Error::other)?
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(if frame.is_success() { Ok(read(&frame)) } else { Err(Refusal::from_reply(&frame)) })
    }
}

fn call(mut stream: impl Read + Write, request: &[u8]) -> io::Result<Vec<u8>> {
    stream.write_all(request)?;
    read_frame(&mut stream)
}

pub(super) fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    stream.read_exact(&mut frame)?;
    frame.resize(kerolox_wire::frame_length(&frame).map_err(io::Error::other)?.unwrap_or(4), 0);
    stream.read_exact(&mut frame[4..]).map(|()| frame)
}
