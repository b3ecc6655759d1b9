//! One accepted socket. Its owner reads from it, anyone on its core may add output, and a task of
//! its own sends all that is ready with one call.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use glommio::io::PollableFd;

use super::accept::Accepted;
use super::budget::{Budget, Claim};
use super::greeting::Secured;
use super::outbox::Outbox;
use super::patience::{Lapse, Patience, Standing};
use super::seat::Seat;
use super::session::{Session, when_writable};
use super::unsent::{self, Unsent};
use super::{Inbox, Part};
use crate::disk::give_way_to_helpers;
use crate::{Condition, Signal, spawn};

/// How much one connection sends before the rest of the core gets a turn.
const WRITE_TURN_BYTES: usize = 1 << 20;
/// A reader that is sent this much at a time can keep the core from ever sleeping.
const BULK_BYTES: usize = 16 << 10;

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
    pub(super) socket: PollableFd<TcpStream>,
    pub(super) is_shaking_hands: Cell<bool>,
    /// Set, if at all, before a front end has the connection.
    pub(super) secured: OnceCell<Box<Secured>>,
    _seat: Seat,
    stage: Cell<Stage>,
    /// Output is dropped. Input is still read: a peer that has hung up may have sent more first.
    unwritable: Cell<bool>,
    outbox: RefCell<Outbox>,
    unsent: Unsent,
    output_ready: Signal,
    output_sent: Condition,
    /// Where its inbox's buffer is from.
    input_budget: RefCell<Option<Rc<Budget>>>,
    claim_granted: Rc<Signal>,
    /// The reader waits for the peer to send or to read.
    waits_for_peer: Cell<bool>,
    patience: RefCell<Patience>,
}

