//! The loads over remoting. Each goes in rounds, one write of requests and then all their replies, so that the
//! broker batches them the same way however fast the machine is. They run in order, on one store.

use anyhow::{Result, ensure};
use kerolox_harness::RawClient;

use crate::costs::USUAL_TOLERANCE;

const TOPIC: &str = "gate";
const QUEUES: u32 = 8;
const PROPERTIES: &str =
    "UNIQ_KEY\x010123456789ABCDEF0123456789ABCDEF\x02WAIT\x01true\x02TAGS\x01gate\x02";
/// Small enough for one read from the socket.
pub const SENDS_PER_ROUND: u32 = 32;
const MESSAGES_PER_QUEUE: u32 = 2_048;
/// Over twice what the broker keeps in memory.
const FILLER_MEBIBYTES: u32 = 64;

pub struct Load {
    pub name: &'static str,
    /// Is not counted.
    pub prepare: fn(&mut RawClient) -> Result<()>,
    /// Returns how many messages it moved.
    pub run: fn(&mut RawClient) -> Result<u32>,
    pub tolerance: f64,
}

pub const ALL: &[Load] = &[
    Load {
        name: "pipelined sends",
        prepare: |_| Ok(()),
        run: |client| send(client, MESSAGES_PER_QUEUE * QUEUES / SENDS_PER_ROUND, SENDS_PER_ROUND),
        tolerance: USUAL_TOLERANCE,
    },
    Load { name: "tail reads", prepare: |_| Ok(()), run: read, tolerance: USUAL_TOLERANCE },
    Load {
        name: "backlog reads",
        prepare: push_out_of_memory,
        run: read,
        tolerance: USUAL_TOLERANCE,
    },
    // Under callgrind each lasts about a tick, so what ticks cost matters far more here.
    Load {
        name: "lone sends",
        prepare: |_| Ok(()),
        run: |client| send(client, 400, 1),
        tolerance: 0.25,
    },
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

fn push_out_of_memory(client: &mut RawClient) -> Result<()> {
    let body = vec![b'x'; 1 << 20];
    (0..FILLER_MEBIBYTES).try_for_each(|_| {
        client.send("filler", 0, PROPERTIES, &body);
        client.reply()?.success().map(drop)
    })
}

fn read(client: &mut RawClient) -> Result<u32> {
    let offsets = 0..i64::from(MESSAGES_PER_QUEUE);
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
