//! Sends: the hot path. A plain one waits only if it creates its topic.

use std::rc::Rc;

use kerolox_admin::check_topic;
use kerolox_broker::{
    Actions, Deduplication, Destination, Error, Hold, MAX_APPEND_BYTES, Place, Placed, Sender,
    Setting, Turn,
};
use kerolox_wire::code::response;
use kerolox_wire::names::{self, AUTO_CREATE_TOPIC, RETRY_PREFIX};
use kerolox_wire::send::{SendRequest, Stored};
use kerolox_wire::{Encoding, Frame, FrameWriter, Head, Refusal, batch};

use crate::session::Session;
use kerolox_messaging::{FORMAT, Refused, SenderInTurn, Sighting, attributes, intake, stored};

struct Target {
    /// With its number in the topic.
    queue: (Place, u32),
    deduplication: Option<Deduplication>,
}

impl Session {
    #[inline]
    pub async fn send(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let request = SendRequest::parse(frame.fields)?;
        self.with_caller(|caller| check_topic(caller, Actions::PUB, request.topic))?;
        self.sends.update(|count| count + 1);
        self.check_size(frame.body)?;
        if request.topic.starts_with(RETRY_PREFIX) {
            return Box::pin(self.send_own_retry(frame, request)).await;
        }
        let Target { queue, deduplication } = match self.choose_queue(&request)? {
            Some(target) => target,
            None => Box::pin(self.create_topic(&request)).await?,
        };
        match deduplication {
            Some(rule) => Box::pin(self.store_once(frame, &request, queue, rule)).await,
            None if request.batch => self.store_batch(frame, &request, queue),
            None => self.store(frame, &request, queue, None),
        }
    }

    #[inline]
    pub fn check_size(&self, body: &[u8]) -> Result<(), Refused> {
        let (length, limit) = (body.len(), self.messaging.settings.max_message_bytes);
        let refusal = || {
            Refused::illegal(format!("the body has {length} bytes, and maxMessageSize is {limit}"))
        };
        (length <= limit).then_some(()).ok_or_else(refusal)
    }

    #[inline]
    pub fn store(
        self: &Rc<Self>,
        frame: &Frame,
        request: &SendRequest,
        (place, queue_id): (Place, u32),
        turn: Option<Turn>,
    ) -> Result<(), Refused> {
        let properties = &mut *self.properties.borrow_mut();
        let hold =
            intake::admit(request, request.properties, &self.messaging.settings, properties)?;
        let message = batch::Member { flag: request.flag, body: frame.body, properties };
        let record = intake::record(request, (queue_id, self.hosts), message, hold);
        let sender = match hold {
            None | Some(Hold::Staged) => self.clone(),
            Some(Hold::Timer { due_ms }) => self.timed_sender(request.topic, due_ms, properties),
            Some(Hold::Transaction { .. }) => {
                self.answer_for_transactions(properties)?;
                self.clone()
            }
        };
        let sender = match turn {
            Some(_turn) => Rc::new(SenderInTurn { sender, _turn }),
            None => sender,
        };
        let ticket = (sender, Ticket::pack(frame.head, queue_id));
        self.messaging.broker.append(Destination { place, format: FORMAT, hold }, ticket, |out| {
            record.write(out);
            Ok(())
        })
    }

    /// The connection waits for the search, which keeps its sends in order, but not for the write.
    async fn store_once(
        self: &Rc<Self>,
        frame: &Frame<'_>,
        request: &SendRequest<'_>,
        queue: (Place, u32),
        rule: Deduplication,
    ) -> Result<(), Refused> {
        if request.batch {
            return Err(Refused::illegal("a topic that removes repeats takes no batches"));
        }
        let first = match self.messaging.look_for_repeat(request, rule).await? {
            Sighting::First(turn) => return self.store(frame, request, queue, turn),
            Sighting::Repeats(first) => first,
        };
        let record = stored::record(&first)?;
        let sender = match first.hold {
            Some(Hold::Timer { due_ms }) => {
                self.timed_sender(request.topic, due_ms, record.properties)
            }
            _ => self.clone(),
        };
        sender.appended(Ticket::pack(frame.head, record.queue_id), Ok(stored::placed(&record)));
        Ok(())
    }

