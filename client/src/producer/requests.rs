//! Request-reply: a message whose consumer answers its sender.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use kerolox_wire::code::request;
use kerolox_wire::properties::{CLUSTER, CORRELATION_ID, MSG_TYPE, REPLY_TO_CLIENT, TTL};
use kerolox_wire::send::SendRequest;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::courier::Request;
use super::outgoing::Outgoing;
use crate::client::Namespace;
use crate::connection::Received;
use crate::delivery::{Origin, Sealed};
use crate::ids::unique_id;
use crate::{Client, Delivery, Error, Message, Producer, Queue, SendError};

/// Those that are waiting for replies, by correlation id.
pub(super) struct Requests {
    namespace: Namespace,
    waiting: Mutex<HashMap<String, oneshot::Sender<Sealed>>>,
}

/// Forgets a request whose sender has given up.
struct Waiting<'a>(&'a Requests, String);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

impl Requests {
    pub fn new(client: &Client) -> Self {
        Self { namespace: client.namespace.clone(), waiting: Mutex::default() }
    }

    pub fn handle_reply(&self, received: &Received) -> Result<(), Error> {
        received.read(|frame| {
            let header = SendRequest::parse(frame.fields)?;
            let queue = Queue { topic: header.topic.into(), broker: "".into(), id: 0 };
            let origin = Arc::new(Origin { queue, namespace: self.namespace.clone() });
            let stored_ms = frame.fields.value("storeTimestamp")?;
            let reply = Sealed::of_reply(origin, &header, stored_ms, frame.body);
            let sender =
                reply.delivery.get(CORRELATION_ID).and_then(|id| self.waiting.lock().remove(id));
            // Its sender may have given up.
            let _ = sender.map(|sender| sender.send(reply));
            Ok(())
        })
    }
}

impl Producer {
    /// Sends the message, and waits for its consumer's [reply](Producer::reply). A reply is not stored, so it is
    /// lost if this process is not there for it.
    pub async fn request(
        &self,
        message: Message,
        timeout: Duration,
    ) -> Result<Delivery, SendError> {
        let (courier, requests) = (&self.0.courier, &*self.0.requests);
        let id = unique_id();
        let message = message
            .with(CORRELATION_ID, &id)
            .with(REPLY_TO_CLIENT, &self.0.id)
            .with(TTL, &timeout.as_millis().to_string());
        let (sender, reply) = oneshot::channel();
        requests.waiting.lock().insert(id.clone(), sender);
        let _waiting = Waiting(requests, id);
        let unanswered = |cause| SendError { cause, may_have_been_stored: true };
        let exchange = async {
            let (queue, outgoing) = self.prepare(message).await?;
            // Java replies through any broker.
            courier.meet_brokers(&*courier.client.name_servers.route(&queue.topic).await?).await;
            self.0.lanes.deliver(queue, Request::of(&[outgoing])).await?;
            reply
                .await
                .map_err(|_| Error::NoReply)
                .and_then(|reply| reply.open())
                .map_err(unanswered)
        };
        tokio::time::timeout(timeout, exchange).await.map_err(|_| unanswered(Error::NoReply))?
    }

    /// Answers a message that was sent as a request.
    pub async fn reply(
        &self,
        request: &Delivery,
        body: impl Into<bytes::Bytes>,
    ) -> Result<(), SendError> {
        let needed =
            |name| request.get(name).ok_or(Error::Invalid("that message is not a request"));
        let mut reply = Message::new(kerolox_wire::names::reply_topic(needed(CLUSTER)?), body)
            .with(MSG_TYPE, "reply");
        for name in [CORRELATION_ID, REPLY_TO_CLIENT, TTL] {
            reply = reply.with(name, needed(name)?);
        }
        // The requester is sure to be connected to the broker that took its request.
        let queue = Queue {
            topic: reply.topic.as_str().into(),
            broker: request.queue().broker.clone(),
            id: 0,
        };
        let messages = &[Outgoing::new(reply, self.0.compression, true)?];
        self.0
            .courier
            .deliver(queue, Request { code: request::SEND_REPLY_MESSAGE_V2, messages })
            .await
            .map(drop)
    }
}

#[test]
fn a_reply_has_the_time_at_which_the_broker_took_it() {
    use kerolox_wire::{Encoding, FrameWriter, Head};
    let (requests, (sender, mut reply)) = (Requests::new(&Client::new("")), oneshot::channel());
    requests.waiting.lock().insert("7".into(), sender);
    let properties = b"CORRELATION_ID\x017\x02";
    let header = SendRequest { topic: "t", born_ms: 1_000, properties, ..SendRequest::default() };
    let (mut bytes, code) = (Vec::new(), request::PUSH_REPLY_MESSAGE_TO_CLIENT);
    let frame = FrameWriter::new(&mut bytes, Head::request(Encoding::Json, code, 1));
    header.write(frame).number("storeTimestamp", 2_000).finish(b"pong");
    requests.handle_reply(&Received(bytes.into())).unwrap();
    let reply = reply.try_recv().unwrap().open().unwrap();
    assert_eq!([reply.sent_at(), reply.stored_at()].map(crate::epoch_ms), [1_000, 2_000]);
}
