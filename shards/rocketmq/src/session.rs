//! One client connection: reads its frames, and hands each to the module for its code.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use kerolox_broker::{Error, GroupId, Master, Notice, Peer, PeerId};
use kerolox_messaging::intake::Hosts;
use kerolox_messaging::{Messaging, RefusalKind, Refused, Selectors, Signer};
use kerolox_runtime::net::{Connection, Inbox, Part};
use kerolox_runtime::spawn;
use kerolox_wire::code::{request, response};
use kerolox_wire::{
    Decoder, Encoding, Frame, FrameError, FrameWriter, Head, MAX_FRAME_BYTES, Refusal, frame_length,
};

use crate::enrolment::Enrolment;
use crate::relay::Relay;
use crate::{FrontEnd, transactions};

/// A connection with this many requests unanswered, sends aside, is refused more.
const MAX_UNANSWERED: usize = 65_536;
/// While a core has this many, so is a connection that has more than a few.
const MAX_CORE_UNANSWERED: usize = 262_144;
const FEW_UNANSWERED: usize = 16;
/// What a longer header made the connection allocate is not kept for the next.
const USUAL_HEADER_BYTES: usize = 8 << 10;

thread_local! {
    static CORE_UNANSWERED: Cell<usize> = const { Cell::new(0) };
}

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
    unanswered: Cell<usize>,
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
        unanswered: Cell::new(0),
    });
    let (mut inbox, mut relay) = (Inbox::default(), Relay::default());
    let master = session.read_requests(&mut inbox, &mut relay).await.unwrap_or_else(|error| {
        tracing::warn!(peer = %session.connection.peer, %error, "closing a connection; check that client's address and TLS setting");
        None
    });
    if session.has_unanswered() {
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
        // Overload slows only those who send.
        let admission = async || {
            if self.sends.get() > 0 {
                self.messaging.broker.credit().await;
            }
        };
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

    async fn handle(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        if frame.head.is_reply() {
            self.handle_answer(frame);
            return Ok(());
        } else if !self.messaging.settings.access.is_open() {
            self.admit(frame)?;
        }
        match frame.head.code {
            request::SEND_MESSAGE | request::SEND_MESSAGE_V2 | request::SEND_BATCH_MESSAGE => {
                // Nothing showed that this connection sends until it had been read.
                if self.sends.get() == 0 {
                    self.messaging.broker.credit().await;
                }
                self.send(frame).await
            }
            _ if self.has_too_many_unanswered() => Err(Error::TooManyWaits.into()),
            request::PULL_MESSAGE | request::LITE_PULL_MESSAGE => self.pull(frame).await,
            request::QUERY_CONSUMER_OFFSET => self.query_group_offset(frame),
            request::UPDATE_CONSUMER_OFFSET => self.update_group_offset(frame).await,
            request::SEARCH_OFFSET_BY_TIMESTAMP => self.search_offset(frame),
            request::GET_MIN_OFFSET => self.queue_offset(frame, |offsets| offsets.start),
            request::GET_MAX_OFFSET => self.queue_offset(frame, |offsets| offsets.end),
            request::CONSUMER_SEND_MSG_BACK => self.send_back(frame).await,
            request::END_TRANSACTION => self.end_transaction(frame).await,
            request::RECALL_MESSAGE => self.recall(frame),
            request::QUERY_MESSAGE => self.query_messages(frame),
            request::VIEW_MESSAGE_BY_ID => self.view_message(frame),
            request::SEND_REPLY_MESSAGE | request::SEND_REPLY_MESSAGE_V2 => {
                self.send_reply(frame).await
            }
            request::POP_MESSAGE => self.pop(frame).await,
            request::ACK_MESSAGE => self.acknowledge(frame),
            request::BATCH_ACK_MESSAGE => self.acknowledge_batch(frame),
            request::CHANGE_MESSAGE_INVISIBLETIME => self.change_invisible_time(frame),
            request::QUERY_ASSIGNMENT => self.assign(frame),
            request::SET_MESSAGE_REQUEST_MODE => self.set_mode(frame).await,
            request::GET_EARLIEST_MSG_STORETIME => self.earliest_time(frame),
            request::LOCK_BATCH_MQ => self.lock(frame).await,
            request::UNLOCK_BATCH_MQ => self.unlock(frame),
            request::HEART_BEAT => self.heartbeat(frame).await,
            request::UNREGISTER_CLIENT => self.unregister(frame),
            request::GET_CONSUMER_LIST_BY_GROUP => self.consumer_list(frame),
            request::CHECK_CLIENT_CONFIG => self.check_filter(frame),
            // Boxed, so that every connection does not carry their state.
            _ => Box::pin(self.handle_for_tools(frame)).await,
        }
    }

    async fn handle_for_tools(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        match frame.head.code {
            request::OPERATE => self.operate(frame).await,
            request::GET_TOPIC_STATS_INFO => self.topic_statistics(frame).await,
            request::GET_CONSUME_STATS => self.group_progress(frame).await,
            request::GET_BROKER_CONSUME_STATS => self.all_progress(frame).await,
            request::INVOKE_BROKER_TO_RESET_OFFSET => self.reset_offsets(frame).await,
            request::GET_BROKER_RUNTIME_INFO => self.runtime_info(frame).await,
            request::VIEW_BROKER_STATS_DATA => self.window_statistics(frame).await,
            request::GET_BROKER_CONFIG => self.show_settings(frame),
            request::UPDATE_BROKER_CONFIG => self.change_settings(frame).await,
            request::GET_TOPIC_CONFIG => self.topic_config(frame),
            request::GET_ALL_TOPIC_CONFIG => self.topic_configs(frame).await,
            request::GET_SUBSCRIPTIONGROUP_CONFIG => self.group_config(frame),
            request::GET_ALL_SUBSCRIPTIONGROUP_CONFIG => self.group_configs(frame).await,
            request::GET_SYSTEM_TOPIC_LIST_FROM_BROKER => self.system_topics(frame),
            request::QUERY_TOPIC_CONSUME_BY_WHO => self.groups_of_topic(frame),
            request::QUERY_TOPICS_BY_CONSUMER => self.topics_of_group(frame),
            request::GET_CONSUMER_CONNECTION_LIST => self.consumers(frame).await,
            request::GET_PRODUCER_CONNECTION_LIST => self.producers(frame).await,
            request::GET_ALL_PRODUCER_INFO => self.all_producers(frame).await,
            request::GET_CONSUMER_RUNNING_INFO | request::CONSUME_MESSAGE_DIRECTLY => {
                self.ask_consumer(frame)
            }
            request::AUTH_CREATE_USER | request::AUTH_UPDATE_USER => self.put_user(frame).await,
            request::AUTH_DELETE_USER => self.delete_user(frame).await,
            request::AUTH_CREATE_ACL | request::AUTH_UPDATE_ACL => self.put_rules(frame).await,
            request::AUTH_DELETE_ACL => self.delete_rules(frame).await,
            request::AUTH_GET_USER
            | request::AUTH_LIST_USER
            | request::AUTH_GET_ACL
            | request::AUTH_LIST_ACL => self.show_users(frame),
            request::UPDATE_AND_CREATE_TOPIC => self.put_topic(frame).await,
            request::DELETE_TOPIC_IN_BROKER => self.delete_topic(frame),
            request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => self.put_group(frame),
            request::DELETE_SUBSCRIPTIONGROUP => self.delete_group(frame),
            _ => Err(Refusal::unsupported(frame.head).into()),
        }
    }

    pub fn has_unanswered(&self) -> bool {
        self.unanswered.get() > 0
    }

    fn has_too_many_unanswered(&self) -> bool {
        let crowded = CORE_UNANSWERED.get() >= MAX_CORE_UNANSWERED;
        self.unanswered.get() >= if crowded { FEW_UNANSWERED } else { MAX_UNANSWERED }
    }

    /// Starts `work` now, and lets the connection go on while it waits. It replies if it succeeds.
    pub fn later(
        self: &Rc<Self>,
        request: Head,
        work: impl AsyncFnOnce(&Self) -> Result<(), Refused> + 'static,
    ) -> Result<(), Refused> {
        let session = self.clone();
        self.unanswered.update(|count| count + 1);
        CORE_UNANSWERED.set(CORE_UNANSWERED.get() + 1);
        spawn(async move {
            if let Err(refused) = work(&session).await {
                session.refuse(request, &refused);
            }
            session.unanswered.update(|count| count - 1);
            CORE_UNANSWERED.set(CORE_UNANSWERED.get() - 1);
        });
        Ok(())
    }

    /// `finish` adds the fields and the body.
    #[inline]
    pub fn reply(&self, request: Head, code: i32, finish: impl FnOnce(FrameWriter)) {
        if !request.is_one_way() {
            self.connection.write(|out| finish(FrameWriter::new(out, request.reply(code))));
        }
    }

    /// For a reply that may be far larger than its request.
    pub fn succeed_with(&self, request: Head, body: &[u8]) -> Result<(), Refused> {
        if body.len() > MAX_FRAME_BYTES - USUAL_HEADER_BYTES / 16 {
            let remark = "the reply would be over 16 MiB. Ask for less, or use the kerolox command";
            return Err(Refused::new(response::SYSTEM_ERROR, remark));
        }
        self.check_room_for(body.len())?;
        self.reply(request, response::SUCCESS, |frame| frame.finish(body));
        Ok(())
    }

    /// A reply whose body is records, which are sent from where they are.
    pub fn reply_with_parts(
        &self,
        request: Head,
        code: i32,
        parts: Vec<Part>,
        fields: impl FnOnce(FrameWriter) -> FrameWriter,
    ) {
        let length = length_of(&parts);
        self.reply(request, code, |frame| _ = fields(frame).finish_header(length));
        if !request.is_one_way() {
            self.connection.write_parts(parts);
        }
    }

    /// For a reply that may be of any length.
    pub fn check_not_backed_up(&self) -> Result<(), Refused> {
        self.check_room_for(MAX_FRAME_BYTES)
    }

    fn check_room_for(&self, length: usize) -> Result<(), Refused> {
        let refusal =
            || Refused::new(response::SERVICE_NOT_AVAILABLE, "earlier replies have not been read");
        self.connection.has_room_for(length).then_some(()).ok_or_else(refusal)
    }

    pub fn succeed(&self, request: Head) -> Result<(), Refused> {
        self.reply(request, response::SUCCESS, |frame| frame.finish(&[]));
        Ok(())
    }

    pub fn refuse(&self, request: Head, refused: &Refused) {
        if refused.kind == RefusalKind::Denial {
            self.messaging.note_denial(self.connection.peer, &refused.refusal.remark);
        }
        self.connection.write(|out| refused.refusal.write(out, request));
    }
}

pub(crate) fn length_of(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.bytes().len()).sum()
}

/// The requests that the broker makes of a client. It has the broker's name.
struct Notices(Rc<Connection>, String);

impl Peer for Notices {
    /// A client that misses one still rebalances on its own timer.
    fn rebalance(&self, group: &str) {
        if !self.0.has_room_for(group.len()) {
            return;
        }
        // In JSON, which is all that the C++ client reads.
        let head = Head::request(Encoding::Json, request::NOTIFY_CONSUMER_IDS_CHANGED, 0).one_way();
        self.0.write(|out| FrameWriter::new(out, head).text("consumerGroup", group).finish(&[]));
    }

    /// A check is made again later, and a reply's requester times out.
    fn tell(&self, notice: Notice) {
        match notice {
            Notice::Request(request) if self.0.has_room_for(request.len()) => {
                self.0.write(|out| out.extend_from_slice(&request))
            }
            Notice::Undecided(half) if self.0.has_room_for(half.bytes().len()) => {
                self.0.write(|out| transactions::write_check(half.bytes(), &self.1, out))
            }
            _ => {}
        }
    }
}
