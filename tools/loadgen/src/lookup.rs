//! Finding messages by their unique key.

use anyhow::{Context, Result, ensure};
use kerolox_wire::code::{request, response};
use kerolox_wire::{Frame, record};

use crate::body::Bodies;
use crate::exchange::{self, Exchange, Step};
use crate::{Listed, Report, Target};

/// Looks up messages picked at random, and checks that each lookup returns its message.
pub fn look_up(target: &Target, stored: &[Listed], lookups: u64) -> Result<Report> {
    ensure!(!stored.is_empty(), "there is nothing to look up");
    let mut queries = Queries { target, stored, unasked: lookups, bodies: Bodies::default() };
    exchange::run(target, lookups, &mut queries)
}

struct Queries<'a> {
    target: &'a Target,
    stored: &'a [Listed],
    unasked: u64,
    bodies: Bodies,
}

impl Exchange for Queries<'_> {
    type Call = Listed;

    fn write(&mut self, _connection: usize, opaque: i32, out: &mut Vec<u8>) -> Option<Listed> {
        self.unasked = self.unasked.checked_sub(1)?;
        let wanted = *fastrand::choice(self.stored)?;
        self.target
            .request(out, request::QUERY_MESSAGE, opaque)
            .text("topic", &self.target.topic)
            .text("key", wanted.stamp.unique_key().as_str())
            .number("maxNum", 32)
            .number("beginTimestamp", 0)
            .number("endTimestamp", i64::MAX)
            .text("indexType", "U")
            .boolean("_UNIQUE_KEY_QUERY", true)
            .finish(&[]);
        Some(wanted)
    }

    fn handle(&mut self, wanted: Listed, reply: &Frame) -> Result<Step> {
        if ![response::SUCCESS, response::QUERY_NOT_FOUND].contains(&reply.head.code) {
            return Ok(Step::Refused);
        }
        // Apache also returns messages whose keys merely hash alike, for the client to drop.
        record::iter(reply.body)
            .flatten()
            .find(|record| self.bodies.check(record.body) == Some(wanted.stamp))
            .map(|record| Step::Done { body_bytes: record.body.len() })
            .with_context(|| {
                format!("no message has the key {}", wanted.stamp.unique_key().as_str())
            })
    }
}
