//! Load over gRPC, in the calls that the official clients make: one message to a send, and one to an
//! acknowledgement.

mod channel;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use h2::SendStream;
use kerolox_proto::framing::frame;
use kerolox_proto::*;

pub use channel::{Channel, Replies, check};

const PER_RECEIVE: i32 = 32;

/// A message as the Java client would send it.
pub fn message(topic: &str, body: Bytes) -> Message {
    let system = SystemProperties {
        tag: Some("load".to_owned()),
        message_id: format!("01{:032X}", fastrand::u128(..)),
        message_type: message_type::NORMAL,
        body_encoding: encoding::IDENTITY,
        born_timestamp: Some(Time::from_ms(1_800_000_000_000)),
        born_host: "loadgen".to_owned(),
        ..SystemProperties::default()
    };
    let topic = Some(Resource::named(topic));
    Message { topic, system_properties: Some(system), body, ..Message::default() }
}

/// A simple consumer's, which waits up to a second.
pub fn receive_request(group: &str, topic: &str) -> ReceiveMessageRequest {
    let queue = MessageQueue { topic: Some(Resource::named(topic)), id: -1, ..Default::default() };
    ReceiveMessageRequest {
        group: Some(Resource::named(group)),
        message_queue: Some(queue),
        filter_expression: Some(FilterExpression {
            kind: filter_kind::TAG,
            expression: "*".into(),
        }),
        batch_size: PER_RECEIVE,
        invisible_duration: Some(Time::from_ms(600_000)),
        long_polling_timeout: Some(Time::from_ms(1_000)),
        ..ReceiveMessageRequest::default()
    }
}

impl Channel {
    pub async fn send(&self, messages: Vec<Message>) -> Result<SendMessageResponse> {
        self.call("SendMessage", &SendMessageRequest { messages }).await
    }

    pub async fn receive(&self, request: &ReceiveMessageRequest) -> Result<Vec<Message>> {
        let (mut replies, mut messages) =
            (self.start("ReceiveMessage", frame(request)).await?, Vec::new());
        while let Some(ReceiveMessageResponse { status, message, .. }) = replies.next().await? {
            if status.as_ref().is_some_and(|it| it.code != code::MESSAGE_NOT_FOUND) {
                check(&status)?;
            }
            messages.extend(message);
        }
        Ok(messages)
    }

    pub async fn acknowledge(&self, group: &str, message: &Message) -> Result<()> {
        let system = message.system_properties.as_ref().context("a message has no properties")?;
        let entry = AckMessageEntry {
            message_id: system.message_id.clone(),
            receipt_handle: system.receipt_handle().to_owned(),
        };
        let (group, topic) = (Some(Resource::named(group)), message.topic.clone());
        let request = AckMessageRequest { group, topic, entries: vec![entry] };
        check(&self.call::<AckMessageResponse>("AckMessage", &request).await?.status)
    }

    /// Returns the broker's settings, and the stream, which lasts as long as the client does.
    pub async fn introduce(
        &self,
        settings: Settings,
    ) -> Result<(Settings, (SendStream<Bytes>, Replies))> {
        let mut lasting = self.clone();
        lasting.headers.remove("grpc-timeout");
        let (response, mut requests) = lasting.open("Telemetry").await?;
        let command = TelemetryCommand { settings: Some(settings), ..Default::default() };
        requests.send_data(frame(&command).into(), false)?;
        let mut replies = Replies::of(response).await?;
        let reply = replies.next::<TelemetryCommand>().await?.and_then(|it| it.settings);
        Ok((reply.context("the broker has sent no settings")?, (requests, replies)))
    }
}

/// A producer and a simple consumer of one topic, which has nothing in it yet.
pub struct Pair {
    producer: Channel,
    consumer: Channel,
    _telemetry: (SendStream<Bytes>, Replies),
    topic: String,
    body: Bytes,
    /// The ids that have been sent and not yet received.
    unread: RefCell<HashSet<String>>,
}

impl Pair {
    /// The group has the topic's name.
    pub async fn start(address: SocketAddr, topic: &str, body_bytes: usize) -> Result<Self> {
        let (producer, consumer) =
            (Channel::connect(address).await?, Channel::connect(address).await?);
        let request = receive_request(topic, topic);
        let entry = SubscriptionEntry {
            topic: request.group.clone(),
            expression: request.filter_expression.clone(),
        };
        let subscription = Subscription {
            group: request.group.clone(),
            subscriptions: vec![entry],
            ..Default::default()
        };
        let settings = Settings {
            client_type: Some(client_type::SIMPLE_CONSUMER),
            subscription: Some(subscription),
            ..Settings::default()
        };
        let (_, _telemetry) = consumer.introduce(settings).await?;
        // This fixes where the group starts.
        ensure!(consumer.receive(&request).await?.is_empty(), "the topic is not empty");
        let body = std::iter::repeat_with(|| fastrand::u8(..)).take(body_bytes).collect();
        Ok(Self {
            producer,
            consumer,
            _telemetry,
            topic: topic.to_owned(),
            body,
            unread: RefCell::default(),
        })
    }

    pub async fn send(&self, count: u64, in_flight: usize) -> Result<()> {
        let left = Cell::new(count);
        let sender = async || {
            while left.get() > 0 {
                left.update(|left| left - 1);
                let response =
                    self.producer.send(vec![message(&self.topic, self.body.clone())]).await?;
                check(&response.status)?;
                self.unread
                    .borrow_mut()
                    .extend(response.entries.into_iter().map(|it| it.message_id));
            }
            anyhow::Ok(())
        };
        FuturesUnordered::from_iter((0..in_flight).map(|_| sender())).try_collect().await
    }

    /// Receives and acknowledges all that has been sent, and returns how many that was. It fails on any other
    /// message, and on one that comes twice.
    pub async fn consume(&self, receivers: usize) -> Result<u64> {
        let (count, request) =
            (self.unread.borrow().len(), receive_request(&self.topic, &self.topic));
        let heartbeat = HeartbeatRequest {
            group: request.group.clone(),
            client_type: client_type::SIMPLE_CONSUMER,
        };
        check(&self.consumer.call::<StatusResponse>("Heartbeat", &heartbeat).await?.status)?;
        let asking = Cell::new(0);
        let receiver = async || {
            let mut empty_answers = 0;
            // One that asked when nothing was left would wait, and idle time would be measured.
            while self.unread.borrow().len() > asking.get() * PER_RECEIVE as usize {
                asking.update(|count| count + 1);
                let messages = self.consumer.receive(&request).await?;
                asking.update(|count| count - 1);
                empty_answers = if messages.is_empty() { empty_answers + 1 } else { 0 };
                ensure!(empty_answers < 10, "{} messages never came", self.unread.borrow().len());
                for Message { system_properties, body, .. } in &messages {
                    let id = system_properties.as_ref().map_or("", |it| &it.message_id);
                    ensure!(
                        self.unread.borrow_mut().remove(id) && *body == self.body,
                        "{id} was not expected"
                    );
                }
                try_join_all(messages.iter().map(|it| self.consumer.acknowledge(&self.topic, it)))
                    .await?;
            }
            Ok(())
        };
        FuturesUnordered::from_iter((0..receivers).map(|_| receiver())).try_collect::<()>().await?;
        Ok(count as u64)
    }
}
