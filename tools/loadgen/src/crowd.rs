//! Very many connections, which stay open until they are dropped.

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Target;
use crate::lone_send::LoneSends;
use crate::socket::Socket;
use crate::target::{await_reply, require_success};

pub struct Crowd<'a> {
    target: &'a Target,
    sockets: Vec<Socket>,
}

impl<'a> Crowd<'a> {
    /// Raises this process's limit on descriptors as far as it may.
    pub fn connect(target: &'a Target, connections: usize) -> Result<Self> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let connect = |index| target.connect().with_context(|| format!("connection {index}"));
        Ok(Self { target, sockets: (0..connections).map(connect).collect::<Result<_>>()? })
    }

    /// Sends a message on every connection, and only then waits until each is acknowledged.
    pub fn send_on_each(&mut self, body_bytes: usize) -> Result<()> {
        let (mut sends, mut request) = (LoneSends::new(), Vec::new());
        for (index, socket) in self.sockets.iter_mut().enumerate() {
            request.clear();
            sends.write(self.target, index as u64, body_bytes, 0, &mut request);
            socket.send(&request).with_context(|| format!("connection {index}"))?;
        }
        self.sockets.iter_mut().enumerate().try_for_each(|(index, socket)| {
            await_reply(socket, require_success).with_context(|| format!("connection {index}"))
        })
    }
}
