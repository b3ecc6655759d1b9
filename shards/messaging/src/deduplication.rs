//! Topics that store a repeated message once.
//!
//! It keeps no state of its own. A send takes its key's turn, looks for an earlier message in the key
//! index, and gives up the turn once it is stored. So it is exact across queues, cores and restarts.

use std::rc::Rc;

use kerolox_broker::{
    Deduplication, Error, Handle, KeyQuery, Placed, Sender, Stored, StoredMessage, Turn,
};
use kerolox_runtime::Now;
use kerolox_wire::properties::{self, KEYS, UNIQ_KEY};
use kerolox_wire::record::{Record, sys_flag};
use kerolox_wire::send::SendRequest;

use crate::format::FORMAT;
use crate::intake::is_transactional;
use crate::refused::Refused;
use crate::{Messaging, stored};

/// The property that makes two messages the same, and its value.
struct Identity<'a> {
    name: &'static [u8],
    value: &'a [u8],
}

impl<'a> Identity<'a> {
    fn of(request: &SendRequest<'a>, rule: Deduplication) -> Option<Self> {
        let sent = request.properties;
        let of = |name| {
            Some(Self {
                name,
                value: properties::get(sent, name)
                    .filter(|value| !value.trim_ascii().is_empty())?,
            })
        };
        // Two transactions with one business key may end differently, so they must not share a half.
        let by_key = rule.by_key && !is_transactional(request.sys_flag, sent);
        of(KEYS).filter(|_| by_key).or_else(|| of(UNIQ_KEY))
    }

    /// Whether a stored message is the same one.
    fn test(&self, topic: &str) -> impl Fn(&Stored) -> bool + use<> {
        let (topic, name, value) = (topic.to_owned(), self.name, self.value.to_vec());
        move |stored| {
            stored.format == FORMAT
                && Record::parse(stored.record.bytes()).is_some_and(|record| {
                    record.topic == topic.as_bytes()
                        && properties::get(record.properties, name) == Some(&value)
                        && (name != KEYS || record.sys_flag & sys_flag::TRANSACTION == 0)
                })
        }
    }

    fn query(&self, topic: &str, since_ms: u64) -> KeyQuery {
        let first = self.value.split(|&byte| byte == b' ').find(|key| !key.is_empty());
        match first.filter(|_| self.name == KEYS) {
            Some(key) => KeyQuery::new(topic.as_bytes(), key, since_ms..=u64::MAX, usize::MAX),
            None => KeyQuery::by_id(self.value, since_ms..=u64::MAX, usize::MAX),
        }
    }
}

/// Keeps a turn until its send has ended.
pub struct SenderInTurn {
    pub sender: Rc<dyn Sender>,
    pub _turn: Turn,
}

impl Sender for SenderInTurn {
    fn appended(&self, ticket: u64, result: Result<Placed, &Error>) {
        self.sender.appended(ticket, result);
    }
}

/// Whether a message has been sent before.
pub enum Sighting {
    /// The turn, if there is one, is to be kept until it has been stored.
    First(Option<Turn>),
    Repeats(StoredMessage),
}

impl Messaging {
    pub async fn look_for_repeat(
        &self,
        request: &SendRequest<'_>,
        rule: Deduplication,
    ) -> Result<Sighting, Refused> {
        let Some(identity) = Identity::of(request, rule) else { return Ok(Sighting::First(None)) };
        let turn = self.broker.take_turn((request.topic, identity.value)).await?;
        let first = self.find_first(request.topic, &identity, rule).await?;
        Ok(first.map_or(Sighting::First(Some(turn)), Sighting::Repeats))
    }

    async fn find_first(
        &self,
        topic: &str,
        identity: &Identity<'_>,
        rule: Deduplication,
    ) -> Result<Option<StoredMessage>, Refused> {
        let since_ms = Now::read().wall_ms.saturating_sub(rule.window_ms);
        let query = identity.query(topic, since_ms).with_held().only(identity.test(topic));
        // A hold that has ended left a copy or was dropped. The copy may be newer than the first search.
        for _ in 0..2 {
            let mut hold_has_ended = false;
            for found in self.broker.search(&query).await? {
                let record = stored::record(&found)?;

                // The cleaner may just have dropped a hold that has ended.
                let find = || self.broker.find(Handle(record.handle));
                if found.hold.is_none() || find().await?.is_some_and(|held| !held.hold_has_ended) {
                    return Ok(Some(found));
                }
                hold_has_ended = true;
            }
            if !hold_has_ended {
                break;
            }
        }
        Ok(None)
    }
}
