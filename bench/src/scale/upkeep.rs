//! The heavy disk work that a steady sender should hardly notice.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_loadgen::{Target, read, read_back, send};

use super::background::check_none_refused;
use super::reclaiming::Reclaiming;
use super::statistics::median;
use super::steady_sender::{Slowdown, beside, median_of_rounds};
use super::used_memory::UsedMemory;
use crate::measure::{PER_PULL, backlog_load, fill};
use crate::trial::{Figure, Trial};
use crate::{store_files, usage};

/// Less than the steady sender runs alone, so that the whole backlog expires at once.
const AGE_LIMIT: Duration = Duration::from_secs(1);
/// Two topics take turns to send so many, which leaves every segment three quarters dead.
const DOOMED_PER_TURN: u64 = 3072;
const KEPT_PER_TURN: u64 = 1024;

pub fn cold_replay(trial: &Trial) -> Result<Vec<Figure>> {
    let (backlog, receipt) = fill(trial, "backlog", trial.effort.disturbing_messages)?;
    let mut rates = Vec::new();
    let mut figures = median_of_rounds(trial, || {
        // The kernel would keep the pages that the last round left mapped.
        trial.broker.kill_and_restart()?;
        store_files::drop_from_page_cache(&trial.broker.store())?;
        let process_id = trial.broker.process_id();
        let memory = UsedMemory::take(usage::allocated_bytes(&trial.broker.store())?)?;
        beside(trial, || {
            let (read_before, started) = (usage::disk_read_bytes(process_id)?, Instant::now());
            let report =
                memory.free_during(process_id, || read_back(&backlog, PER_PULL, &receipt))?;
            let replayed = report.body_bytes;
            rates.push(report.messages_per_second);
            let replaying = started..Instant::now();
            let from_disk = usage::disk_read_bytes(process_id)? - read_before;
            ensure!(from_disk >= replayed, "only {from_disk} of {replayed} bytes came from disk");
            Ok(replaying)
        })
    })?;
    figures.push(Figure::plain(median(rates)?));
    Ok(figures)
}

pub fn deletion(trial: &Trial) -> Result<Vec<Figure>> {
    median_of_rounds(trial, || {
        trial.empty_the_store()?;
        let (doomed, _) = fill(trial, "doomed", trial.effort.disturbing_messages)?;
        beside_expiry_of(trial, &doomed)
    })
}

pub fn cleaning(trial: &Trial) -> Result<Vec<Figure>> {
    median_of_rounds(trial, || {
        trial.empty_the_store()?;
        let (doomed, kept) = (trial.topic("doomed")?, trial.topic("kept")?);
        let turns = trial.effort.disturbing_messages / (DOOMED_PER_TURN + KEPT_PER_TURN);
        for _ in 0..turns {
            for (target, messages) in [(&doomed, DOOMED_PER_TURN), (&kept, KEPT_PER_TURN)] {
                check_none_refused(&send(target, &backlog_load(messages))?.report)?;
            }
        }
        let slowdown = beside_expiry_of(trial, &doomed)?;
        let cleaned_bytes = store_files::cleaned_bytes(&store_files::list(&trial.broker.store())?);
        ensure!(cleaned_bytes > 0, "the segments went, but no cleaned file holds anything");
        let (sent, found) = (turns * KEPT_PER_TURN, read(&kept, PER_PULL)?.messages);
        ensure!(found == sent, "cleaning left {found} of {sent} messages");
        Ok(slowdown)
    })
}

fn beside_expiry_of(trial: &Trial, doomed: &Target) -> Result<Slowdown> {
    let (reclaiming, interruption) =
        (Reclaiming::expect_in(trial.broker.store())?, trial.interruption);
    beside(trial, || doomed.limit_age(AGE_LIMIT).and_then(|()| reclaiming.wait(interruption)))
}
