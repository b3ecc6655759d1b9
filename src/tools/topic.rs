//! `kerolox topic`.

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use kerolox_messaging::durations::duration_ms;
use kerolox_wire::body::{TopicConfig, permission};
use kerolox_wire::names;
use kerolox_wire::operation::{Operation, Topic, TopicRow};

use super::exit::is_not_found;
use super::group;
use super::screen::{age, or_dash, time};
use super::site::{ListOptions, Of, Site};

const DEFAULT_QUEUES: u32 = 8;
const HEADING: [&str; 5] = ["TOPIC", "QUEUES", "ACCESS", "MESSAGES", "RETENTION"];

#[derive(Subcommand)]
pub enum Command {
    /// List topics by name
    List(ListOptions),
    /// Show a topic's queues, and the groups that read it
    Show { topic: String },
    /// Create a topic on each broker that lacks it
    Create(Settings),
    /// Change only what is named
    Update(Settings),
    /// Delete a topic with its messages
    Delete { topic: String },
}

#[derive(Args)]
pub struct Settings {
    topic: String,
    /// On each broker [default for a new topic: 8]
    #[arg(short, long, value_parser = clap::value_parser!(u32).range(1..))]
    queues: Option<u32>,
    #[arg(long)]
    access: Option<Access>,
    /// How long messages are kept: such as 90s, 12h or 7d, or forever, or default
    #[arg(short, long, value_parser = retention, value_name = "AGE")]
    retention: Option<String>,
    /// An attribute, such as dedup.window.seconds=600. With no value, it is removed
    #[arg(long = "set", value_delimiter = ',', value_name = "NAME=VALUE")]
    attributes: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Access {
    ReadWrite,
    ReadOnly,
    WriteOnly,
}

/// As an attribute.
fn retention(text: &str) -> Result<String, &'static str> {
    let value = match text {
        "default" => String::new(),
        "forever" => "-1".into(),
        _ => duration_ms(text)
            .ok_or("expected a number with s, m, h or d, or forever, or default")?
            .to_string(),
    };
    Ok(format!("retention.ms={value}"))
}

impl Settings {
    fn attributes(&self) -> String {
        let change = |attribute: &String| {
            let (name, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            match (name.trim().trim_start_matches(['+', '-']).trim(), value.trim()) {
                (name, "") => format!("-{name}"),
                (name, value) => format!("+{name}={value}"),
            }
        };
        Vec::from_iter(self.retention.iter().chain(&self.attributes).map(change)).join(",")
    }

    fn apply(&self, old: TopicConfig) -> TopicConfig {
        use permission::{INHERIT, READ, WRITE};
        let perm = self.access.map(|access| match access {
            Access::ReadWrite => READ | WRITE,
            Access::ReadOnly => READ,
            Access::WriteOnly => WRITE,
        });
        TopicConfig {
            read_queue_nums: self.queues.unwrap_or(old.read_queue_nums),
            write_queue_nums: self.queues.unwrap_or(old.write_queue_nums),
            perm: perm.map_or(old.perm, |perm| perm | old.perm & INHERIT),
            ..old
        }
    }
}

pub async fn run(command: Command, site: &Site) -> Result<()> {
    match command {
        Command::List(options) => site.table(
            &site.list(&options, Operation::Topics, |it: &TopicRow| (0, &it.topic)).await?,
            HEADING,
            cells,
        ),
        Command::Show { topic } => show(site, topic).await,
        Command::Create(settings) => create(site, &settings).await,
        Command::Update(settings) => update(site, &settings).await,
        Command::Delete { topic } => {
            let found: Vec<Of<Topic>> = site.ask(Operation::Topic { topic: topic.clone() }).await?;
            let messages: u64 = found.iter().map(|found| found.it.summary.messages).sum();
            site.screen
                .confirm(&format!("Delete the topic {topic} and its {messages} messages?"))?;
            delete(site, &topic).await?;
            site.screen.say(&format!("deleted the topic {topic}"))
        }
    }
}

pub async fn delete(site: &Site, topic: &str) -> Result<()> {
    ensure!(
        site.is_whole_cluster,
        "a name server forgets a topic for a whole cluster at once, so leave out --broker"
    );
    site.change(async |admin| admin.delete_topic(topic).await).await?;
    match site.client.forget_topic(topic, &site.brokers[0].cluster).await {
        // One that is down has no routes when it comes back.
        Err(error @ kerolox_client::Error::Connect { .. }) => {
            eprintln!("a name server has not been told: {error}")
        }
        told => told.with_context(|| {
            format!("{topic} is deleted, but a name server still has its route")
        })?,
    }
    Ok(())
}

async fn create(site: &Site, settings: &Settings) -> Result<()> {
    let name = &settings.topic;
    names::check_topic(name)?;
    let new = settings.apply(TopicConfig {
        topic_name: name.clone(),
        read_queue_nums: DEFAULT_QUEUES,
        write_queue_nums: DEFAULT_QUEUES,
        perm: permission::READ | permission::WRITE,
        topic_sys_flag: 0,
    });
    let created = site.change(async |admin| match admin.topic(name).await {
        Err(error) if is_not_found(&error) => {
            admin.put_topic(&new, &settings.attributes()).await.map(|()| true)
        }
        found => found.map(|_| false),
    });
    if !created.await?.iter().any(|created| created.it) {
        bail!("the topic {name} already exists. `kerolox topic update` changes it");
    }
    site.screen.say(&format!("created the topic {name}"))
}

async fn update(site: &Site, settings: &Settings) -> Result<()> {
    let (name, attributes) = (&settings.topic, settings.attributes());
    let old = site.each(async |admin| admin.topic(name).await).await?;
    if old.iter().any(|old| settings.queues.is_some_and(|queues| queues < old.it.read_queue_nums)) {
        site.screen.confirm(&format!(
            "Give {name} fewer queues? What is in the others will not be consumed."
        ))?;
    }
    // A topic keeps its messages for at least its window.
    let limits = |change: &str| {
        ["retention.", "reserve.", "dedup.window"].iter().any(|name| change[1..].starts_with(name))
            && change != "+retention.ms=-1"
    };
    if attributes.split_terminator(',').any(limits) {
        site.screen.confirm(&format!(
            "Change how much {name} keeps? Messages past the new limit are deleted."
        ))?;
    }
    site.change(async |admin| {
        admin.put_topic(&settings.apply(admin.topic(name).await?), &attributes).await
    })
    .await?;
    site.screen.say(&format!("updated the topic {name}"))
}

async fn show(site: &Site, topic: String) -> Result<()> {
    let found: Vec<Of<Topic>> = site.ask(Operation::Topic { topic }).await?;
    site.screen.show(&found, |sheet| {
        for Of { broker, it } in &found {
            sheet.line(&format!("On {broker}:"));
            sheet.table(HEADING, [cells(&it.summary)]);
            let queues = it.queue_rows.iter().map(|it| {
                [
                    it.queue.to_string(),
                    it.start.to_string(),
                    it.end.to_string(),
                    or_dash(it.newest_ms.map(time)),
                ]
            });
            sheet.table(["QUEUE", "START", "END", "NEWEST"], queues);
            sheet.table(group::HEADING, it.groups.iter().map(group::cells));
        }
    })
}

fn cells(row: &TopicRow) -> [String; 5] {
    let access = match (row.is_readable, row.is_writable) {
        (true, true) => "read-write",
        (true, false) => "read-only",
        (false, true) => "write-only",
        (false, false) => "closed",
    };
    let retention = row.retention_ms.map_or("forever".into(), age);
    [row.topic.clone(), row.queues.to_string(), access.into(), row.messages.to_string(), retention]
}
