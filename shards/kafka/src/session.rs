//! One client connection: reads its frames, and knows who is asking.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kerolox_broker::{Caller, ConnectionNumber, Notice, Peer, PeerId};
use kerolox_messaging::Messaging;
use kerolox_runtime::Signal;
use kerolox_runtime::net::{Connection, Inbox};
use kerolox_wire::Cursor;

use crate::FrontEnd;
use crate::attendance::Attendance;
use crate::produce::Produces;
use crate::requests::{Head, PRODUCE};
use crate::sasl::Login;
use crate::shares::ShareSession;

const MAX_PRODUCE_BYTES: usize = 60 << 20;
/// Decoding any other request can take many times its length.
const MAX_REQUEST_BYTES: usize = 2 << 20;
const MAX_STRANGERS_BYTES: usize = 8 << 10;
/// Kafka's. Clients close their idle connections a little sooner.
pub const SILENCE_SECONDS: u32 = 600;

/// How many there have been, on all cores.
static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

/// Why a connection is being closed, if that is worth a line in the log.
pub(crate) struct Closing(pub Option<String>);

impl Closing {
    pub fn because(reason: impl ToString) -> Self {
        Self(Some(reason.to_string()))
    }
}

pub(crate) struct Session {
    pub front: Rc<FrontEnd>,
    pub messaging: Rc<Messaging>,
    pub connection: Rc<Connection>,
    pub number: ConnectionNumber,
    pub peer: PeerId,
    pub login: RefCell<Login>,
    pub produces: Produces,
    pub readable: Rc<Readable>,
    pub has_fetched: Cell<bool>,
    pub attendance: Attendance,
    /// The last that a member has subscribed to, compiled.
    pub pattern: RefCell<Option<(Arc<str>, regex::Regex)>>,
    pub share_session: RefCell<Option<Box<ShareSession>>>,
}

#[derive(Default)]
pub(crate) struct Readable(pub Signal);

impl Peer for Readable {
    fn tell(&self, notice: Notice) {
        matches!(notice, Notice::Readable).then(|| self.0.raise());
    }
}

pub(crate) async fn serve(front: Rc<FrontEnd>, connection: Rc<Connection>) {
    let messaging = front.messaging.clone();
    connection.allow_silence(SILENCE_SECONDS);
    // A slave has no offsets that are sure to be current.
    if messaging.leave_to_master(&connection, |master| master.kafka_port).await {
        return;
    }
    let readable = Rc::<Readable>::default();
    let session = Rc::new(Session {
        number: ConnectionNumber(CONNECTIONS.fetch_add(1, Relaxed)),
        peer: messaging.broker.attach(readable.clone()),
        login: RefCell::new(if messaging.settings.access.is_open() {
            Login::Done(Caller::ANYONE)
        } else {
            Login::Due
        }),
        front,
        messaging,
        connection,
        produces: Produces::default(),
        readable,
        has_fetched: Cell::new(false),
        attendance: Attendance::default(),
        pattern: RefCell::default(),
        share_session: RefCell::default(),
    });
    let ended = session.read_requests().await;
    session.produces.until_answered().await;
    Box::pin(session.end_share_session()).await;
    if session.has_fetched.get() {
        session.messaging.broker.end_waits(session.peer);
    }
    session.messaging.broker.detach(session.peer);
    if let Err(Closing(reason)) = ended {
        if let Some(reason) = reason {
            tracing::warn!(peer = %session.connection.peer, reason, "closing a connection to kafkaListenPort; check that client's security.protocol and version");
        }
        session.connection.part().await;
    }
}

impl Session {
    async fn read_requests(self: &Rc<Self>) -> Result<(), Closing> {
        let mut inbox = Inbox::default();
        let admission =
            async || self.messaging.broker.admit_input(self.produces.has_had_any()).await;
        while self.connection.receive_after(&mut inbox, admission).await {
            while let Some(length) =
                self.frame_length(inbox.bytes())?.filter(|&it| it <= inbox.bytes().len())
            {
                let frame = &inbox.bytes()[4..length];
                let head =
                    Head::of(frame).ok_or_else(|| Closing::because("a request is too short"))?;
                self.renew_login()?;
                if head.key == PRODUCE {
                    self.produce(head, frame).await?;
                    inbox.consume(length);
                } else {
                    let frame = bytes::Bytes::copy_from_slice(frame);
                    inbox.consume(length);
                    let may_wait = self.connection.try_release(&mut inbox);
                    self.produces.until_answered().await;
                    self.connection.room_for_output().await;
                    // Boxed, so that every connection does not carry their state.
                    Box::pin(self.handle(head, frame, may_wait)).await?;
                }
            }
            inbox.expect_frame(self.frame_length(inbox.bytes())?);
        }
        Ok(())
    }

    /// With its prefix, once that and the request's key have come.
    fn frame_length(&self, input: &[u8]) -> Result<Option<usize>, Closing> {
        let mut cursor = Cursor(input);
        let Some(length) = cursor.array().map(|it| u32::from_be_bytes(it) as usize) else {
            return Ok(None);
        };
        let limit = match cursor.i16() {
            _ if !matches!(*self.login.borrow(), Login::Done(_)) => MAX_STRANGERS_BYTES,
            Some(PRODUCE) | None => MAX_PRODUCE_BYTES,
            Some(_) => MAX_REQUEST_BYTES,
        };
        if length > limit {
            return Err(Closing::because(format!(
                "a request has {length} bytes, and the limit is {limit}"
            )));
        }
        Ok(Some(4 + length))
    }
}
