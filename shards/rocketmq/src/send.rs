//! Sends: the hot path. Nothing here allocates, or waits once the topic exists.

use std::rc::Rc;

use kerolox_broker::{Error, MAX_APPEND_BYTES, Place, Placed, Sender, TopicSettings};
use kerolox_wire::code::response;
use kerolox_wire::names::{self, AUTO_CREATE_TOPIC};
use kerolox_wire::record::{NewRecord, sys_flag};
use kerolox_wire::send::{SendRequest, Stored};
use kerolox_wire::{Encoding, Frame, Head, Refusal, batch, properties};

use crate::format::FORMAT;
use crate::session::{Refused, Session};

impl Session {
    #[inline]
    pub async fn send(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let request = SendRequest::parse(frame.fields)?;
        self.sends.update(|count| count + 1);
        let limit = self.front.settings.max_message_bytes;
        if frame.body.len() > limit {
            let length = frame.body.len();
            return Err(illegal(format!(
                "the body has {length} bytes, and maxMessageSize is {limit}"
            )));
        }
        let (place, queue_id) = match self.choose_queue(&request)? {
            Some(queue) => queue,
            None => Box::pin(self.create_topic(&request)).await?,
        };
        let ticket = (self.clone() as Rc<dyn Sender>, Ticket::pack(frame.head, queue_id));
        self.front.broker.append(place, FORMAT, ticket, |out| {
            if request.batch {
                return self.write_batch(&request, queue_id, frame.body, out);
            }
            let message = batch::Member {
                flag: request.flag,
                body: frame.body,
                properties: request.properties,
            };
            self.write_record(&request, queue_id, message, out)
        })
    }

    /// `None` if there is no such topic. Like Apache, this leaves write permission to the routes, so
    /// that closing a topic fails no send from a producer that has yet to hear.
    #[inline]
    fn choose_queue(&self, request: &SendRequest) -> Result<Option<(Place, u32)>, Refused> {
        let catalog = self.front.broker.catalog();
        let Some(topic) = catalog.topic(request.topic) else { return Ok(None) };
        let any = || (self.sends.get() % u64::from(topic.settings.write_queues.max(1))) as u32;
        let queue_id = u32::try_from(request.queue_id).unwrap_or_else(|_| any());
        if queue_id >= topic.settings.queues() {
            return Err(Refused::no_queue(request.topic, queue_id));
        }
        Ok(Some((topic.places[queue_id as usize], queue_id)))
    }

    async fn create_topic(&self, request: &SendRequest<'_>) -> Result<(Place, u32), Refused> {
        names::check_topic(request.topic).map_err(Refusal::from)?;
        let (broker, settings) = (&self.front.broker, &self.front.settings);
        let most_queues = match str::from_utf8(request.default_topic).unwrap_or_default() {
            _ if request.topic == AUTO_CREATE_TOPIC => None,
            AUTO_CREATE_TOPIC => {
                settings.auto_create_topics.then_some(settings.default_topic_queues)
            }
            other => broker
                .catalog()
                .topic(other)
                .filter(|t| t.settings.template)
                .map(|t| t.settings.write_queues),
        };
        let most_queues = most_queues.ok_or_else(|| Refused::no_topic(request.topic))?;
        let queues = u32::try_from(request.default_queues).unwrap_or(0).min(most_queues).max(1);
        broker.ensure_topic(request.topic, TopicSettings::with_queues(queues)).await?;
        self.choose_queue(request)?.ok_or_else(|| Refused::no_topic(request.topic))
    }

    fn write_batch(
        &self,
        request: &SendRequest,
        queue_id: u32,
        body: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Refused> {
        let start = out.len();
        for member in batch::iter(body) {
            let member = member.ok_or_else(|| illegal("the batch is malformed"))?;
            self.write_record(request, queue_id, member, out)?;
            if out.len() - start > MAX_APPEND_BYTES {
                return Err(illegal(
                    "the batch would take over 16 MiB to store; send fewer messages in each",
                ));
            }
        }
        if out.len() == start { Err(illegal("the batch is empty")) } else { Ok(()) }
    }

    #[inline]
    fn write_record(
        &self,
        request: &SendRequest,
        queue_id: u32,
        message: batch::Member,
        out: &mut Vec<u8>,
    ) -> Result<(), Refused> {
        let transaction = request.sys_flag & sys_flag::TRANSACTION;
        if [sys_flag::TRANSACTION_PREPARED, sys_flag::TRANSACTION_ROLLED_BACK]
            .contains(&transaction)
        {
            return Err(not_yet("transactional"));
        }
        if request.sys_flag & sys_flag::WRAPPED_BATCH != 0 {
            return Err(illegal("wrapped batches are not supported"));
        }
        let mut properties = self.properties.borrow_mut();
        stored_properties(message.properties, &self.front.settings.cluster, &mut properties)?;
        let record = NewRecord {
            queue_id,
            flag: message.flag,
            sys_flag: request.sys_flag,
            born_ms: request.born_ms,
            born_host: self.connection.peer,
            store_host: self.store_host,
            reconsume_times: request.reconsume_times,
            body: message.body,
            topic: request.topic,
            properties: &properties,
        };
        record.write(out);
        Ok(())
    }
}

/// The producer's properties, with those that the broker owns set right.
#[inline]
fn stored_properties(sent: &[u8], cluster: &str, stored: &mut Vec<u8>) -> Result<(), Refused> {
    use properties::{
        CLUSTER, DELAY, POP_CK, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS, TRAN_MSG,
        UNIQ_KEY,
    };

    stored.clear();
    let mut has_id = false;
    for (name, value) in properties::iter(sent) {
        match name {
            CLUSTER | POP_CK => continue,
            UNIQ_KEY => has_id = true,
            // Delivering these at once would be wrong, and nobody would be told.
            DELAY if value != b"0" && !value.starts_with(b"-") => return Err(not_yet("delayed")),
            TIMER_DELAY_MS | TIMER_DELAY_SEC | TIMER_DELIVER_MS => return Err(not_yet("timed")),
            TRAN_MSG if value.eq_ignore_ascii_case(b"true") => {
                return Err(not_yet("transactional"));
            }
            _ => {}
        }
        properties::push(stored, name, value);
    }
    if !has_id {
        properties::push(stored, UNIQ_KEY, &properties::unique_id(fastrand::u128(..)));
    }
    properties::push(stored, CLUSTER, cluster.as_bytes());
    if stored.len() > properties::MAX_BYTES {
        let (length, limit) = (stored.len(), properties::MAX_BYTES);
        *stored = Vec::new();
        return Err(illegal(format!(
            "the properties take {length} bytes, and the limit is {limit}"
        )));
    }
    Ok(())
}

#[cold]
fn illegal(remark: impl ToString) -> Refused {
    Refused::new(response::MESSAGE_ILLEGAL, remark)
}

fn not_yet(kind: &str) -> Refused {
    illegal(format!("{kind} messages are not supported yet"))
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
        let (request, queue_id) = Ticket::unpack(ticket);
        match result {
            Ok(Placed { first_offset, first_handle, messages }) => {
                let handles = first_handle.0..first_handle.0 + u64::from(messages);
                let stored =
                    Stored { store_host: self.store_host, handles, queue_id, first_offset };
                self.reply(request, response::SUCCESS, |frame| stored.write(frame).finish(&[]));
            }
            Err(error) => self.refuse(request, &error.clone().into()),
        }
    }
}
