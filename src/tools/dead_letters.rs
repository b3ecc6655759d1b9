//! `kerolox dlq`.

use std::cell::Cell;

use anyhow::{Context, Result};
use clap::Subcommand;
use kerolox_wire::operation::{GroupRow, Message, Operation, Page};

use super::message::{self, Limit};
use super::site::{ListOptions, Of, Site};

#[derive(Subcommand)]
pub enum Command {
    /// List the groups that have dead letters, or one group's oldest
    #[command(mut_arg("limit", |it| it.requires("group")))]
    List {
        group: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Hand a group's dead letters to that group again, and to no other, with their ids
    Redrive {
        group: String,
        /// Only the oldest so many
        #[arg(short, long)]
        limit: Option<u64>,
    },
}

pub async fn run(command: Command, site: &Site) -> Result<()> {
    match command {
        Command::List { group: Some(group), limit } => message::table(
            site,
            &site.page(Operation::DeadLetters { group, limit: limit.get() }).await?,
        ),
        Command::List { group: None, .. } => {
            let all = ListOptions { filter: String::new(), all: false, limit: usize::MAX };
            let mut groups: Vec<Of<GroupRow>> = site
                .list(&all, Operation::Groups, |it: &GroupRow| (it.dead_letters, &it.group))
                .await?;
            groups.retain(|row| row.it.dead_letters > 0);
            site.table(&groups, ["GROUP", "DEAD"], |it| {
                [it.group.clone(), it.dead_letters.to_string()]
            })
        }
        Command::Redrive { group, limit } => redrive(site, &group, limit.unwrap_or(u64::MAX)).await,
    }
}

async fn redrive(site: &Site, group: &str, limit: u64) -> Result<()> {
    let count = || Operation::DeadLetters { group: group.into(), limit: 0 };
    let waiting: Vec<Of<Page<Message>>> = site.ask(count()).await?;
    let (wanted, done) =
        (waiting.iter().map(|page| page.it.total).sum::<u64>().min(limit), Cell::new(0));
    if wanted > 0 {
        site.screen.confirm(&format!("Hand {wanted} dead letters to {group} again?"))?;
    }
    // Each broker stops at what it had, or it could chase those that fail again for ever.
    let redriven = site.change(async |admin| {
        let own = admin.operate::<Page<Message>>(&count()).await?.total;
        let end = wanted.min(done.get() + own);
        while done.get() < end {
            let redrive =
                Operation::Redrive { group: group.into(), limit: (end - done.get()) as usize };
            match admin.operate::<Page<String>>(&redrive).await?.rows.len() {
                0 => break,
                more => done.update(|done| done + more as u64),
            }
        }
        Ok(())
    });
    redriven.await.with_context(|| format!("stopped after {} dead letters", done.get()))?;
    let done = done.get();
    site.screen.show(&serde_json::json!({ "redriven": done }), |sheet| {
        sheet.line(&format!("handed {done} dead letters to {group}"))
    })
}
