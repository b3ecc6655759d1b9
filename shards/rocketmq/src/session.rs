//! One client connection: reads its frames, and ends it.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use kerolox_broker::{GroupId, Master, PeerId};
use kerolox_messaging::intake::Hosts;
use kerolox_messaging::{Messaging, Selectors, Signer, Unanswered};
use kerolox_runtime::net::{Connection, Inbox};
use kerolox_wire::{Decoder, FrameError, frame_length};

use crate::FrontEnd;
use crate::enrolment::Enrolment;
use crate::notices::Notices;
use crate::relay::Relay;

/// What a longer header made the connection allocate is not kept for the next.
pub const USUAL_HEADER_BYTES: usize = 8 << 10;

pub(crate) struct Session {
    pub messaging: Rc<Messaging>,
    pub front: Rc<FrontEnd>,
    pub connection: Rc<Connection>,
    pub peer: PeerId,
    pub signer: RefCell<Signer>,
    pub hosts: Hosts,
    /// How many sends it has made. It also picks the queue for those that leave it to us.
    pub sends: Cell<u64>,
    /// Where a message's stored properties are put together.
    pub properties: RefCell<Vec<u8>>,
    pub selectors: RefCell<Selectors>,
    pub enrolment: RefCell<Enrolment>,
    /// The groups that it has locked queues for, and so consumes in order.
    pub ordered_groups: RefCell<HashSet<GroupId>>,
    /// The producer group of its last half message.
    pub transaction_group: RefCell<Vec<u8>>,
    /// Its requests, sends aside.
    pub unanswered: Unanswered,
}

pub(crate) async fn serve(front: Rc<FrontEnd>, connection: Rc<Connection>) {
    let messaging = front.messaging.clone();
    let store = messaging.settings.store_host(connection.local.ip());
    let notices = Notices(connection.clone(), messaging.settings.broker_name.clone());
    let session = Rc::new(Session {
        peer: messaging.broker.attach(Rc::new(notices)),
        signer: RefCell::default(),
        hosts: Hosts { born: connection.peer, store },
        messaging,
        front,
        connection,
        sends: Cell::new(0),
        properties: RefCell::default(),
        selectors: RefCell::default(),
        enrolment: RefCell::default(),
        ordered_groups: RefCell::default(),
        transaction_group: RefCell::default(),
        unanswered: Unanswered::default(),
    });
    let (mut inbox, mut relay) = (Inbox::default(), Relay::default());
    let master = session.read_requests(&mut inbox, &mut relay).await.unwrap_or_else(|error| {
        tracing::warn!(peer = %session.connection.peer, %error, "closing a connection; check that client's address and TLS setting");
        None
    });
    if !session.unanswered.is_empty() {
        session.messaging.broker.end_waits(session.peer);
    }
    session.messaging.broker.detach(session.peer);
    if let Some(master) = master {
        // Boxed, so that other connections do not carry its state.
        Box::pin(relay.run(&session, master, &mut inbox)).await;
    }
}

impl Session {
    /// Until there are no more, or the rest are for the master that it returns.
    async fn read_requests(
        self: &Rc<Self>,
        inbox: &mut Inbox,
        relay: &mut Relay,
    ) -> Result<Option<Master>, FrameError> {
        let mut decoder = Decoder::default();
        let admission = async || self.messaging.broker.admit_input(self.sends.get() > 0).await;
        while self.connection.receive_after(inbox, admission).await {
            while let Some(frame) = decoder.decode(inbox.bytes())? {
                if !self.messaging.broker.is_writable()
                    && let Some(master) = relay.route(self, &frame).await
                {
                    return Ok(Some(master));
                }
                if let Err(refused) = self.handle(&frame).await {
                    self.refuse(frame.head, &refused);
                }
                let length = frame.length;
                if length - frame.body.len() > USUAL_HEADER_BYTES {
                    decoder = Decoder::default();
                    self.properties.take();
                }
                inbox.consume(length);
            }
            inbox.expect_frame(frame_length(inbox.bytes())?);
        }
        Ok(None)
    }
}
