//! `kerolox queue` and `kerolox exchange`.

use anyhow::Result;
use clap::{Args, Subcommand};
use kerolox_broker::post::DEFAULT_REALM;
use kerolox_wire::operation::{
    AmqpListing, AmqpName, AmqpQueue, AmqpQueueRow, Binding, Dropped, Exchange, ExchangeRow,
    MAX_ROWS, Operation, Page,
};
use serde::de::DeserializeOwned;

use super::screen::{Sheet, or_dash};
use super::site::{Of, Site, spread_pages};

const QUEUE_HEADING: [&str; 8] =
    ["VHOST", "QUEUE", "READY", "UNACKED", "CONSUMERS", "BYTES", "FLAGS", "ARGUMENTS"];
const EXCHANGE_HEADING: [&str; 7] =
    ["VHOST", "EXCHANGE", "TYPE", "BINDINGS", "FLAGS", "ALTERNATE", "TOPIC"];

#[derive(Subcommand)]
pub enum QueueCommand {
    /// List queues with their depths, by vhost and name
    List(Selection),
    /// Show a queue, and the bindings that lead to it
    Show(One),
    /// Drop the messages that are ready. Those that consumers hold stay
    Purge(One),
    /// Delete a queue with its messages and bindings, and cancel its consumers
    Delete(One),
}

#[derive(Subcommand)]
pub enum ExchangeCommand {
    /// List exchanges by vhost and name
    List(Selection),
    /// Show an exchange, and the bindings that lead from it and to it
    Show(One),
}

#[derive(Args)]
pub struct Selection {
    /// Only names that contain this
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// Only this virtual host, instead of all
    #[arg(long)]
    vhost: Option<String>,
    /// The most to list from each broker
    #[arg(short, long, default_value_t = MAX_ROWS)]
    limit: usize,
}

#[derive(Args)]
pub struct One {
    name: String,
    /// Its virtual host
    #[arg(long, default_value = DEFAULT_REALM)]
    vhost: String,
}

impl One {
    fn id(&self) -> AmqpName {
        AmqpName { vhost: self.vhost.clone(), name: self.name.clone() }
    }

    fn as_queue(&self) -> String {
        format!("the queue {} in the vhost {}", self.name, self.vhost)
    }
}

pub async fn run_queue(command: QueueCommand, site: &Site) -> Result<()> {
    let find = async |one: &One| site.ask::<AmqpQueue>(Operation::Queue(one.id())).await;
    let sum = |found: &[Of<AmqpQueue>], count: fn(&AmqpQueueRow) -> u64| -> u64 {
        found.iter().map(|found| count(&found.it.summary)).sum()
    };
    match command {
        QueueCommand::List(selection) => {
            let rows = list(site, &selection, Operation::Queues, |it: &AmqpQueueRow| &it.id);
            site.table(&rows.await?, QUEUE_HEADING, queue_cells)
        }
        QueueCommand::Show(one) => {
            let found = find(&one).await?;
            site.screen.show(&found, |sheet| {
                for Of { broker, it } in &found {
                    sheet.line(&format!("On {broker}:"));
                    sheet.table(QUEUE_HEADING, [queue_cells(&it.summary)]);
                    draw_bindings(sheet, &it.incoming);
                }
            })
        }
        QueueCommand::Purge(one) => {
            let (queue, ready) = (one.as_queue(), sum(&find(&one).await?, |it| it.ready));
            site.screen.confirm(&format!("Drop the {ready} ready messages of {queue}?"))?;
            let dropped = drop_messages(site, Operation::PurgeQueue(one.id())).await?;
            site.screen.say(&format!("dropped {dropped} messages from {queue}"))
        }
        QueueCommand::Delete(one) => {
            let (queue, found) = (one.as_queue(), find(&one).await?);
            let messages = sum(&found, |it| it.ready + it.unacknowledged);
            let consumers = sum(&found, |it| it.consumers);
            site.screen.confirm(&format!(
                "Delete {queue}, which has {messages} messages and {consumers} consumers?"
            ))?;
            let dropped = drop_messages(site, Operation::DeleteQueue(one.id())).await?;
            site.screen.say(&format!("deleted {queue}, with {dropped} messages"))
        }
    }
}

