//! One client connection: reads its frames, and knows who is asking.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kerolox_broker::{Actions, Caller, ConnectionNumber, Kind, Notice, Peer, PeerId, Place, Topic};
use kerolox_messaging::Messaging;
use kerolox_runtime::Signal;
use kerolox_runtime::net::{Connection, Inbox};
use kerolox_wire::Cursor;

use crate::FrontEnd;
use crate::attendance::Attendance;
use crate::fault::{Code, Fault, require};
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
const MAX_TOPIC_BYTES: usize = 249;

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

    pub fn may(&self, actions: Actions, kind: Kind, name: &str) -> bool {
        matches!(&*self.login.borrow(), Login::Done(caller) if caller.may(actions, kind, name))
    }

    /// Any one of the actions will do.
    pub fn check(&self, actions: Actions, kind: Kind, name: &str) -> Result<(), Fault> {
        let Login::Done(caller) = &*self.login.borrow() else {
            return Err(Fault::new(Code::IllegalSaslState, "log in first"));
        };
        caller.check(actions, kind, name).map_err(|denied| {
            self.messaging.note_denial(self.connection.peer, &denied.0);
            match kind {
                Kind::Topic => Fault::new(Code::TopicAuthorizationFailed, denied),
                Kind::Group => Fault::new(Code::GroupAuthorizationFailed, denied),
                _ => Fault::new(Code::ClusterAuthorizationFailed, denied),
            }
        })
    }

    /// Whether Kafka's clients can spell it, and it is not one of the broker's own.
    pub fn is_topic_name(&self, name: &str) -> bool {
        let (settings, is_allowed) =
            (&self.messaging.settings, |it: u8| it.is_ascii_alphanumeric() || b"._-".contains(&it));
        (1..=MAX_TOPIC_BYTES).contains(&name.len())
            && name.bytes().all(is_allowed)
            && ![".", ".."].contains(&name)
            && !kerolox_wire::names::is_system(name, &settings.cluster, &settings.broker_name)
    }

    pub fn check_topic_name(&self, name: &str, actions: Actions) -> Result<(), Fault> {
        let reason = "a topic's name is 1 to 249 letters, digits, ., _ or -, and not one that the broker keeps for itself";
        require(self.is_topic_name(name), Code::InvalidTopicException, reason)?;
        self.check(actions, Kind::Topic, name)
    }

    /// One on which the caller has one of these rights.
    pub fn topic(&self, name: &str, actions: Actions) -> Result<Arc<Topic>, Fault> {
        self.check_topic_name(name, actions)?;
        let topic = self.messaging.broker.catalog().topic(name).cloned();
        topic.ok_or_else(|| Fault::new(Code::UnknownTopicOrPartition, "there is no such topic"))
    }

    pub fn readable_topic(&self, name: &str) -> Result<Arc<Topic>, Fault> {
        self.topic(name, Actions::SUB)?;
        let readable = self.messaging.readable_topic(name);
        readable.map_err(|_| Fault::new(Code::TopicAuthorizationFailed, "it is closed to reads"))
    }
}

/// Some work is far more than asking for it, and so is done once for each partition of a request.
#[derive(Default)]
pub(crate) struct Once(RefCell<HashSet<u64>>);

impl Once {
    pub fn check(&self, place: Place) -> Result<Place, Fault> {
        let is_new = self.0.borrow_mut().insert(place.queue.0);
        require(is_new, Code::InvalidRequest, "a partition is named twice").map(|()| place)
    }
}

pub(crate) fn place_in(topic: &Result<Arc<Topic>, Fault>, partition: i32) -> Result<Place, Fault> {
    let topic = topic.as_ref().map_err(Fault::clone)?;
    let index = u32::try_from(partition).ok().filter(|&index| index < topic.settings.queues());
    let index = index
        .ok_or_else(|| Fault::new(Code::UnknownTopicOrPartition, "there is no such partition"))?;
    Ok(topic.places[index as usize])
}
