//! Request-reply: a consumer's answer goes straight to the client that asked, and is not stored.

use std::rc::Rc;

use kerolox_admin::check_topic;
use kerolox_broker::{Actions, Addressee, Notice};
use kerolox_runtime::Now;
use kerolox_wire::code::{request, response};
use kerolox_wire::properties::{self, REPLY_TO_CLIENT};
use kerolox_wire::send::{SendRequest, Stored};
use kerolox_wire::{Encoding, Frame, FrameWriter, Head, names};

use crate::session::Session;
use kerolox_messaging::Allowance;
use kerolox_messaging::Refused;
use kerolox_messaging::intake;

/// No log has this number, so the id in the answer finds nothing.
const NO_HANDLE: u64 = 0;

thread_local! {
    /// For the copies that are on their way to the core that knows where each client is.
    static PASSING: Rc<Allowance> = Allowance::new(16 << 20);
}

impl Session {
    pub async fn send_reply(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, reply, mut properties) =
            (frame.head, SendRequest::parse(frame.fields)?, Vec::new());
        // Not the one that the sender names, which plays no part in where a reply goes.
        let topic = names::reply_topic(&self.messaging.settings.cluster);
        self.with_caller(|caller| check_topic(caller, Actions::PUB, &topic))?;
        self.check_size(frame.body)?;
        intake::admit(&reply, reply.properties, &self.messaging.settings, &mut properties)?;
        let text = String::from_utf8_lossy;
        let client = properties::get(&properties, REPLY_TO_CLIENT);
        let client = text(client.ok_or_else(|| Refused::illegal("a reply needs REPLY_TO_CLIENT"))?)
            .into_owned();

        // The connection is not read meanwhile, which slows its sender.
        let share = PASSING.with(Rc::clone).take(frame.length).await;
        let mut push = Vec::new();
        FrameWriter::new(
            &mut push,
            Head::request(Encoding::Json, request::PUSH_REPLY_MESSAGE_TO_CLIENT, 0),
        )
        .text("producerGroup", &text(reply.producer_group))
        .text("topic", reply.topic)
        .text("defaultTopic", &text(reply.default_topic))
        .number("defaultTopicQueueNums", reply.default_queues)
        .number("queueId", reply.queue_id)
        .number("sysFlag", reply.sys_flag)
        .number("bornTimestamp", reply.born_ms)
        .number("flag", reply.flag)
        .text("properties", &text(&properties))
        .number("reconsumeTimes", reply.reconsume_times)
        .text("bornHost", &self.connection.peer.to_string())
        .text("storeHost", &self.hosts.store.to_string())
        .number("storeTimestamp", Now::read().wall_ms)
        .finish(frame.body);
        let queue_id = reply.queue_id.try_into().unwrap_or(0);
        self.later(head, async move |session| {
            let _share = share;
            if !session
                .messaging
                .broker
                .tell(Addressee::Client(client.as_str().into()), None, Notice::Request(push))
                .await?
            {
                return Err(Refused::new(
                    response::SYSTEM_ERROR,
                    format!("the client {client} is not connected"),
                ));
            }
            let handles = NO_HANDLE..NO_HANDLE + 1;
            let sent =
                Stored { store_host: session.hosts.store, handles, queue_id, first_offset: 0 };
            session.reply(head, response::SUCCESS, |frame| sent.write(frame).finish(&[]));
            Ok(())
        })
    }
}