    fn store_batch(
        self: &Rc<Self>,
        frame: &Frame,
        request: &SendRequest,
        (place, queue_id): (Place, u32),
    ) -> Result<(), Refused> {
        let properties = &mut *self.properties.borrow_mut();
        let ticket = (self.clone() as Rc<dyn Sender>, Ticket::pack(frame.head, queue_id));
        self.messaging.broker.append(Destination { place, format: FORMAT, hold: None }, ticket, |out| {
            let start = out.len();
            for member in batch::iter(frame.body) {
                let member = member.ok_or_else(|| Refused::illegal("the batch is malformed"))?;
                if intake::admit(request, member.properties, &self.messaging.settings, properties)?
                    .is_some()
                {
                    return Err(Refused::illegal("a batch cannot be delayed or transactional"));
                }
                let message = batch::Member { properties, ..member };
                intake::record(request, (queue_id, self.hosts), message, None).write(out);
                if out.len() - start > MAX_APPEND_BYTES {
                    return Err(Refused::illegal(
                        "the batch would take over 16 MiB to store; send fewer messages in each",
                    ));
                }
            }
            if out.len() == start { Err(Refused::illegal("the batch is empty")) } else { Ok(()) }
        })
    }

    /// `None` if there is no such topic. Like Apache, this leaves write permission to the routes, so
    /// that closing a topic fails no send from a producer that has yet to hear.
    #[inline]
    fn choose_queue(&self, request: &SendRequest) -> Result<Option<Target>, Refused> {
        let catalog = self.messaging.broker.catalog();
        let Some(topic) = catalog.topic(request.topic) else { return Ok(None) };
        let any = || (self.sends.get() % u64::from(topic.settings.write_queues.max(1))) as u32;
        let queue_id = u32::try_from(request.queue_id).unwrap_or_else(|_| any());
        if queue_id >= topic.settings.queues() {
            return Err(Refused::no_queue(request.topic, queue_id));
        }
        Ok(Some(Target {
            queue: (topic.places[queue_id as usize], queue_id),
            deduplication: topic.settings.deduplication,
        }))
    }

    async fn create_topic(&self, request: &SendRequest<'_>) -> Result<Target, Refused> {
        names::check_topic(request.topic).map_err(Refusal::from)?;
        let (broker, settings) = (&self.messaging.broker, &self.messaging.settings);
        let most_queues = match str::from_utf8(request.default_topic).unwrap_or_default() {
            _ if request.topic == AUTO_CREATE_TOPIC => None,
            AUTO_CREATE_TOPIC => (self.messaging.in_force(Setting::CreatesTopics) != 0)
                .then_some(settings.default_topic_queues),
            other => broker
                .catalog()
                .topic(other)
                .filter(|t| t.settings.template)
                .map(|t| t.settings.write_queues),
        };
        let most_queues = most_queues.ok_or_else(|| Refused::no_topic(request.topic))?;
        let queues = u32::try_from(request.default_queues).unwrap_or(0).min(most_queues).max(1);
        broker.ensure_topic(request.topic, attributes::new_topic(request.topic, queues)).await?;
        self.choose_queue(request)?.ok_or_else(|| Refused::no_topic(request.topic))
    }

    /// `finish` may add fields to the reply for a send that was stored.
    #[inline]
    pub fn answer_send(
        &self,
        ticket: u64,
        result: Result<Placed, &Error>,
        finish: impl FnOnce(FrameWriter, Placed),
    ) {
        let (request, queue_id) = Ticket::unpack(ticket);
        match result {
            Ok(placed @ Placed { first_offset, first_handle, messages }) => {
                let handles = first_handle.0..first_handle.0 + u64::from(messages);
                let stored =
                    Stored { store_host: self.hosts.store, handles, queue_id, first_offset };
                self.reply(request, response::SUCCESS, |frame| finish(stored.write(frame), placed));
            }
            Err(error) => self.refuse(request, &error.clone().into()),
        }
    }
}

/// All that a send's reply needs of its request, in the one word that the broker keeps for it.
struct Ticket;

impl Ticket {
    const BINARY: u64 = 1 << 31;
    const ONE_WAY: u64 = 1 << 30;

    fn pack(request: Head, queue_id: u32) -> u64 {
        let bit = |bit, set: bool| if set { bit } else { 0 };
        u64::from(request.opaque as u32) << 32
            | bit(Self::BINARY, request.encoding == Encoding::Binary)
            | bit(Self::ONE_WAY, request.is_one_way())
            | u64::from(queue_id)
    }

    fn unpack(word: u64) -> (Head, u32) {
        let encoding = if word & Self::BINARY == 0 { Encoding::Json } else { Encoding::Binary };
        let request = Head::request(encoding, 0, (word >> 32) as i32);
        let request = if word & Self::ONE_WAY == 0 { request } else { request.one_way() };
        (request, (word & (Self::ONE_WAY - 1)) as u32)
    }
}

impl Sender for Session {
    fn appended(&self, ticket: u64, result: Result<Placed, &Error>) {
        self.answer_send(ticket, result, |frame, _| frame.finish(&[]));
    }
}
