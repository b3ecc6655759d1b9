//! A slave relays a connection from its first request that is meant for a master.

use kerolox_broker::Master;
use kerolox_runtime::net::Inbox;
use kerolox_runtime::next_tick;
use kerolox_wire::code::request;
use kerolox_wire::{Frame, FrameWriter};

use crate::session::Session;

/// A client with a longer one joins its groups on the master at its next.
const KEPT_HEARTBEAT_BYTES: usize = 64 << 10;

fn is_meant_for_a_master(code: i32) -> bool {
    matches!(
        code,
        request::SEND_MESSAGE
            | request::SEND_MESSAGE_V2
            | request::SEND_BATCH_MESSAGE
            | request::SEND_REPLY_MESSAGE
            | request::SEND_REPLY_MESSAGE_V2
            | request::CONSUMER_SEND_MSG_BACK
            | request::END_TRANSACTION
            | request::RECALL_MESSAGE
            | request::QUERY_CONSUMER_OFFSET
            | request::UPDATE_CONSUMER_OFFSET
            | request::INVOKE_BROKER_TO_RESET_OFFSET
            | request::GET_CONSUMER_LIST_BY_GROUP
            | request::LOCK_BATCH_MQ
            | request::UNLOCK_BATCH_MQ
            | request::QUERY_ASSIGNMENT
            | request::SET_MESSAGE_REQUEST_MODE
            | request::POP_MESSAGE
            | request::ACK_MESSAGE
            | request::BATCH_ACK_MESSAGE
            | request::CHANGE_MESSAGE_INVISIBLETIME
            | request::UPDATE_AND_CREATE_TOPIC
            | request::DELETE_TOPIC_IN_BROKER
            | request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP
            | request::DELETE_SUBSCRIPTIONGROUP
    )
}

#[derive(Default)]
pub(crate) struct Relay {
    /// The client's last, as a request that gets no reply.
    heartbeat: Vec<u8>,
}

impl Relay {
    /// For each request that comes while the broker takes no writes. Returns the master, if it is for that.
    #[cold]
    pub async fn route(&mut self, session: &Session, frame: &Frame<'_>) -> Option<Master> {
        if frame.head.code == request::HEART_BEAT && frame.length <= KEPT_HEARTBEAT_BYTES {
            self.heartbeat.clear();
            FrameWriter::repeat_one_way(&mut self.heartbeat, frame);
        }
        if frame.head.is_reply() || !is_meant_for_a_master(frame.head.code) {
            return None;
        }
        session.messaging.settled_relay_target().await
    }

    /// The session has been detached from the broker.
    pub async fn run(self, session: &Session, master: Master, inbox: &mut Inbox) {
        // A reply of ours could land in the middle of one of the master's.
        while !session.unanswered.is_empty() {
            next_tick().await;
        }
        let is_wanted = || session.messaging.relay_target() == Some(master);
        if let Err(error) =
            session.connection.relay(master.address, (&self.heartbeat, inbox), is_wanted).await
        {
            tracing::debug!(peer = %session.connection.peer, %error, "cannot relay a connection");
        }
    }
}
