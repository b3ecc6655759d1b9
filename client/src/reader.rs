//! Reading one queue in order.

use std::time::Duration;

use kerolox_wire::code::{request, response};
use kerolox_wire::names::TOOLS_GROUP;
use kerolox_wire::pull::{self, PullReply, PullRequest, TAG_EXPRESSION};
use kerolox_wire::{Frame, FrameWriter, Refusal, properties, record};

use crate::{Client, Delivery, Error, Queue};

const WAIT: Duration = Duration::from_secs(15);
const MESSAGES_PER_PULL: u32 = 32;

/// Where to start when the group has no offset, or there is no group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Beginning,
    End,
}

/// It uses a group's offsets but does not join the group, so it takes no queue from its members.
pub struct Reader {
    client: Client,
    queue: Queue,
    group: Option<String>,
    tags: String,
    offset: u64,
}

impl Client {
    /// `tags` is `*`, or tags joined by `||`.
    pub async fn reader(
        &self,
        queue: Queue,
        group: Option<&str>,
        tags: &str,
        start: Start,
    ) -> Result<Reader, Error> {
        let (client, group, tags) = (self.clone(), group.map(str::to_owned), tags.to_owned());
        let mut reader = Reader { client, queue, group, tags, offset: 0 };
        reader.offset = match (reader.stored_offset().await?, start) {
            (Some(offset), _) => offset,
            (None, Start::Beginning) => reader.ask_offset(request::GET_MIN_OFFSET).await?,
            (None, Start::End) => reader.ask_offset(request::GET_MAX_OFFSET).await?,
        };
        Ok(reader)
    }
}

impl Reader {
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// The next messages. At the end of the queue it returns none, or with `wait` waits for some.
    pub async fn next(&mut self, wait: bool) -> Result<Vec<Delivery>, Error> {
        let patience = if wait { WAIT } else { Duration::ZERO };
        loop {
            let request = PullRequest {
                group: self.group(),
                topic: &self.queue.topic,
                queue_id: self.queue.id,
                offset: self.offset as i64,
                max_messages: MESSAGES_PER_PULL,
                max_bytes: None,
                commit_offset: None,
                wait_ms: patience.as_millis() as u64,
                expression: Some(&self.tags),
                expression_type: TAG_EXPRESSION,
                subscription_version: 0,
            };
            let write = |frame: FrameWriter| request.write(frame).finish(&[]);
            let connection = self.client.connection(&self.queue.address).await?;
            let pulled =
                connection.call(request::PULL_MESSAGE, patience, write, |reply| self.read(reply));
            let (reply, deliveries) = pulled.await?;
            self.offset = reply.next_offset;
            if !deliveries.is_empty() || !wait && reply.next_offset >= reply.max_offset {
                return Ok(deliveries);
            }
        }
    }

    /// Records that the group is done with everything returned so far. Without a group, does nothing.
    pub async fn commit(&self) -> Result<(), Error> {
        if self.group.is_none() {
            return Ok(());
        }
        let write = |frame: FrameWriter| {
            self.name_queue(frame).number("commitOffset", self.offset).finish(&[])
        };
        self.client
            .call(&self.queue.address, request::UPDATE_CONSUMER_OFFSET, write, |_| Ok(()))
            .await
    }

    fn read(&self, reply: &Frame) -> Result<(PullReply, Vec<Delivery>), Error> {
        use response::{PULL_NOT_FOUND, PULL_OFFSET_MOVED, PULL_RETRY_IMMEDIATELY, SUCCESS};
        if ![SUCCESS, PULL_NOT_FOUND, PULL_RETRY_IMMEDIATELY, PULL_OFFSET_MOVED]
            .contains(&reply.head.code)
        {
            return Err(Refusal::from_reply(reply).into());
        }
        // Brokers filter by hash, so an unwanted tag can get through.
        let wanted: Vec<_> = pull::tags(&self.tags).map(str::as_bytes).collect();
        let mut deliveries = Vec::new();
        for record in record::iter(reply.body) {
            let record = record.ok_or_else(|| Error::bad_reply("a record is malformed"))?;
            let tag = properties::get(record.properties, properties::TAGS);
            if wanted.is_empty() || tag.is_some_and(|tag| wanted.contains(&tag)) {
                deliveries.push(Delivery::from_record(&record)?);
            }
        }
        Ok((PullReply::parse(reply.fields)?, deliveries))
    }

    async fn stored_offset(&self) -> Result<Option<u64>, Error> {
        if self.group.is_none() {
            return Ok(None);
        }
        match self.ask_offset(request::QUERY_CONSUMER_OFFSET).await {
            Err(error) if error.has_code(response::QUERY_NOT_FOUND) => Ok(None),
            offset => offset.map(Some),
        }
    }

    async fn ask_offset(&self, code: i32) -> Result<u64, Error> {
        let write = |frame: FrameWriter| {
            self.name_queue(frame).boolean("setZeroIfNotFound", false).finish(&[])
        };
        self.client
            .call(&self.queue.address, code, write, |reply| Ok(reply.fields.value("offset")?))
            .await
    }

    fn name_queue<'out>(&self, frame: FrameWriter<'out>) -> FrameWriter<'out> {
        frame
            .text("consumerGroup", self.group())
            .text("topic", &self.queue.topic)
            .number("queueId", self.queue.id)
    }

    fn group(&self) -> &str {
        self.group.as_deref().unwrap_or(TOOLS_GROUP)
    }
}
