//! Replaces adjacent segments by one that has only their live runs, a little at a time.

use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::Tally;
use crate::block::Run;
use crate::files::Home;
use crate::lore::Gone;
use crate::segment::{Rewriting, Segment, Sight, Walk};
use crate::{Damage, IdMap, OpenError, QueueId};

/// What was live when the plan was made. Nothing that was dead then comes back.
#[derive(Default)]
pub struct Wanted {
    pub starts: IdMap<QueueId, (u64, Gone)>,
    pub held: RoaringTreemap,
}

impl Wanted {
    pub fn includes(&self, run: &Run) -> bool {
        match run.header.offsets() {
            Some(offsets) => self
                .starts
                .get(&run.queue())
                .is_some_and(|(start, gone)| offsets.end > gone.skip(offsets.start.max(*start))),
            None => self.held.contains(run.header.first_number.get()),
        }
    }
}

pub struct Input {
    pub segment: Arc<Segment>,
    pub end: u64,
    /// What has yet to be found in it. The segment goes only once all of that has been copied.
    pub live_bytes: u64,
    pub held_messages: u64,
}

pub struct Cleaning {
    home: Home,
    lineage: u64,
    inputs: Vec<Input>,
    wanted: Arc<Wanted>,
    walk: Option<Walk>,
    damage: Option<Damage>,
    output: Rewriting,
    /// Of what has been copied.
    pub kept: Tally,
    /// Once it has a name there is no going back: a later cleaning could overlap it in part.
    named: Option<Arc<Segment>>,
    is_durable: bool,
}

impl Cleaning {
    pub fn new(home: Home, lineage: u64, inputs: Vec<Input>, wanted: Arc<Wanted>) -> Self {
        let output = Rewriting::new(home.clone(), lineage);
        Self {
            home,
            lineage,
            inputs,
            wanted,
            walk: None,
            damage: None,
            output,
            kept: Tally::default(),
            named: None,
            is_durable: false,
        }
    }

    pub fn positions(&self) -> Range<u64> {
        self.inputs[0].segment.base..self.inputs[self.inputs.len() - 1].end
    }

    /// The new segment, once it is sure to outlast a crash.
    pub fn result(&self) -> Option<Arc<Segment>> {
        self.named.clone().filter(|_| self.is_durable)
    }

    /// Whether its last step failed to sync the directory, and is to be taken again.
    pub fn is_hindered(&self) -> bool {
        self.named.is_some() && !self.is_durable
    }

    /// The first position of the segment that it is reading.
    pub fn reading(&self) -> Option<u64> {
        self.inputs.iter().find(|input| input.has_more()).map(|input| input.segment.base)
    }

    /// Reads about `bytes` more, or finishes. It may wait for the disk.
    pub fn step(&mut self, bytes: u64) -> Result<(), OpenError> {
        let failed = OpenError::at(&self.home.directory);
        let Some(input) = self.inputs.iter_mut().find(|input| input.has_more()) else {
            if self.named.is_none() {
                let first_number = self.inputs[0].segment.first_number;
                self.named =
                    Some(self.output.finish(self.positions(), first_number).map_err(failed)?);
            }
            self.is_durable = self.home.disk.sync_directory(&self.home.directory).is_ok();
            return Ok(());
        };
        let walk = match &mut self.walk {
            Some(walk) => walk,
            none => none.insert(
                Walk::new(&self.home, self.lineage, &input.segment, Some(input.end))?.gently(),
            ),
        };
        let until = walk.read_bytes() + bytes;
        while input.has_more() && walk.read_bytes() < until {
            let more = walk.step(&mut |sight| match sight {
                Sight::Run(run) if self.wanted.includes(&run) => {
                    input.count_out(&run)?;
                    self.kept.add_run(run.header);
                    self.output.push(&run).map_err(&failed)
                }
                // Damage to what is dead does not matter.
                Sight::Fault(fault) => Ok(_ = self.damage.get_or_insert(fault.damage)),
                _ => Ok(()),
            })?;
            if !more && input.has_more() {
                return Err(self.damage.take().unwrap_or_else(|| input.miscount()).into());
            }
        }
        if !input.has_more() {
            (self.walk, self.damage) = (None, None);
        }
        Ok(())
    }

    /// It may wait for the disk.
    pub fn abandon(self) {
        self.output.abandon();
    }
}

impl Input {
    fn has_more(&self) -> bool {
        self.live_bytes > 0 || self.held_messages > 0
    }

    fn count_out(&mut self, run: &Run) -> Result<(), Damage> {
        let (left, found) = match run.header.hold() {
            Some(_) => (&mut self.held_messages, 1),
            None => (&mut self.live_bytes, run.records.len() as u64),
        };
        let rest = left.checked_sub(found).map(|rest| *left = rest);
        rest.ok_or_else(|| self.miscount())
    }

    fn miscount(&self) -> Damage {
        self.segment.damage(0, "the file does not have the messages that were counted in it")
    }
}
