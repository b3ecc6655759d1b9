//! Sends.

use std::sync::Arc;

use bytes::Bytes;
use kerolox_broker::{Actions, Deduplication, Destination, Error, Hold, Placed, Storing, Topic};
use kerolox_client::OrderKey;
use kerolox_messaging::{FORMAT, Refused, Sighting, intake, stored};
use kerolox_proto::framing::frame;
use kerolox_proto::{SendMessageResponse, SendResultEntry, Status, code};
use kerolox_wire::batch::Member;
use kerolox_wire::names;
use kerolox_wire::send::SendRequest;

use crate::calls::Call;
use crate::incoming::{self, Incoming, MAX_ENVELOPE_BYTES};
use crate::status::{Failed, require};
use crate::transport::Input;

/// A message that the broker will take.
struct Admitted {
    message: Incoming,
    properties: Vec<u8>,
    hold: Option<Hold>,
    queue_id: u32,
}

/// What is kept of a message until it is stored.
struct Awaited {
    id: String,
    hold: Option<Hold>,
    /// A timed message's.
    properties: Vec<u8>,
}

impl From<Admitted> for Awaited {
    fn from(Admitted { message, properties, hold, .. }: Admitted) -> Self {
        Self { id: message.id, hold, properties: hold.map(|_| properties).unwrap_or_default() }
    }
}

impl Call {
    /// A request's messages are all checked before any is stored, and keep their order.
    pub async fn send(&mut self, input: &mut Input) -> Result<Vec<u8>, Failed> {
        let limit = self.session.messaging.settings.max_message_bytes + MAX_ENVELOPE_BYTES;
        let (topic, admitted) = self.admit(input.only(limit).await?)?;
        self.drop_headers();
        let mut entries = Vec::with_capacity(admitted.len());
        if let Some(rule) = topic.settings.deduplication {
            for one in admitted {
                entries.push(Box::pin(self.store_once(&topic, one, rule)).await?);
            }
        } else {
            let mut storing = Vec::with_capacity(admitted.len());
            for one in admitted {
                storing.push((self.store(&topic, &one)?, Awaited::from(one)));
            }
            for (storing, one) in storing {
                let placed = storing.await?;
                entries.push(self.entry(&topic, one, placed));
            }
        }
        Ok(frame(&SendMessageResponse { status: Some(Status::ok()), entries }))
    }

    fn admit(&self, request: Bytes) -> Result<(Arc<Topic>, Vec<Admitted>), Failed> {
        let (session, messaging) = (&self.session, &self.session.messaging);
        let messages = incoming::split(request)?;
        let (mut topic, mut admitted) = (None, Vec::with_capacity(messages.len()));
        let mut room_bytes = messaging.settings.max_message_bytes;
        // By chance, since a turn that several topics shared could pass over some queues of each for ever.
        let draw = fastrand::u32(..);
        for encoded in messages {
            let message = incoming::decode(encoded)?;
            let name = self.topic(&message.topic, Actions::PUB)?;
            let topic = match &topic {
                Some(topic) => topic,
                None => topic.insert(self.writable_topic(name)?),
            };
            require(*topic.name == *name, code::MESSAGE_CORRUPTED, "a send has one topic")?;
            let message = Incoming::of(message, room_bytes, &session.holdings)?;
            let mut properties = Vec::with_capacity(message.properties.capacity());
            room_bytes -= message.body.len();
            let request = request_for(topic, &message);
            let hold =
                intake::admit(&request, &message.properties, &messaging.settings, &mut properties)?;
            let queue_id = match &*message.group {
                "" => draw % topic.settings.write_queues,
                group => queue_of(group, topic.settings.write_queues),
            };
            admitted.push(Admitted { message, properties, hold, queue_id });
        }
        let topic =
            topic.ok_or_else(|| Failed::new(code::MESSAGE_CORRUPTED, "there is no message"))?;
        if admitted.iter().any(|it| matches!(it.hold, Some(Hold::Transaction { .. }))) {
            self.answer_for_transactions(&*self.client()?, [&*topic.name])?;
        }
        session.has_sent.set(true);
        Ok((topic, admitted))
    }

    /// Like Apache, this leaves write permission to the routes.
    fn writable_topic(&self, name: &str) -> Result<Arc<Topic>, Failed> {
        let (messaging, settings) = (&self.session.messaging, &self.session.messaging.settings);
        require(
            !names::is_internal(name, &settings.cluster, &settings.broker_name),
            code::ILLEGAL_TOPIC,
            format_args!("only the broker writes to {name}"),
        )?;
        let topic = messaging.topic(name)?;
        if topic.settings.write_queues == 0 {
            return Err(Refused::no_queue(name, 0).into());
        }
        Ok(topic)
    }

    fn store(&self, topic: &Topic, one: &Admitted) -> Result<Storing, Error> {
        let (&Admitted { ref message, ref properties, hold, queue_id }, session) =
            (one, &self.session);
        let member = Member { flag: 0, body: &message.body, properties };
        let request = request_for(topic, message);
        let record = intake::record(&request, (queue_id, session.hosts), member, hold);
        let destination =
            Destination { place: topic.places[queue_id as usize], format: FORMAT, hold };
        session.messaging.broker.store(destination, |out| record.write(out))
    }

    async fn store_once(
        &self,
        topic: &Topic,
        mut one: Admitted,
        rule: Deduplication,
    ) -> Result<SendResultEntry, Failed> {
        let (session, request) = (&self.session, request_for(topic, &one.message));
        // One search at a time keeps the connection's sends in order.
        let searching = session.searching.clone().take(1).await;
        let placed = match session.messaging.look_for_repeat(&request, rule).await? {
            Sighting::First(_turn) => {
                let storing = self.store(topic, &one)?;
                drop(searching);
                storing.await?
            }
            Sighting::Repeats(first) => {
                let record = stored::record(&first)?;
                (one.hold, one.properties) = (first.hold, record.properties.to_vec());
                stored::placed(&record)
            }
        };
        Ok(self.entry(topic, one.into(), placed))
    }

    fn entry(&self, topic: &Topic, one: Awaited, placed: Placed) -> SendResultEntry {
        let mut entry = SendResultEntry {
            status: Some(Status::ok()),
            message_id: one.id,
            offset: placed.first_offset as i64,
            ..SendResultEntry::default()
        };
        match one.hold {
            Some(Hold::Timer { due_ms }) => {
                let handle =
                    self.session.messaging.recall_handle(&topic.name, due_ms, &one.properties);
                entry.recall_handle = handle.encode(placed.first_handle);
            }
            Some(Hold::Transaction { .. }) => {
                entry.transaction_id = self.session.transaction_id(placed.first_handle.0)
            }
            None | Some(Hold::Staged) => {}
        }
        entry
    }
}

fn request_for<'a>(topic: &'a Topic, message: &'a Incoming) -> SendRequest<'a> {
    let (born_ms, properties) = (message.born_ms, &message.properties[..]);
    SendRequest { topic: &topic.name, born_ms, properties, ..SendRequest::default() }
}

/// The queue that Apache's proxy picks: a jump consistent hash, in Guava's arithmetic, of Java's hash code.
fn queue_of(group: &str, queues: u32) -> u32 {
    let (mut state, mut queue) = (i64::from(group.java_hash_code()) as u64, 0);
    loop {
        state = state.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        let draw = f64::from(((state >> 33) as i32).wrapping_add(1)) / f64::from(1_u32 << 31);
        match u32::try_from((f64::from(queue + 1) / draw) as i32) {
            Ok(next) if next < queues => queue = next,
            _ => return queue,
        }
    }
}
