//! `kerolox send`.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Result, ensure};
use clap::Args;
use kerolox_client::{Error, Message, Producer, QueueChoice, Receipt, SendError};
use kerolox_wire::code::response::MESSAGE_ILLEGAL;
use kerolox_wire::{MAX_FRAME_BYTES, Refusal, names};

use super::connection::Connection;

/// Lines that are already waiting share a request, and so a disk write, up to these limits.
const BATCH_BYTES: usize = 64 << 10;
const BATCH_MESSAGES: usize = 512;

#[derive(Args)]
pub struct Arguments {
    topic: String,
    /// One message each. With none, each line of standard input is a message
    bodies: Vec<String>,
    /// A tag for consumers to filter on
    #[arg(short, long)]
    tag: Option<String>,
    /// A business key, such as an order number
    #[arg(short, long)]
    key: Option<String>,
    /// The queue to use. All the messages go to one, to keep their order
    #[arg(short, long, default_value_t = 0)]
    queue: usize,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { topic, bodies, tag, key, queue, connection } = arguments;
    names::check_topic(&topic)?;
    let client = connection.client()?;
    let queues = client.writable_queues(&topic).await?;
    ensure!(queue < queues.len(), "{topic} has queues 0 to {}", queues.len() - 1);
    let producer = client.producer().queue_choice(QueueChoice::by(move |_, _| queue)).build();
    let (tag, key) = (tag.unwrap_or_default(), key.unwrap_or_default());
    let message = |body: Vec<u8>| Message::new(&topic, body).tag(&tag).key(&key);

    if !bodies.is_empty() {
        for batch in bodies.chunks(BATCH_MESSAGES) {
            send(&producer, batch.iter().map(|body| message(body.clone().into())).collect())
                .await?;
        }
        return Ok(());
    }
    let mut input = BufReader::with_capacity(BATCH_BYTES, std::io::stdin());
    let mut batch = Vec::new();
    while let Some(line) = read_line(&mut input)? {
        // RocketMQ's clients allow no empty body.
        batch.extend((!line.is_empty()).then(|| message(line)));
        if batch.len() == BATCH_MESSAGES
            || !input.buffer().contains(&b'\n')
            || batch.first().is_some_and(|m| m.body().len() > BATCH_BYTES)
        {
            send(&producer, std::mem::take(&mut batch)).await?;
        }
    }
    Ok(())
}

/// Without its line ending.
fn read_line(input: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    let length = input.take(MAX_FRAME_BYTES as u64).read_until(b'\n', &mut line)?;
    ensure!(length < MAX_FRAME_BYTES, "a line is over 16 MiB");
    if line.pop_if(|byte| *byte == b'\n').is_some() {
        line.pop_if(|byte| *byte == b'\r');
    }
    Ok((length > 0).then_some(line))
}

async fn send(producer: &Producer, messages: Vec<Message>) -> Result<()> {
    match producer.send_batch(messages.clone()).await {
        // A topic that removes repeats takes no batches.
        Err(SendError {
            cause: Error::Refused(Refusal { code: MESSAGE_ILLEGAL, .. }),
            may_have_been_stored: false,
        }) if messages.len() > 1 => {
            for message in messages {
                print(&producer.send_batch(vec![message]).await?)?;
            }
            Ok(())
        }
        receipts => print(&receipts?),
    }
}

fn print(receipts: &[Receipt]) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout());
    for receipt in receipts {
        writeln!(
            out,
            "stored in {} queue {} at offset {}, id {}",
            receipt.queue.topic, receipt.queue.id, receipt.offset, receipt.offset_id
        )?;
    }
    Ok(out.flush()?)
}
