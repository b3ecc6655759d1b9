//! The loads. Each goes in rounds, one write of requests and then all their replies, so that the
//! broker batches them the same way however fast the machine is. They run in order, on one store.

use std::ops::Range;

use anyhow::{Result, ensure};
use kerolox_harness::RawClient;

const TOPIC: &str = "gate";
const QUEUES: u32 = 8;
const PROPERTIES: &str =
    "UNIQ_KEY\x010123456789ABCDEF0123456789ABCDEF\x02WAIT\x01true\x02TAGS\x01gate\x02";
/// Small enough for one read from the socket.
const SENDS_PER_ROUND: u32 = 32;
/// Over twice what the broker keeps in memory, so the first of them are a backlog and the last a tail.
const MESSAGES_PER_QUEUE: i64 = 7_168;
const READ_PER_QUEUE: i64 = 2_048;

/// Returns how many messages it moved.
type Load = fn(&mut RawClient) -> Result<u32>;

pub const ALL: &[(&str, Load)] = &[
    ("pipelined sends", |client| {
        send(client, MESSAGES_PER_QUEUE as u32 * QUEUES / SENDS_PER_ROUND, SENDS_PER_ROUND)
    }),
    ("tail reads", |client| read(client, MESSAGES_PER_QUEUE - READ_PER_QUEUE..MESSAGES_PER_QUEUE)),
    ("backlog reads", |client| read(client, 0..READ_PER_QUEUE)),
    ("lone sends", |client| send(client, 2_000, 1)),
];

/// Creates the topic and the group.
pub fn warm_up(client: &mut RawClient) -> Result<()> {
    send(client, 1, QUEUES)?;
    client.pull(TOPIC, 0, 0, |_| {});
    client.reply()?.success().map(drop)
}

fn send(client: &mut RawClient, rounds: u32, per_round: u32) -> Result<u32> {
    for _ in 0..rounds {
        (0..per_round)
            .for_each(|n| client.send(TOPIC, (n % QUEUES) as i32, PROPERTIES, &[b'x'; 1024]));
        (0..per_round).try_for_each(|_| client.reply()?.success().map(drop))?;
    }
    Ok(rounds * per_round)
}

fn read(client: &mut RawClient, offsets: Range<i64>) -> Result<u32> {
    let mut next = [offsets.start; QUEUES as usize];
    loop {
        let unfinished = (0..).zip(next).filter(|(_, offset)| offsets.contains(offset));
        let pulls: Vec<_> = unfinished.collect();
        if pulls.is_empty() {
            return Ok(next.iter().map(|offset| (offset - offsets.start) as u32).sum());
        }
        pulls.iter().for_each(|&(queue, offset)| client.pull(TOPIC, queue, offset, |_| {}));
        for _ in pulls {
            let reply = client.reply()?.success()?;
            let records = reply.records()?;
            let offset = &mut next[records[0].queue_id as usize];
            ensure!(
                records[0].queue_offset == *offset as u64,
                "a pull returned the wrong messages"
            );
            *offset += records.len() as i64;
        }
    }
}
