//! Load over Kafka's protocol, from producers that are idempotent and wait for all replicas, as Java's are by default.

mod batch;
mod connection;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use batch::{Batch, Sequence, TRANSACTIONAL};
pub use connection::{Connection, Fetched, Fields};

const PARTITIONS: usize = 8;
const PRODUCERS: usize = 8;
/// For each producer.
const IN_FLIGHT: usize = 5;
const READY_WITHIN: Duration = Duration::from_secs(30);

/// A new topic, with its producers.
pub struct Stream {
    topic: String,
    producers: Vec<(Connection, [Sequence; PARTITIONS])>,
    ends: [i64; PARTITIONS],
}

#[derive(Clone, Copy)]
pub struct Batching {
    pub body_bytes: usize,
    /// In each batch. If there is more than one, each request has a batch for every partition.
    pub records: usize,
}

impl Stream {
    pub fn start(address: &str, topic: &str) -> Result<Self> {
        let (mut admin, deadline) = (Connection::open(address)?, Instant::now() + READY_WITHIN);
        let code = admin.create_topic(topic, PARTITIONS as i32, &[])?;
        ensure!(code == 0, "cannot create {topic}: error {code}");
        let mut producers = Vec::new();
        while producers.len() < PRODUCERS {
            ensure!(
                Instant::now() < deadline,
                "{topic} has no leader, or there are no producer ids"
            );
            let is_led =
                admin.fetch(topic, &[0; PARTITIONS], (0, 0))?.iter().all(|it| it.code == 0);
            match admin.start_producer(None)?.filter(|_| is_led) {
                Some(sequence) => {
                    producers.push((Connection::open(address)?, [sequence; PARTITIONS]))
                }
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Ok(Self { topic: topic.to_owned(), producers, ends: [0; PARTITIONS] })
    }

    /// Sends about `count` messages, and returns how many.
    pub fn produce(
        &mut self,
        Batching { body_bytes, records }: Batching,
        count: u64,
    ) -> Result<u64> {
        let body = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(body_bytes));
        let mut batch = Batch::of(std::iter::repeat_n(&body[..], records));
        let per_request = if records > 1 { PARTITIONS } else { 1 };
        let turns = (count as usize).div_ceil(records * per_request * PRODUCERS);
        for turn in 0..turns + IN_FLIGHT {
            for (number, (connection, sequences)) in self.producers.iter_mut().enumerate() {
                if turn >= IN_FLIGHT {
                    let outcomes = connection.produced()?;
                    ensure!(outcomes.iter().all(|&(code, _)| code == 0), "refused: {outcomes:?}");
                }
                if turn < turns {
                    let batches = Vec::from_iter((0..per_request).map(|index| {
                        let partition = (turn + number + index) % PARTITIONS;
                        batch.sequence = sequences[partition];
                        sequences[partition].first += batch.count;
                        self.ends[partition] += i64::from(batch.count);
                        (partition as i32, batch.encode())
                    }));
                    let batches =
                        Vec::from_iter(batches.iter().map(|(index, batch)| (*index, &batch[..])));
                    connection.write(&Fields::produce(&self.topic, -1, &batches).frame())?;
                }
            }
        }
        Ok((turns * PRODUCERS * per_request * records) as u64)
    }

    /// Reads all that has been sent, and returns how many messages that is. It fails on a gap or a repeat.
    pub fn read_all(&mut self) -> Result<u64> {
        let (mut offsets, mut empty_answers) = ([0; PARTITIONS], 0);
        while offsets != self.ends {
            let before = offsets;
            for (offset, fetched) in
                offsets.iter_mut().zip(self.producers[0].0.fetch(&self.topic, &before, (500, 1))?)
            {
                ensure!(fetched.code == 0, "a fetch is refused with error {}", fetched.code);
                for batch in fetched.batches {
                    ensure!(batch.start == *offset, "expected offset {offset}, and got {batch:?}");
                    *offset = batch.end;
                }
            }
            empty_answers = if offsets == before { empty_answers + 1 } else { 0 };
            ensure!(
                empty_answers < 10,
                "the partitions end at {offsets:?}, and not at {:?}",
                self.ends
            );
        }
        Ok(offsets.iter().sum::<i64>() as u64)
    }

    pub fn delete(mut self) -> Result<()> {
        self.producers[0].0.delete_topic(&self.topic)
    }
}