impl Connection {
    pub(super) fn open((stream, seat): Accepted) -> io::Result<Rc<Self>> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let connection = Rc::new(Self {
            peer: stream.peer_addr()?,
            local: stream.local_addr()?,
            socket: PollableFd::new(stream)?,
            is_shaking_hands: Cell::new(false),
            secured: OnceCell::new(),
            _seat: seat,
            stage: Cell::new(Stage::Open),
            unwritable: Cell::new(false),
            outbox: RefCell::default(),
            output_ready: Signal::default(),
            output_sent: Condition::default(),
            unsent: Unsent::default(),
            input_budget: RefCell::default(),
            claim_granted: Rc::default(),
            waits_for_peer: Cell::new(false),
            patience: RefCell::default(),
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
    /// It waits through the ring before each read, so a busy connection cannot keep the core to itself.
    pub async fn receive(&self, inbox: &mut Inbox) -> bool {
        self.receive_after(inbox, async || ()).await
    }

    /// Like [`Connection::receive`], but once there is input it waits for `admission` to read it.
    /// Input that cannot be handled yet then stays in the kernel, where it slows the peer.
    pub async fn receive_after(&self, inbox: &mut Inbox, admission: impl AsyncFn()) -> bool {
        loop {
            inbox.release();
            self.note_buffer(inbox);
            self.room_for_output().await;
            let has_input = self.session().is_some_and(|session| session.borrow().has_input());
            if !has_input && self.wait_for_peer(self.socket.readable()).await.is_err()
                || self.is_closed()
            {
                return false;
            }
            if let Some((budget, bytes)) = inbox.need() {
                let Some(claim) = self.claim(&budget, bytes).await else { return false };
                inbox.grow(claim);
                self.patience.borrow_mut().handle_frame_progress();
            }
            // Last, so that nothing can use up the admission before the read does.
            admission().await;
            match inbox.read_from(self.socket.get_ref(), self.session()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return false,
                Ok(_) if self.stage.get() > Stage::Open => {
                    inbox.consume(inbox.bytes().len());
                    inbox.expect_frame(None);
                }
                Ok(length) => {
                    self.note_buffer(inbox);
                    self.patience.borrow_mut().handle_received(length);
                    return true;
                }
            }
        }
    }

    /// Gives back the inbox's share of the core's buffers before a long wait, unless it holds too much for that.
    pub fn try_release(&self, inbox: &mut Inbox) -> bool {
        inbox.release();
        self.note_buffer(inbox);
        inbox.budget().is_none()
    }

    /// Lets `write` append to the output.
    #[inline]
    pub fn write(&self, write: impl FnOnce(&mut Vec<u8>)) {
        self.add_output(|outbox| write(&mut outbox.buffer));
    }

    pub fn write_parts(&self, parts: Vec<Part>) {
        self.add_output(|outbox| parts.into_iter().for_each(|part| outbox.push(part)));
    }

    /// Waits while the peer is leaving too much unread. Only the task that receives may call it.
    pub async fn room_for_output(&self) {
        self.wait_for_peer(self.output_drained()).await;
    }

    pub(super) async fn output_drained(&self) {
        self.output_sent.until(|| self.unsent.allows_reading()).await;
    }

    /// Waits until less than this is unsent.
    pub async fn output_below(&self, bytes: usize) {
        self.output_sent.until(|| self.unsent.bytes() < bytes).await;
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.bytes()
    }

    /// Whether output can no longer reach the peer. That shows that it has gone, even while it is not being read.
    pub fn is_broken(&self) -> bool {
        self.unwritable.get()
    }

    /// Whether output of this length, which could be refused or left out, should be written.
    pub fn has_room_for(&self, length: usize) -> bool {
        self.unsent.allows_reply(length)
    }

    /// For a protocol whose clients send no heartbeats. The silence counts from now.
    pub fn allow_silence(&self, seconds: u32) {
        let mut patience = self.patience.borrow_mut();
        patience.silence_limit_seconds = Some(seconds);
        patience.handle_received(0);
    }

    /// Ends the stream once the peer has all the output. Input is dropped from now on.
    pub fn finish(&self) {
        self.advance_to(Stage::Finishing);
    }

    /// Ends the connection at once, dropping unsent output.
    pub fn close(&self) {
        self.advance_to(Stage::Closed);
        self.drop_output();
        self.claim_granted.raise();
        // This wakes both tasks. It fails only if the peer has already gone.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }

    /// Like [`Connection::close`], but the kernel drops its share of the output too.
    pub(super) fn reset(&self) {
        // Without it, the kernel only gives up later.
        let _ =
            rustix::net::sockopt::set_socket_linger(self.socket.get_ref(), Some(Duration::ZERO));
        self.close();
    }

    /// Returns why the connection must now be closed, if it must.
    pub(super) fn handle_second(&self) -> Option<Lapse> {
        if self.is_closed() {
            return None;
        }
        self.outbox.borrow_mut().shrink_if_idle();
        let budget = self.input_budget.borrow();
        self.patience.borrow_mut().handle_second(Standing {
            frame_waits_for_peer: budget.is_some() && self.waits_for_peer.get(),
            buffer_is_awaited: budget.as_ref().is_some_and(|budget| budget.is_awaited()),
            is_shaking_hands: self.is_shaking_hands.get(),
            has_unsent: self.unsent.bytes() > 0,
            unsent_is_over_budget: unsent::is_over_budget(),
        })
    }

    pub(super) fn advance_to(&self, stage: Stage) {
        self.stage.update(|current| current.max(stage));
        self.output_ready.raise();
    }

    /// `None` if the connection is closed first.
    async fn claim(&self, budget: &Rc<Budget>, bytes: usize) -> Option<Claim> {
        if let Some(claim) = budget.try_claim(bytes) {
            return Some(claim);
        }
        let ticket = budget.join_queue(bytes, self.claim_granted.clone());
        while !self.is_closed() {
            if let Some(claim) = ticket.poll_claim() {
                return Some(claim);
            }
            self.claim_granted.wait().await;
        }
        None
    }

    fn session(&self) -> Option<&RefCell<Session>> {
        self.secured.get().map(|secured| &secured.session)
    }

    fn note_buffer(&self, inbox: &Inbox) {
        self.input_budget.replace(inbox.budget().cloned());
        if inbox.budget().is_none() {
            self.patience.borrow_mut().handle_frame_progress();
        }
    }

    async fn wait_for_peer<T>(&self, wait: impl Future<Output = T>) -> T {
        self.waits_for_peer.set(true);
        let output = wait.await;
        self.waits_for_peer.set(false);
        output
    }

    #[inline]
    fn add_output(&self, add: impl FnOnce(&mut Outbox)) {
        if !self.unwritable.get() {
            let mut outbox = self.outbox.borrow_mut();
            add(&mut outbox);
            self.unsent.set(outbox.len());
            self.output_ready.raise();
        }
    }

    fn drop_output(&self) {
        self.unwritable.set(true);
        self.outbox.take();
        self.unsent.set(0);
        self.output_sent.changed();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.stage.get() == Stage::Closed
    }

    async fn send_output(&self) -> io::Result<()> {
        while self.stage.get() < Stage::Finishing {
            self.output_ready.wait().await;
            let mut sent_this_turn = 0;
            while self.unsent.bytes() > 0 {
                let written =
                    self.outbox.borrow_mut().write_to(self.socket.get_ref(), self.session());
                match written {
                    Ok(sent) => {
                        sent_this_turn += sent;
                        self.unsent.set(self.unsent.bytes() - sent);
                        self.patience.borrow_mut().handle_sent();
                        if sent >= BULK_BYTES {
                            give_way_to_helpers(sent);
                        }
                    }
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
        if let Some(session) = self.session().filter(|_| !self.is_closed()) {
            when_writable(&self.socket, |socket| session.borrow_mut().say_goodbye(socket)).await?;
        }
        self.socket.get_ref().shutdown(Shutdown::Write)
    }
}
