//! Pulls, short and long.

use std::rc::Rc;
use std::sync::Arc;

use kerolox_broker::{Filter, Found, Limits, Place, Pull, Pulled, TagFilter};
use kerolox_messaging::{MAX_BYTES, MAX_RECORDS};
use kerolox_wire::code::response;
use kerolox_wire::pull::{PullReply, PullRequest, SQL_EXPRESSION, WANTS_MORE_FIELD};
use kerolox_wire::{Frame, Head};

use crate::answering::length_of;
use crate::session::Session;
use kerolox_messaging::Refused;
use kerolox_messaging::filter::{self, RequestFilter};

const MAX_WANTED_RECORDS: u32 = 256;
/// A consumer with this many messages to go is reading a backlog, which a slave may serve.
const BACKLOG_MESSAGES: u64 = 4_096;

impl Session {
    pub async fn pull(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let request = PullRequest::parse(frame.fields)?;
        let group = self.messaging.consuming_group(request.group).await?;
        let topic = self.messaging.readable_topic(request.topic)?;
        let place = topic.readable_places().get(request.queue_id as usize).copied();
        let place = place.ok_or_else(|| Refused::no_queue(request.topic, request.queue_id))?;
        let filter = self.pull_filter(&request, group.settings.may_broadcast)?;
        if let Some(offset) = request.commit_offset {
            self.messaging.broker.commit_soon(place, group.id, offset);
        }
        let wants_more = request.max_messages > MAX_RECORDS
            && frame.fields.get(WANTS_MORE_FIELD) == Some(b"true");
        let limits = Limits {
            records: request.max_messages.min(if wants_more {
                MAX_WANTED_RECORDS
            } else {
                MAX_RECORDS
            }),
            bytes: request.max_bytes.unwrap_or(MAX_BYTES).min(MAX_BYTES) as usize,
        };

        let (head, offset, wait_ms) = (frame.head, request.offset, request.wait_ms);
        let pull = Pull {
            peer: self.peer,
            group: group.id,
            offset,
            filter: TagFilter::default(),
            limits,
            wait_ms,
        };
        let subscriber = request
            .expression
            .is_none()
            .then(|| (request.group.to_owned(), request.topic.to_owned()));
        self.later(head, async move |session| {
            let broker = &session.messaging.broker;
            let mut pulled = filter::pull(broker, place, pull, &filter).await?;
            // What was passed over under a subscription that has changed since must be looked at again.
            let current = subscriber.and_then(|(group, topic)| broker.subscription(&group, &topic));
            if *filter != Filter::default()
                && current.is_some_and(|current| current.filter.as_ref() != Ok(&*filter))
            {
                pulled.found = pulled.found.map(|_| Found::new(offset as u64, limits));
            }
            session.answer_pull(head, (place, offset), pulled);
            Ok(())
        })
    }

    fn pull_filter(
        &self,
        request: &PullRequest,
        may_broadcast: bool,
    ) -> Result<RequestFilter, Refused> {
        let PullRequest { group, topic, .. } = *request;
        if let Some(expression) = request.expression {
            return self.parse_filter(request.expression_type, expression);
        }
        let subscription = self.messaging.broker.subscription(group, topic).ok_or_else(|| {
            let remark = format!("no heartbeat has subscribed the group {group} to {topic}");
            Refused::new(response::SUBSCRIPTION_NOT_EXIST, remark)
        })?;
        if subscription.broadcast && !may_broadcast {
            return Err(Refused::forbidden(format!("the group {group} may not broadcast")));
        }
        if request.subscription_version <= subscription.version {
            return subscription.filter.map(RequestFilter::Own).map_err(unparsable);
        }
        // Java's pulls overtake its heartbeats on every rebalance, and refusing one costs it 3 s.
        // Clients check tags again, so for those it is safe to send everything meanwhile.
        if request.expression_type == SQL_EXPRESSION {
            return Err(Refused::new(
                response::SUBSCRIPTION_NOT_LATEST,
                "the heartbeat for this subscription has yet to come",
            ));
        }
        Ok(RequestFilter::Own(Filter::default()))
    }

    pub fn parse_filter(
        &self,
        expression_type: &str,
        expression: &str,
    ) -> Result<RequestFilter, Refused> {
        RequestFilter::parse(expression_type, expression, &mut self.selectors.borrow_mut())?
            .map_err(unparsable)
    }

    fn answer_pull(
        &self,
        request: Head,
        (place, offset): (Place, i64),
        Pulled { offsets, found, .. }: Pulled,
    ) {
        let (mut records, whereabouts) = (None, &self.messaging.whereabouts);
        let (code, next_offset) = match found {
            // The master sent it here, and may keep messages for longer.
            Err(_) if whereabouts.master().and(whereabouts.reader(place)).is_some() => {
                (response::PULL_RETRY_IMMEDIATELY, offset as u64)
            }
            Err(moved_to) => (response::PULL_OFFSET_MOVED, moved_to),
            Ok(found) if found.next_offset == offset as u64 => {
                (response::PULL_NOT_FOUND, found.next_offset)
            }
            Ok(found) if found.parts.is_empty() => {
                (response::PULL_RETRY_IMMEDIATELY, found.next_offset)
            }
            Ok(found) if !self.connection.has_room_for(length_of(&found.parts)) => {
                (response::PULL_RETRY_IMMEDIATELY, offset as u64)
            }
            Ok(found) => (response::SUCCESS, records.insert(found).next_offset),
        };
        let is_backlog =
            records.is_some() && offsets.end.saturating_sub(next_offset) >= BACKLOG_MESSAGES;
        let next_broker = is_backlog.then(|| whereabouts.reader(place)).flatten().unwrap_or(0);
        let reply = PullReply {
            next_offset,
            min_offset: offsets.start,
            max_offset: offsets.end,
            next_broker,
        };
        self.reply_with_parts(
            request,
            code,
            records.map(|found| found.parts).unwrap_or_default(),
            |frame| reply.write(frame),
        );
    }
}

fn unparsable(reason: Arc<str>) -> Refused {
    Refused::new(response::SUBSCRIPTION_PARSE_FAILED, reason)
}
