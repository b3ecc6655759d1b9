//! `kill -9` while a consumer is sending messages back.

use std::collections::BTreeSet;

use anyhow::Result;
use kerolox_harness::eventually;
use kerolox_wire::code::request;

use crate::message::Message;
use crate::queue::{GROUP, Queue};
use crate::rig::Rig;
use crate::{ASYNC_FLUSH, KIB, SMALL_SEGMENTS, SYNC_FLUSH, cases};

const ROUNDS: usize = 5;
const MESSAGES_PER_ROUND: usize = 1_000;
/// Each with the `delayLevel` that asks for it. Messages go to them in turn.
const DESTINATIONS: [(&str, i32); 2] = [("%RETRY%raw", 1), ("%DLQ%raw", -1)];

fn destination(message: &Message) -> (&'static str, i32) {
    DESTINATIONS[message.number as usize % DESTINATIONS.len()]
}

cases!(every_acknowledged_send_back_has_its_copy {
    under_sync_flush: SYNC_FLUSH;
    under_async_flush: ASYNC_FLUSH;
});

fn every_acknowledged_send_back_has_its_copy(flush: &str) -> Result<()> {
    let mut rig = Rig::started(&[flush, SMALL_SEGMENTS, "messageDelayLevel=1s"])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send(ROUNDS * MESSAGES_PER_ROUND, KIB)?;
    let mut acknowledged = Vec::new();
    for failed in queue.acknowledged.chunks(MESSAGES_PER_ROUND) {
        acknowledged.extend(send_back_until_killed(&mut rig, failed)?);
        rig.start()?;
    }
    assert!(acknowledged.len() < queue.acknowledged.len(), "every kill came too late");

    for (topic, _) in DESTINATIONS {
        let owed = acknowledged.iter().filter(|message| destination(message).0 == topic);
        let owed = BTreeSet::from_iter(owed.map(|message| message.number));
        let mut copies = Queue::open(&rig, topic, 0)?;
        eventually(&format!("{topic} has every copy"), || {
            Ok(owed.is_subset(&copies.read()?.iter().map(|copy| copy.number).collect()))
        })?;
    }
    rig.assert_stops_with_a_sound_store()
}

/// Returns the messages whose send-backs were acknowledged.
fn send_back_until_killed(rig: &mut Rig, failed: &[Message]) -> Result<Vec<Message>> {
    let mut client = rig.connect()?;
    for message in failed {
        let frame = client.request(request::CONSUMER_SEND_MSG_BACK).text("group", GROUP);
        frame
            .number("offset", message.handle)
            .number("delayLevel", destination(message).1)
            .finish(&[]);
    }
    let before_the_kill = (0..fastrand::usize(50..300)).map(|_| client.reply());
    let mut replies = before_the_kill.collect::<Result<Vec<_>>>()?;
    rig.kill();
    replies.extend(std::iter::from_fn(|| client.reply().ok()));
    replies.into_iter().map(|reply| Ok(failed[reply.success()?.head.opaque as usize])).collect()
}
