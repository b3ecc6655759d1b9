//! Sending messages back, as a consumer does with those that it fails.

use anyhow::Result;
use kerolox_wire::Frame;
use kerolox_wire::code::request;

use crate::exchange::{self, Exchange, Step};
use crate::template::BROKER_NAME;
use crate::{Listed, Member, Report, Target};

/// A second, by default.
const DELAY_LEVEL: u32 = 1;

/// Sends each message back, and waits until the copies are in the member's retry topic, which
/// must be empty at first.
pub fn send_back(target: &Target, member: &Member, messages: &[Listed]) -> Result<Report> {
    let mut failures = Failures { target, group: &member.group, messages: messages.iter() };
    let report = exchange::run(target, messages.len() as u64, &mut failures)?;
    member.retry_topic(target).wait_until_holding(report.messages)?;
    Ok(report)
}

struct Failures<'a> {
    target: &'a Target,
    group: &'a str,
    messages: std::slice::Iter<'a, Listed>,
}

impl Exchange for Failures<'_> {
    type Call = ();

    fn write(&mut self, _connection: usize, opaque: i32, out: &mut Vec<u8>) -> Option<()> {
        let message = self.messages.next()?;
        self.target
            .request(out, request::CONSUMER_SEND_MSG_BACK, opaque)
            .text("group", self.group)
            .number("offset", message.handle)
            .number("delayLevel", DELAY_LEVEL)
            .text("originMsgId", message.stamp.unique_key().as_str())
            .text("originTopic", &self.target.topic)
            .boolean("unitMode", false)
            .number("maxReconsumeTimes", 16)
            .text("bname", BROKER_NAME)
            .finish(&[]);
        Some(())
    }

    fn handle(&mut self, (): (), reply: &Frame) -> Result<Step> {
        Ok(Step::of(reply))
    }
}
