//! Which requests are served, and the method for each.

use std::rc::Rc;

use kerolox_broker::Error;
use kerolox_messaging::Refused;
use kerolox_wire::code::request;
use kerolox_wire::{Frame, Refusal};

use crate::session::Session;

/// A connection with this many requests unanswered is refused more.
const MAX_UNANSWERED: usize = 65_536;

impl Session {
    #[inline]
    pub async fn handle(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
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
            _ if !self.unanswered.has_room(MAX_UNANSWERED) => Err(Error::TooManyWaits.into()),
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
}
