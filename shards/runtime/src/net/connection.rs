//! One accepted socket. Its owner reads from it, anyone on its core may add output, and a task of
//! its own sends all that is ready with one call.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::rc::Rc;

use glommio::io::PollableFd;

use super::outbox::Outbox;
use super::{Inbox, Part};
use crate::{Condition, Signal, spawn};

/// A peer that leaves this much unread is not read from until it catches up.
const UNSENT_LIMIT_BYTES: usize = 8 << 20;
/// How much one connection sends before the rest of the core gets a turn.
const WRITE_TURN_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Open,
    /// Input is read and dropped: closing with any unread would reset the connection, and could
    /// take unsent replies with it.
    IgnoringInput,
    /// Also, the peer is sent the end of the stream once it has all the output.
    Finishing,
    Closed,
}

pub struct Connection {
    pub peer: SocketAddr,
    pub local: SocketAddr,
    socket: PollableFd<TcpStream>,
    stage: Cell<Stage>,
    /// Output is dropped. Input is still read: a peer that has hung up may have sent more first.
    unwritable: Cell<bool>,
    outbox: RefCell<Outbox>,
    output_ready: Signal,
    output_sent: Condition,
    pub(super) silent_seconds: Cell<u32>,
}

impl Connection {
    pub(super) fn open(stream: TcpStream) -> io::Result<Rc<Self>> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let connection = Rc::new(Self {
            peer: stream.peer_addr()?,
            local: stream.local_addr()?,
            socket: PollableFd::new(stream)?,
            stage: Cell::new(Stage::Open),
            unwritable: Cell::new(false),
            outbox: RefCell::default(),
            output_ready: Signal::default(),
            output_sent: Condition::default(),
            silent_seconds: Cell::new(0),
        });
        let writer = connection.clone();
        spawn(async move {
            if let Err(error) = writer.send_output().await {
                tracing::debug!(peer = %writer.peer, %error, "cannot write to a connection");
                writer.drop_output();
                // A peer that is still there must not wait for replies. Its input is still read.
                let _ = writer.socket.get_ref().shutdown(Shutdown::Write);
            }
        });
        Ok(connection)
    }

    /// Adds more input to `inbox`, or returns false because there will be none.
    ///
    /// It always waits through the ring, so a busy connection cannot keep the core to itself.
    pub async fn receive(&self, inbox: &mut Inbox) -> bool {
        self.receive_after(inbox, async || ()).await
    }

    /// Like [`Connection::receive`], but once there is input it waits for `admission` to read it.
    /// Input that cannot be handled yet then stays in the kernel, where it slows the peer.
    pub async fn receive_after(&self, inbox: &mut Inbox, admission: impl AsyncFn()) -> bool {
        loop {
            inbox.release();
            self.room_for_output().await;
            if self.socket.readable().await.is_err() || self.is_closed() {
                return false;
            }
            admission().await;
            match inbox.read_from(self.socket.get_ref()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return false,
                Ok(_) if self.stage.get() > Stage::Open => inbox.consume(inbox.bytes().len()),
                Ok(_) => {
                    self.silent_seconds.set(0);
                    return true;
                }
            }
        }
    }

    /// Lets `write` append to the output.
    #[inline]
    pub fn write(&self, write: impl FnOnce(&mut Vec<u8>)) {
        if !self.unwritable.get() {
            write(&mut self.outbox.borrow_mut().buffer);
            self.output_ready.raise();
        }
    }

    pub fn write_parts(&self, parts: Vec<Part>) {
        if !self.unwritable.get() {
            let mut outbox = self.outbox.borrow_mut();
            parts.into_iter().for_each(|part| outbox.push(part));
            self.output_ready.raise();
        }
    }

    /// Waits while the peer is leaving too much unread.
    pub async fn room_for_output(&self) {
        self.output_sent.until(|| self.unsent_bytes() < UNSENT_LIMIT_BYTES).await;
    }

    pub fn unsent_bytes(&self) -> usize {
        self.outbox.borrow().len()
    }

    /// Ends the connection at once, dropping unsent output.
    pub fn close(&self) {
        self.advance_to(Stage::Closed);
        self.drop_output();
        // This wakes both tasks. It fails only if the peer has already gone.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }

    pub(super) fn advance_to(&self, stage: Stage) {
        self.stage.update(|current| current.max(stage));
        self.output_ready.raise();
    }

    fn drop_output(&self) {
        self.unwritable.set(true);
        self.outbox.take();
        self.output_sent.changed();
    }

    fn is_closed(&self) -> bool {
        self.stage.get() == Stage::Closed
    }

    async fn send_output(&self) -> io::Result<()> {
        while self.stage.get() < Stage::Finishing {
            self.output_ready.wait().await;
            let mut sent_this_turn = 0;
            while self.unsent_bytes() > 0 {
                let written = self.outbox.borrow_mut().write_to(self.socket.get_ref());
                match written {
                    Ok(sent) => sent_this_turn += sent,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {
                        sent_this_turn = usize::MAX
                    }
                    Err(error) => return Err(error),
                }
                self.output_sent.changed();
                if sent_this_turn >= WRITE_TURN_BYTES {
                    self.socket.writable().await?;
                    sent_this_turn = 0;
                }
            }
        }
        self.socket.get_ref().shutdown(Shutdown::Write)
    }
}