pub async fn run_exchange(command: ExchangeCommand, site: &Site) -> Result<()> {
    match command {
        ExchangeCommand::List(selection) => {
            let rows = list(site, &selection, Operation::Exchanges, |it: &ExchangeRow| &it.id);
            site.table(&rows.await?, EXCHANGE_HEADING, exchange_cells)
        }
        ExchangeCommand::Show(one) => {
            let found: Vec<Of<Exchange>> = site.ask(Operation::Exchange(one.id())).await?;
            site.screen.show(&found, |sheet| {
                for Of { broker, it } in &found {
                    sheet.line(&format!("On {broker}:"));
                    sheet.table(EXCHANGE_HEADING, [exchange_cells(&it.summary)]);
                    draw_bindings(sheet, &it.outgoing);
                    draw_bindings(sheet, &it.incoming);
                }
            })
        }
    }
}

/// In as many pages as the limit takes.
async fn list<T: DeserializeOwned>(
    site: &Site,
    Selection { filter, vhost, limit }: &Selection,
    operation: fn(AmqpListing) -> Operation,
    id: fn(&T) -> &AmqpName,
) -> Result<Vec<Of<T>>> {
    let pages = site.each(async |admin| {
        let mut rows = Vec::new();
        loop {
            let listing = AmqpListing {
                vhost: vhost.clone(),
                filter: filter.clone(),
                after: rows.last().map(|row| id(row).clone()),
                skip: 0,
                limit: limit - rows.len(),
            };
            let page: Page<T> = admin.operate(&operation(listing)).await?;
            let (total, is_last) = (rows.len() as u64 + page.total, page.rows.len() < MAX_ROWS);
            rows.extend(page.rows);
            if is_last || rows.len() >= *limit {
                return Ok(Page { rows, total });
            }
        }
    });
    Ok(spread_pages(pages.await?))
}

async fn drop_messages(site: &Site, operation: Operation) -> Result<u64> {
    let dropped = site.change(async |admin| admin.operate::<Dropped>(&operation).await).await?;
    Ok(dropped.iter().map(|dropped| dropped.it.messages).sum())
}

fn draw_bindings(sheet: &mut Sheet, Page { rows, total }: &Page<Binding>) {
    let cells = |it: &Binding| {
        let headers = it.headers.iter().map(|(name, value)| match value {
            Some(value) => format!("{name}={value}"),
            None => name.clone(),
        });
        [
            it.source.clone(),
            if it.is_to_exchange { "exchange" } else { "queue" }.into(),
            it.destination.clone(),
            or_dash(Some(&it.key).filter(|key| !key.is_empty())),
            joined(headers, if it.matches_any { " or " } else { " and " }),
        ]
    };
    sheet.table(["SOURCE", "TO", "DESTINATION", "KEY", "HEADERS"], rows.iter().map(cells));
    if (rows.len() as u64) < *total {
        sheet.line(&format!("showing {} of {total} bindings", rows.len()));
    }
}

fn queue_cells(row: &AmqpQueueRow) -> [String; 8] {
    [
        row.id.vhost.clone(),
        row.id.name.clone(),
        row.ready.to_string(),
        row.unacknowledged.to_string(),
        row.consumers.to_string(),
        row.stored_bytes.to_string(),
        flags([
            (row.is_durable, "durable"),
            (row.is_exclusive, "exclusive"),
            (row.is_auto_delete, "auto-delete"),
        ]),
        joined(row.arguments.iter().map(|(name, value)| format!("{name}={value}")), ","),
    ]
}

fn exchange_cells(row: &ExchangeRow) -> [String; 7] {
    [
        row.id.vhost.clone(),
        row.id.name.clone(),
        row.kind.clone(),
        row.bindings.to_string(),
        flags([
            (row.is_durable, "durable"),
            (row.is_auto_delete, "auto-delete"),
            (row.is_internal, "internal"),
        ]),
        or_dash(row.alternate.as_ref()),
        or_dash(row.topic.as_ref()),
    ]
}

fn flags(all: [(bool, &str); 3]) -> String {
    joined(all.into_iter().filter(|it| it.0).map(|it| it.1.into()), ",")
}

fn joined(parts: impl Iterator<Item = String>, separator: &str) -> String {
    let parts = Vec::from_iter(parts);
    or_dash((!parts.is_empty()).then(|| parts.join(separator)))
}
