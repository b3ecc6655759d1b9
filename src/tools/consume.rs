//! `kerolox consume`.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Result;
use clap::Args;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use kerolox_client::{Delivery, Filter, Position, Reader};

use super::connection::Connection;
use super::printable;

/// Each takes a round trip or two.
const OPENED_AT_ONCE: usize = 128;

#[derive(Args)]
pub struct Arguments {
    topic: String,
    /// Keep waiting for new messages
    #[arg(short, long)]
    follow: bool,
    /// Start from this group's offsets, and move them past what is printed
    #[arg(short, long)]
    group: Option<String>,
    /// Skip what is already stored, unless the group has an offset
    #[arg(long)]
    from_end: bool,
    /// Only messages with one of these tags, as in 'paid || shipped'
    #[arg(short, long, default_value = "*")]
    tags: String,
    /// Put each message's queue, offset and properties before its body
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { topic, follow, group, from_end, tags, verbose, connection } = arguments;
    let client = connection.client()?;
    let start = if from_end { Position::End } else { Position::Beginning };
    let open = |queue| client.reader(queue, group.as_deref(), Filter::tags(&tags), start);
    let mut queues: FuturesUnordered<_> = stream::iter(client.readable_queues(&topic).await?)
        .map(open)
        .buffered(OPENED_AT_ONCE)
        .map_ok(|reader| print_queue(reader, follow, verbose))
        .try_collect()
        .await?;
    while let Some(finished) = queues.next().await {
        match finished {
            // As when the output goes to `head`.
            Err(error)
                if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
            {
                break;
            }
            result => result?,
        }
    }
    Ok(())
}

async fn print_queue(mut reader: Reader, follow: bool, verbose: bool) -> Result<()> {
    loop {
        let deliveries = reader.next(follow).await?;
        let is_at_end = deliveries.len() == 0;
        let readable = deliveries.filter_map(|it| {
            it.inspect_err(|error| tracing::error!("skipping a message: {error}")).ok()
        });
        print(reader.queue().id, readable, verbose)?;
        reader.commit().await?;
        if is_at_end {
            return Ok(());
        }
    }
}

fn print(queue: u32, deliveries: impl Iterator<Item = Delivery>, verbose: bool) -> io::Result<()> {
    let terminal = io::stdout().is_terminal();
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    for delivery in deliveries {
        let (offset, body) = (delivery.offset(), delivery.body());
        if verbose {
            let properties = BTreeMap::from_iter(delivery.properties());
            write!(out, "queue {queue} offset {offset} {properties:?} ")?;
        }
        if terminal {
            out.write_all(printable(&String::from_utf8_lossy(body)).as_bytes())?;
        } else {
            out.write_all(body)?;
        }
        out.write_all(b"\n")?;
    }
    out.flush()
}
