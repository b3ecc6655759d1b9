//! One client connection: reads its frames, and ends it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::AMQPMethod;
use foldhash::HashMap;
use futures_util::future::join_all;
use kerolox_broker::post::Mailbox;
use kerolox_broker::{Broker, Caller, PeerId};
use kerolox_runtime::net::{Connection, Inbox};
use kerolox_runtime::{Now, spawn, unless};

use crate::FrontEnd;
use crate::channel::Channel;
use crate::consuming::Subscription;
use crate::courier::Bell;
use crate::fault::{Code, Fault};
use crate::frames::{self, Payload, Writer, method};
use crate::handshake::{Handshake, LEAST_FRAME_BYTES, Terms};

const HANDSHAKE_MS: u64 = 10_000;
/// For the peer to read why it has been closed.
const LINGER_SECONDS: u32 = 5;

pub(crate) struct Session {
    pub front: Rc<FrontEnd>,
    pub broker: Rc<Broker>,
    pub connection: Rc<Connection>,
    pub terms: Terms,
    pub caller: RefCell<Caller>,
    pub peer: PeerId,
    /// What its exclusive queues are owned by.
    pub id: u64,
    pub owned: RefCell<Vec<Arc<Mailbox>>>,
    pub bell: Rc<Bell>,
    pub channels: RefCell<HashMap<u16, Rc<Channel>>>,
    /// By the numbers that the broker knows them by.
    pub subscriptions: RefCell<HashMap<u64, Rc<Subscription>>>,
    pub subscriptions_made: Cell<u64>,
    /// Those with something to tell the broker.
    pub unsettled: RefCell<Vec<Rc<Subscription>>>,
    /// Of the messages that have come in part.
    pub gathered_bytes: Rc<Cell<usize>>,
    pub has_published: Cell<bool>,
    pub heartbeat_ms: Cell<u64>,
    /// Nothing more is read or delivered.
    pub is_closing: Cell<bool>,
}

pub(crate) async fn serve(front: Rc<FrontEnd>, connection: Rc<Connection>) {
    let messaging = front.messaging.clone();
    if messaging.leave_to_master(&connection, |master| master.amqp_port).await {
        return;
    }
    let (mut inbox, deadline_ms) = (Inbox::default(), Now::read().steady_ms + HANDSHAKE_MS);
    let handshake = Handshake { messaging: &messaging, connection: &connection, inbox: &mut inbox };
    match unless(|| Now::read().steady_ms >= deadline_ms, Box::pin(handshake.run())).await {
        Some(Ok(Some((terms, caller)))) => {
            Session::new(front, connection.clone(), terms, caller).run(inbox).await
        }
        Some(Err(fault)) => close(&connection, &fault),
        Some(Ok(None)) => {}
        None => return,
    }
    connection.allow_silence(LINGER_SECONDS);
    connection.part().await;
}

fn close(connection: &Connection, fault: &Fault) {
    if ![Code::ConnectionForced, Code::AccessRefused].contains(&fault.code) {
        tracing::warn!(peer = %connection.peer, reason = fault.reason, "closing a connection to amqpListenPort");
    }
    let ((class_id, method_id), reply_code) = (fault.method, fault.code as u16);
    let writer = Writer { connection, frame_bytes: LEAST_FRAME_BYTES as usize, channel: 0 };
    writer.method(method!(connection::Close {
        reply_code,
        reply_text: fault.text(),
        class_id,
        method_id
    }));
}

impl Session {
    fn new(
        front: Rc<FrontEnd>,
        connection: Rc<Connection>,
        terms: Terms,
        caller: Caller,
    ) -> Rc<Self> {
        let (broker, bell) = (front.messaging.broker.clone(), Rc::<Bell>::default());
        Rc::new(Self {
            peer: broker.attach(bell.clone()),
            id: crate::random() as u64,
            caller: caller.into(),
            front,
            broker,
            connection,
            terms,
            bell,
            owned: RefCell::default(),
            channels: RefCell::default(),
            subscriptions: RefCell::default(),
            subscriptions_made: Cell::new(0),
            unsettled: RefCell::default(),
            gathered_bytes: Rc::default(),
            has_published: Cell::new(false),
            heartbeat_ms: Cell::new(0),
            is_closing: Cell::new(false),
        })
    }

