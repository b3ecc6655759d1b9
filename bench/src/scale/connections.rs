//! Very many connections, beside a steady sender.

use std::time::Instant;

use anyhow::Result;
use kerolox_loadgen::Crowd;

use super::steady_sender::{beside, median_of_rounds};
use crate::measure::BODY_BYTES;
use crate::trial::{Figure, Trial};
use crate::usage;

pub fn many_connections(trial: &Trial) -> Result<Vec<Figure>> {
    let (target, process_id) = (trial.topic("crowd")?, trial.broker.process_id());
    let (effort, interruption) = (trial.effort, trial.interruption);
    let mut memory_mb = 0.0;
    let mut figures = median_of_rounds(trial, || {
        // Outlives the sender, which is not to be timed while the crowd leaves.
        let mut crowd = None;
        let slowdown = beside(trial, || {
            crowd.insert(Crowd::connect(&target, effort.connections)?).send_on_each(BODY_BYTES)?;
            interruption.sleep(effort.native_warm_up)?;
            let open_since = Instant::now();
            interruption.sleep(effort.run / 2)?;
            Ok(open_since..Instant::now())
        })?;
        // Again, to show that the broker had kept them all.
        crowd.iter_mut().try_for_each(|crowd| crowd.send_on_each(BODY_BYTES))?;
        memory_mb = usage::anonymous_mb(process_id)?.max(memory_mb);
        Ok(slowdown)
    })?;
    figures.push(Figure::plain(memory_mb));
    Ok(figures)
}
