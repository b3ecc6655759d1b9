//! `kerolox group`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use kerolox_messaging::durations::duration_ms;
use kerolox_wire::body::{GroupConfig, ListedRetries, RetryPolicy};
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use kerolox_wire::operation::{Group, GroupRow, Moved, Obstacle, Operation, Target};

use super::exit::is_not_found;
use super::screen::{age, or_dash};
use super::site::{ListOptions, Of, Site};
use super::topic;

pub const HEADING: [&str; 6] = ["GROUP", "MEMBERS", "LAG", "OLDEST", "DEAD", "STUCK"];

#[derive(Subcommand)]
pub enum Command {
    /// List groups, the furthest behind first
    List(ListOptions),
    /// Show a group's members and queues, and why it is stuck
    Show { group: String },
    /// Create a group on each broker that lacks it
    Create(Settings),
    /// Change only what is named
    Update(Settings),
    /// Move a group's offsets in a topic, whether or not it is running
    Reset {
        group: String,
        topic: String,
        /// earliest, latest, how long ago (2h), or a time (2027-01-08T03:00, local unless it has an offset)
        #[arg(long, value_parser = target, value_name = "WHERE")]
        to: Target,
        /// Only show what would happen
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete a group with its offsets, retries and dead letters
    Delete { group: String },
}

#[derive(Args)]
pub struct Settings {
    group: String,
    /// Whether its members get messages
    #[arg(long, value_name = "BOOL")]
    consume: Option<bool>,
    /// Retries before a message is a dead letter, unless the client says
    #[arg(long, value_name = "COUNT")]
    max_retries: Option<u32>,
    /// Whether its gRPC consumers get each queue's messages in order
    #[arg(long, value_name = "BOOL")]
    ordered: Option<bool>,
    /// How long its gRPC push consumers wait before each retry. The last is repeated
    #[arg(long, value_name = "1s,30s,5m", value_delimiter = ',', value_parser = delay_ms)]
    retry_delays: Option<Vec<u64>>,
}

impl Settings {
    fn apply(&self, old: GroupConfig) -> GroupConfig {
        GroupConfig {
            group_name: self.group.clone(),
            consume_enable: self.consume.unwrap_or(old.consume_enable),
            retry_max_times: self.max_retries.unwrap_or(old.retry_max_times),
            consume_message_orderly: self.ordered.unwrap_or(old.consume_message_orderly),
            group_retry_policy: self.retry_delays.clone().map_or(old.group_retry_policy, |next| {
                RetryPolicy {
                    customized_retry_policy: Some(ListedRetries { next }),
                    ..RetryPolicy::default()
                }
            }),
            ..old
        }
    }
}

fn delay_ms(text: &str) -> Result<u64, &'static str> {
    duration_ms(text.trim()).ok_or("expected a number and its unit: s, m, h or d")
}

fn target(text: &str) -> Result<Target, jiff::Error> {
    let local = || {
        text.parse::<civil::DateTime>()?
            .to_zoned_datetime(TimeZone::system())
            .map(|it| it.timestamp())
    };
    let epoch_ms = |time: Timestamp| time.as_millisecond().max(0) as u64;
    Ok(match text {
        "earliest" => Target::Earliest,
        "latest" => Target::Latest,
        _ if let Some(ago_ms) = duration_ms(text) => {
            Target::Time(epoch_ms(Timestamp::now()).saturating_sub(ago_ms))
        }
        _ => Target::Time(epoch_ms(text.parse().or_else(|_| local())?)),
    })
}

pub async fn run(command: Command, site: &Site) -> Result<()> {
    match command {
        Command::List(options) => site.table(
            &site.list(&options, Operation::Groups, |it: &GroupRow| (it.lag, &it.group)).await?,
            HEADING,
            cells,
        ),
        Command::Show { group } => show(site, group).await,
        Command::Create(settings) => {
            let created = site.change(async |admin| match admin.group(&settings.group).await {
                Err(error) if is_not_found(&error) => {
                    admin.put_group(&settings.apply(GroupConfig::default())).await.map(|()| true)
                }
                found => found.map(|_| false),
            });
            if !created.await?.iter().any(|created| created.it) {
                bail!(
                    "the group {} already exists. `kerolox group update` changes it",
                    settings.group
                );
            }
            site.screen.say(&format!("created the group {}", settings.group))
        }
        Command::Update(settings) => {
            site.change(async |admin| {
                admin.put_group(&settings.apply(admin.group(&settings.group).await?)).await
            })
            .await?;
            site.screen.say(&format!("updated the group {}", settings.group))
        }
        Command::Reset { group, topic, to, dry_run } => {
            reset(site, (&group, &topic), to, dry_run).await
        }
        Command::Delete { group } => {
            let found: Vec<Of<Group>> = site.ask(Operation::Group { group: group.clone() }).await?;
            let dead: u64 = found.iter().map(|found| found.it.summary.dead_letters).sum();
            site.screen.confirm(&format!(
                "Delete the group {group}, with its offsets, its retries and {dead} dead letters?"
            ))?;
            // The group goes last, so that a command that fails can be run again.
            for prefix in [DEAD_LETTER_PREFIX, RETRY_PREFIX] {
                topic::delete(site, &format!("{prefix}{group}")).await?;
            }
            site.change(async |admin| admin.delete_group(&group).await).await?;
            site.screen.say(&format!("deleted the group {group}"))
        }
    }
}