    async fn run(self: Rc<Self>, inbox: Inbox) {
        self.writer(0).method(method!(connection::OpenOk {}));
        self.expect_heartbeats();
        self.front.sessions.borrow_mut().insert(self.peer, self.clone());
        spawn(self.clone().run_courier());
        let ended = self.read_frames(inbox).await;
        self.front.sessions.borrow_mut().remove(&self.peer);
        self.until_stored().await;
        self.report_failure();
        ended.as_ref().err().inspect(|fault| self.hang_up(fault));
        self.write_confirms();
        let is_answer_due = !self.is_closing.replace(true) && matches!(ended, Ok(true));
        self.bell.signal.raise();

        let channels = self.channels.borrow().clone();
        Box::pin(join_all(channels.values().map(|channel| self.vacate(channel)))).await;
        Box::pin(join_all(self.owned.take().iter().map(|mailbox| self.broker.discard(mailbox))))
            .await;
        self.broker.detach(self.peer);
        is_answer_due.then(|| self.writer(0).method(method!(connection::CloseOk {})));
    }

    /// The silence counts from now.
    pub fn expect_heartbeats(&self) {
        let seconds = u32::from(self.terms.heartbeat_seconds);
        self.connection.allow_silence(if seconds == 0 { u32::MAX } else { 2 * seconds + 1 });
    }

    /// Says why, and ends the stream. What it holds is given back when the reading ends.
    pub fn hang_up(&self, fault: &Fault) {
        self.write_confirms();
        if !self.is_closing.replace(true) {
            close(&self.connection, fault);
            self.connection.allow_silence(LINGER_SECONDS);
            self.connection.finish();
        }
    }

    pub fn writer(&self, channel: u16) -> Writer<'_> {
        Writer { connection: &self.connection, frame_bytes: self.terms.frame_bytes, channel }
    }

    /// Returns whether the client has asked to close.
    async fn read_frames(&self, mut inbox: Inbox) -> Result<bool, Fault> {
        let admission = async || self.broker.admit_input(self.has_published.get()).await;
        loop {
            self.renew_login()?;
            let next = |inbox: &Inbox| frames::length(inbox.bytes(), self.terms.frame_bytes);
            while let Some(frame) = next(&inbox)?.and_then(|length| inbox.bytes().get(..length)) {
                match frames::parse(frame)? {
                    _ if self.is_closing.get() => return Ok(false),
                    (_, Payload::Heartbeat) => {}
                    (0, Payload::Method(AMQPClass::Connection(AMQPMethod::Close(_)))) => {
                        return Ok(true);
                    }
                    (0, Payload::Method(AMQPClass::Connection(AMQPMethod::UpdateSecret(_)))) => {
                        self.writer(0).method(method!(connection::UpdateSecretOk {}))
                    }
                    (0, _) => {
                        return Err(Fault::new(
                            Code::ChannelError,
                            "that is not for channel 0 now",
                        ));
                    }
                    (number, payload) => self.handle_frame(number, payload).await?,
                }
                inbox.consume(frame.len());
            }
            self.send_settlements();
            inbox.expect_frame(next(&inbox)?);
            if !self.connection.receive_after(&mut inbox, admission).await {
                return Ok(false);
            }
        }
    }

    /// A few times a second.
    pub fn handle_round(&self, steady_ms: u64) {
        if self.terms.heartbeat_seconds > 0
            && steady_ms >= self.heartbeat_ms.get()
            && !self.is_closing.get()
        {
            self.heartbeat_ms.set(steady_ms + u64::from(self.terms.heartbeat_seconds) * 500);
            self.writer(0).heartbeat();
        }
        self.renew_login().unwrap_or_else(|fault| self.hang_up(&fault));
    }
}
