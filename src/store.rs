//! `kerolox store check` and `kerolox store repair`.

use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use kerolox_broker::{Audit, Damage, Directory, OpenError, Topic, TopicRetention};
use kerolox_runtime::disk::{Disk, RealDisk};

use crate::config::Source;
use crate::serve::FORMATS;

const ASIDE: &str = "damaged";
/// Between lines of progress, where there is no terminal to redraw one on.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
pub enum Command {
    /// Read the whole store and report any damage, changing nothing
    Check(Source),
    /// Set damaged runs aside, and keep everything else
    Repair(Source),
}

pub fn run(command: &Command) -> Result<()> {
    let (Command::Check(location) | Command::Repair(location)) = command;
    let root = crate::config::store_path(location.file.as_deref(), &location.settings)?;
    let is_store =
        Directory::on(Arc::new(RealDisk), &root, FORMATS).logs().map(|logs| !logs.is_empty());
    ensure!(
        root.exists() && is_store?,
        "there is no store in {}; set storePathRootDir",
        root.display()
    );
    let directory = Directory::lock(&root, FORMATS).map_err(|error| match error {
        OpenError::Locked(_) => anyhow!("{error}. Stop that first"),
        _ => error.into(),
    })?;
    let (size, mut out) = (Audit::size(&directory)?, std::io::stdout());

    if let Command::Check(_) = command {
        let damage =
            with_progress("Checking", size, |progress| Audit::check(&directory, progress))?;
        list(&damage)?;
        if !damage.is_empty() {
            bail!(
                "the store is damaged. Restore it from a copy, or run `kerolox store repair` to keep the rest"
            );
        }
        return Ok(writeln!(out, "{} has no damage", root.display())?);
    }
    let audit =
        with_progress("Reading", 2 * size, |progress| Audit::for_repair(&directory, progress))?;
    if audit.damage.is_empty() {
        return Ok(writeln!(out, "{} has no damage, and has not been changed", root.display())?);
    }
    list(&audit.damage)?;
    // First, because a repair that is interrupted may already have lifted them.
    list_limits(&audit.topics_in_doubt())?;
    // The controller must not take this store for one that has everything.
    RealDisk.remove(&root.join(kerolox_cluster::ID_FILE))?;
    RealDisk.sync_directory(&root)?;
    let aside = root.join(ASIDE);
    for adopter in
        with_progress("Repairing", audit.repair_size(), |progress| audit.repair(&aside, progress))?
    {
        writeln!(out, "Messages whose topics were lost are now in {adopter}")?;
    }
    Ok(writeln!(
        out,
        "The store is repaired, and the damaged bytes are in {}. The next start rebuilds the index",
        aside.display()
    )?)
}

fn list(damage: &[Damage]) -> std::io::Result<()> {
    damage.iter().try_for_each(|damage| writeln!(std::io::stdout(), "{damage}"))
}

fn list_limits(topics: &[Arc<Topic>]) -> std::io::Result<()> {
    if topics.is_empty() {
        return Ok(());
    }
    let mut out = std::io::stdout();
    writeln!(
        out,
        "Changes to topics may have been lost, so every topic will now keep its messages for ever. \
         Set each one's limits again with `kerolox topic update TOPIC --retention AGE`, or \
         with `--retention default` for the broker's age"
    )?;
    for topic in topics {
        let TopicRetention { age_ms, bytes, .. } = topic.settings.retention;
        let age = age_ms.map(|ms| match ms {
            TopicRetention::FOR_EVER_MS => "+retention.ms=-1".into(),
            ms => format!("+retention.ms={ms}"),
        });
        let size = bytes.map(|bytes| format!("+retention.bytes={bytes}"));
        let limits = Vec::from_iter(age.into_iter().chain(size)).join(",");
        if !limits.is_empty() {
            writeln!(out, "The last limits known for {} are {limits}", topic.name)?;
        }
    }
    Ok(())
}

/// Shows on standard error how much of `bytes` the work has said that it has read.
fn with_progress<T>(doing: &'static str, bytes: u64, work: impl FnOnce(&dyn Fn(u64)) -> T) -> T {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left");
    let bar = ProgressBar::new(bytes)
        .with_style(style.expect("the template is valid"))
        .with_message(doing);
    let logged = Cell::new(None::<Instant>);
    let result = work(&|more| {
        bar.inc(more);
        if !std::io::stderr().is_terminal()
            && logged.get().is_none_or(|at| at.elapsed() >= LOG_INTERVAL)
        {
            logged.set(Some(Instant::now()));
            eprintln!(
                "{doing}: {}% of {}",
                (bar.position() * 100 / bytes.max(1)).min(100),
                indicatif::HumanBytes(bytes)
            );
        }
    });
    bar.finish_and_clear();
    result
}