async fn reset(site: &Site, (group, topic): (&str, &str), to: Target, dry_run: bool) -> Result<()> {
    let reset = |rehearsal| {
        site.rows::<Moved>(Operation::Reset {
            group: group.into(),
            topic: topic.into(),
            to,
            rehearsal,
        })
    };
    let mut moves = reset(true).await?;
    if !dry_run {
        let skipped: u64 = moves.iter().map(|row| row.it.to.saturating_sub(row.it.from)).sum();
        let repeated: u64 = moves.iter().map(|row| row.it.from.saturating_sub(row.it.to)).sum();
        site.check_masters()?;
        site.screen.confirm(&format!(
            "Move {group} in {topic}? It will skip {skipped} messages, and get {repeated} again."
        ))?;
        moves = reset(false).await?;
    }
    site.table(&moves, ["QUEUE", "FROM", "TO"], |it| {
        [it.queue.into(), it.from, it.to].map(|n| n.to_string())
    })
}

async fn show(site: &Site, group: String) -> Result<()> {
    let found: Vec<Of<Group>> = site.ask(Operation::Group { group }).await?;
    site.screen.show(&found, |sheet| {
        for Of { broker, it } in &found {
            sheet.line(&format!("On {broker}:"));
            sheet.table(HEADING, [cells(&it.summary)]);
            sheet.table(["WHY IT IS STUCK"], it.summary.obstacles.iter().map(|it| [explain(it).1]));
            let members = it.member_rows.iter().map(|it| {
                let wants = Vec::from_iter(
                    it.subscriptions.iter().map(|(topic, filter)| format!("{topic} ({filter})")),
                );
                [it.client_id.clone(), it.address.clone(), it.language.clone(), wants.join(", ")]
            });
            sheet.table(["MEMBER", "ADDRESS", "LANGUAGE", "SUBSCRIPTIONS"], members);
            let queues = it.queue_rows.iter().map(|it| {
                let [queue, offset, end, lag] =
                    [it.queue.into(), it.offset, it.end, it.lag].map(|n| n.to_string());
                let oldest = or_dash((it.lag > 0).then(|| age(it.lag_ms)));
                [it.topic.clone(), queue, offset, end, lag, oldest, or_dash(it.locked_by.as_ref())]
            });
            sheet.table(["TOPIC", "QUEUE", "OFFSET", "END", "LAG", "OLDEST", "LOCKED BY"], queues);
        }
    })
}

pub fn cells(row: &GroupRow) -> [String; 6] {
    [
        row.group.clone(),
        row.members.to_string(),
        row.lag.to_string(),
        or_dash((row.lag > 0).then(|| age(row.lag_ms))),
        row.dead_letters.to_string(),
        or_dash(row.obstacles.first().map(|it| explain(it).0)),
    ]
}

/// In a few words, and with what to do.
fn explain(obstacle: &Obstacle) -> (&'static str, String) {
    match obstacle {
        Obstacle::NoMembers => ("no members", "No consumer is connected. Start one.".into()),
        Obstacle::Disabled => ("disabled", "It may not consume. `kerolox group update --consume true` lets it.".into()),
        Obstacle::Unreadable { topic } => {
            ("unreadable topic", format!("{topic} may not be read. `kerolox topic update --access read-write` opens it."))
        }
        Obstacle::ConflictingSubscriptions => (
            "conflicting subscriptions",
            "Its members subscribe differently, so some queues go unread. Give each subscription its own group.".into(),
        ),
        Obstacle::RepeatedClientId => (
            "repeated client id",
            "Two members have one client id, so some queues go unread. Give each its own instance name.".into(),
        ),
        Obstacle::BlockedInOrder { topic, queue, offset, message_id, client_id } => (
            "blocked in order",
            format!("{client_id} is still on message {message_id}, at offset {offset} of {topic} queue {queue}, and the rest wait. See its log."),
        ),
        Obstacle::Unfinished { topic, queue, offset, message_id } => (
            "unfinished message",
            format!("No member has finished message {message_id}, at offset {offset} of {topic} queue {queue}. See their logs."),
        ),
    }
}
