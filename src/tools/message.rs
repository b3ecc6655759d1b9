//! `kerolox message`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use kerolox_wire::operation::{Event, Held, MAX_ROWS, Message, Operation, Story};

use super::exit::Stop;
use super::screen::{or_dash, time};
use super::site::{Of, Site};

const SHOWN_CHARACTERS: usize = 48;

#[derive(Subcommand)]
pub enum Command {
    /// Tell what has become of the messages with an id or a key
    Find {
        #[arg(value_name = "ID_OR_KEY")]
        text: String,
        /// Needed for a key, on a broker with over 256 topics
        #[arg(short, long)]
        topic: Option<String>,
    },
    /// List a topic's newest messages
    List {
        topic: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// List the timed messages and retries that are waiting
    Timers(Pending),
    /// List the transactions that have not ended
    Transactions(Pending),
    /// Drop a timed message
    Cancel { offset_id: String },
    /// End a transaction in its producer's place
    Resolve { offset_id: String, outcome: Outcome },
}

#[derive(Args)]
pub struct Limit {
    /// The most to list from each broker
    #[arg(short, long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=MAX_ROWS as i64))]
    limit: u16,
}

impl Limit {
    pub fn get(&self) -> usize {
        self.limit.into()
    }
}

#[derive(Args)]
pub struct Pending {
    #[arg(short, long)]
    topic: Option<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Outcome {
    Commit,
    Rollback,
}

pub async fn run(command: Command, site: &Site) -> Result<()> {
    let pending = |kind, Pending { topic, limit }| {
        site.page::<Message>(Operation::Pending { kind, topic, limit: limit.get() })
    };
    match command {
        Command::Find { text, topic } => find(site, text, topic).await,
        Command::List { topic, limit } => {
            table(site, &site.rows(Operation::Newest { topic, limit: limit.get() }).await?)
        }
        Command::Timers(options) => site.table(
            &pending(Held::Timer, options).await?,
            ["OFFSET ID", "TOPIC", "DUE", "RETRIES", "KEYS", "BODY"],
            |it| {
                let due = or_dash(it.due_ms.map(time));
                [
                    it.offset_id.clone(),
                    it.topic.clone(),
                    due,
                    it.retries.to_string(),
                    keys(it),
                    start_of(it),
                ]
            },
        ),
        Command::Transactions(options) => site.table(
            &pending(Held::Transaction, options).await?,
            ["OFFSET ID", "TOPIC", "STORED", "PRODUCER", "KEYS", "BODY"],
            |it| {
                let producer = or_dash(it.properties.get("PGROUP"));
                [
                    it.offset_id.clone(),
                    it.topic.clone(),
                    time(it.stored_ms),
                    producer,
                    keys(it),
                    start_of(it),
                ]
            },
        ),
        Command::Cancel { offset_id } => {
            site.screen.confirm(&format!(
                "Drop the timed message {offset_id}? It will never be delivered."
            ))?;
            table(site, &site.ask(Operation::Cancel { offset_id }).await?)
        }
        Command::Resolve { offset_id, outcome } => {
            let commit = outcome == Outcome::Commit;
            let verb = if commit { "Commit" } else { "Roll back" };
            site.screen.confirm(&format!(
                "{verb} the transaction {offset_id}? That is final, whatever its producer says."
            ))?;
            table(site, &site.ask(Operation::Resolve { offset_id, commit }).await?)
        }
    }
}

pub fn table(site: &Site, messages: &[Of<Message>]) -> Result<()> {
    site.table(messages, ["ID", "TOPIC", "STORED", "TAG", "KEYS", "BODY"], |it| {
        [
            it.id.clone(),
            it.topic.clone(),
            time(it.stored_ms),
            or_dash(it.tag.as_ref()),
            keys(it),
            start_of(it),
        ]
    })
}

async fn find(site: &Site, text: String, topic: Option<String>) -> Result<()> {
    let stories: Vec<Of<Story>> = site.rows(Operation::Find { text, topic }).await?;
    ensure!(!stories.is_empty(), Stop::NotFound("no message has that id or key".into()));
    site.screen.show(&stories, |sheet| {
        for Of { broker, it: Story { message, steps } } in &stories {
            sheet.row(["Message", &message.id]);
            sheet.row([
                "Stored",
                &format!(
                    "in {} queue {} on {broker}, as {}",
                    message.topic, message.queue, message.offset_id
                ),
            ]);
            sheet.row(["Sender", &message.sender]);
            sheet.row(["Tag", &or_dash(message.tag.as_ref())]);
            sheet.row(["Keys", &keys(message)]);
            sheet.row([
                "Body",
                &format!("{}{}", message.body, if message.is_body_cut { "…" } else { "" }),
            ]);
            let steps = steps.iter().map(|it| {
                [it.time_ms.map_or("now".into(), time), or_dash(it.group.as_ref()), tell(&it.event)]
            });
            sheet.table(["WHEN", "GROUP", "WHAT"], steps);
            sheet.line("");
        }
    })
}

fn tell(event: &Event) -> String {
    match event {
        Event::Sent => "sent".into(),
        Event::Delayed { due_ms } => format!("delayed until {}", time(*due_ms)),
        Event::Released => "its delay ended".into(),
        Event::Cancelled => "cancelled".into(),
        Event::Undecided => "its transaction has not ended".into(),
        Event::Committed => "committed".into(),
        Event::RolledBack => "rolled back".into(),
        Event::Waiting => "waiting to be consumed".into(),
        Event::Leased { deliveries } => format!("with a consumer, on delivery {deliveries}"),
        Event::Delivered => "delivered, unless a filter or a reset passed it over".into(),
        Event::Retried { attempt, due_ms: Some(due_ms) } => {
            format!("failed; retry {attempt} at {}", time(*due_ms))
        }
        Event::Retried { attempt, due_ms: None } => format!("failed; retry {attempt}"),
        Event::DeadLettered => "failed for good; a dead letter".into(),
        Event::Redriven => "re-driven".into(),
    }
}

fn keys(message: &Message) -> String {
    or_dash(Some(message.keys.join(" ")).filter(|keys| !keys.is_empty()))
}

fn start_of(Message { body, is_body_cut, .. }: &Message) -> String {
    let start = String::from_iter(body.chars().take(SHOWN_CHARACTERS));
    if *is_body_cut || start.len() < body.len() { start + "…" } else { start }
}
