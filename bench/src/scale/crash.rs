//! Restarting a large store whose broker was killed under full load.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_loadgen::{Pace, Receipt, Target, read_back, send_until_disconnected};

use super::background::{Background, check_none_refused};
use crate::measure::{IN_FLIGHT, PER_PULL};
use crate::trial::{Figure, Trial};
use crate::usage;

/// Recovery's work depends on how long ago the last snapshot was, so the kills are spread over the
/// 256 MiB between two.
const BYTES_BETWEEN_KILLS: u64 = 90_000_000;
const SIZE_POLL: Duration = Duration::from_millis(20);

/// The slowest restart counts.
pub fn restart_when_large(trial: &Trial) -> Result<Vec<Figure>> {
    let target = trial.topic("load")?;
    let (mut slowest, mut receipts) = (Duration::ZERO, Vec::new());
    for kill in 0..trial.effort.runs as u64 {
        let stored_bytes = trial.effort.stored_bytes + kill * BYTES_BETWEEN_KILLS;
        let (ready, receipt) = kill_at(trial, &target, stored_bytes)?;
        eprintln!("        ready in {ready:.2?}, with {} more messages", receipt.messages());
        slowest = slowest.max(ready);
        receipts.push(receipt);
    }
    for receipt in &receipts {
        read_back(&target, PER_PULL, receipt)?;
    }
    Ok(vec![Figure::plain(slowest.as_secs_f64())])
}

fn kill_at(trial: &Trial, target: &Target, stored_bytes: u64) -> Result<(Duration, Receipt)> {
    let mut load = Background::start(target, Pace::InFlight(IN_FLIGHT), send_until_disconnected);
    let (mut size, mut grew_at) = (0, Instant::now());
    // Not before the load is flowing, even if the store is already large enough.
    while load.take_answers()?.is_empty() || size < stored_bytes {
        trial.interruption.sleep(SIZE_POLL)?;
        let new_size = usage::allocated_bytes(&trial.broker.store())?;
        if new_size > size {
            (size, grew_at) = (new_size, Instant::now());
        }
        ensure!(grew_at.elapsed() < target.timeout, "the store stopped growing at {size} bytes");
    }
    let ready = trial.broker.kill_and_restart()?;
    let sent = load.stop()?;
    check_none_refused(&sent.report)?;
    Ok((ready, sent.receipt))
}
