//! The offsets of queues and of groups.
//!
//! To these requests a queue that does not exist is an empty one, as it is in Apache. An error would
//! make some clients skip a backlog.

use std::ops::Range;
use std::rc::Rc;

use kerolox_broker::{Broker, Error, Place};
use kerolox_wire::code::response;
use kerolox_wire::{Fields, Frame};

use crate::session::Session;
use kerolox_messaging::Refused;

impl Session {
    pub fn queue_offset(
        self: &Rc<Self>,
        frame: &Frame,
        pick: fn(Range<u64>) -> u64,
    ) -> Result<(), Refused> {
        self.look_up(frame, Some(0), async move |broker, place| {
            Ok(Some(pick(broker.offsets(place).await?)))
        })
    }

    pub fn search_offset(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let time_ms = frame.fields.value::<i64>("timestamp")?.max(0) as u64;
        // The upper boundary is the last message at or before the time, and not the first at or after.
        let boundary = frame.fields.get("boundaryType").unwrap_or_default();
        let upper = u64::from(boundary.eq_ignore_ascii_case(b"upper"));
        self.look_up(frame, Some(0), async move |broker, place| {
            let offset = broker.offset_at_time(place, time_ms + upper).await?.saturating_sub(upper);
            Ok(Some(offset.max(broker.offsets(place).await?.start)))
        })
    }

    pub fn query_group_offset(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (fields, catalog) = (frame.fields, self.messaging.broker.catalog());
        let (group, topic) =
            (catalog.group_id(fields.text("consumerGroup")?), fields.text("topic")?);
        let interest = group.and_then(|group| catalog.interest(group, topic));
        drop(catalog);
        let may_be_zero = fields.optional_value("setZeroIfNotFound")?.unwrap_or(true);
        self.look_up(frame, may_be_zero.then_some(0), async move |broker, place| {
            let is_owed_all =
                may_be_zero && interest.is_some_and(|interest| interest.predates(place));
            match broker.group_offset(place, group, may_be_zero).await? {
                None if is_owed_all => Ok(Some(broker.offsets(place).await?.start)),
                offset => Ok(offset),
            }
        })
    }

    pub fn earliest_time(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, place) = (frame.head, self.place(frame.fields)??);
        self.later(head, async move |session| {
            let broker = &session.messaging.broker;
            let time_ms = broker.time_at_offset(place, broker.offsets(place).await?.start).await?;
            let time_ms = time_ms.map_or(-1, |time_ms| time_ms as i64);
            session.reply(head, response::SUCCESS, |frame| {
                frame.number("timestamp", time_ms).finish(&[])
            });
            Ok(())
        })
    }

    pub async fn update_group_offset(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        // Java reads offsets as signed, so a larger one could never be given back.
        let offset = u64::try_from(fields.value::<i64>("commitOffset")?)
            .map_err(|_| Refused::new(response::INVALID_PARAMETER, "commitOffset is negative"))?;
        let group = self.messaging.group(fields.text("consumerGroup")?).await?.id;
        let place = self.place(fields)??;
        // Only so that its lag is shown. The commit has the last word on whether anything can be written.
        let _ = self.messaging.broker.ensure_interest(group, fields.text("topic")?).await;
        if head.is_one_way() {
            self.messaging.broker.commit_soon(place, group, offset);
            return Ok(());
        }
        self.later(head, async move |session| {
            session.messaging.broker.commit(place, group, offset).await?;
            session.succeed(head)
        })
    }

    /// Replies with the offset that `find` finds, or with `if_missing` if there is no such queue.
    fn look_up(
        self: &Rc<Self>,
        frame: &Frame,
        if_missing: Option<u64>,
        find: impl AsyncFnOnce(&Broker, Place) -> Result<Option<u64>, Error> + 'static,
    ) -> Result<(), Refused> {
        let (head, place) = (frame.head, self.place(frame.fields)?);
        self.later(head, async move |session| {
            let offset = match place {
                Ok(place) => find(&session.messaging.broker, place).await?,
                Err(_) => if_missing,
            };
            let none =
                || Refused::new(response::QUERY_NOT_FOUND, "the group has no offset on this queue");
            let offset = offset.ok_or_else(none)?;
            session
                .reply(head, response::SUCCESS, |frame| frame.number("offset", offset).finish(&[]));
            Ok(())
        })
    }

    /// The outer error is a malformed request, and the inner one a queue that does not exist.
    pub fn place(&self, fields: Fields) -> Result<Result<Place, Refused>, Refused> {
        Ok(self.messaging.place(fields.text("topic")?, fields.value("queueId")?))
    }
}
