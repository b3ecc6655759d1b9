//! Dead letters. The copies are stored before the original is finished, so a crash may repeat one and never loses it.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;

use kerolox_runtime::Now;
use kerolox_store::{Batch, Limits, LogId, QueueId};
use roaring::RoaringTreemap;

use super::Finished;
use super::lane::Shelf;
use super::postbox::{Postbox, RETRY_MS};
use crate::post::{Buried, Death, Letter, Mailbox, Outlet, PostFormat, Reason};
use crate::{Catalog, Error};

const READ_AT_ONCE: Limits = Limits { records: 1_024, bytes: 1 << 20 };
/// A letter may have very many copies, so they are made about this much at a time.
const SENT_AT_ONCE_BYTES: usize = 1 << 20;
/// Their senders have been refused, so beyond this they can be dropped.
const MOST_REFUSED_BYTES: usize = 16 << 20;

/// The mailbox that a batch is from.
#[derive(Clone, Copy)]
pub(crate) struct Forwarded {
    pub log: LogId,
    pub id: QueueId,
}

/// One mailbox's. It has one lot under way at a time, which keeps their order.
#[derive(Default)]
pub(super) struct Burial {
    /// They take turns.
    doomed: VecDeque<(QueueId, Reason, RoaringTreemap)>,
    /// Records that were never stored, and their bytes.
    refused: (VecDeque<Vec<u8>>, usize),
    /// The lot: how many of those it has, its originals, each letter with the outlets that have yet to be sent it, and
    /// its batches.
    refused_in_lot: usize,
    originals: Option<(QueueId, RoaringTreemap)>,
    unsent: VecDeque<(Vec<u8>, Vec<Outlet>)>,
    pub away: usize,
    failed: Vec<(LogId, Batch)>,
    pub paused_to_ms: Option<u64>,
    has_warned: bool,
}

impl Burial {
    pub fn add(&mut self, lane: QueueId, reason: Reason, offsets: RoaringTreemap) {
        match self.doomed.iter_mut().find(|it| (it.0, it.1) == (lane, reason)) {
            Some((.., doomed)) => *doomed |= offsets,
            None => self.doomed.push_back((lane, reason, offsets)),
        }
    }

    pub fn add_refused(&mut self, record: &[u8]) {
        if self.refused.1 < MOST_REFUSED_BYTES {
            self.refused.0.push_back(record.to_vec());
            self.refused.1 += record.len();
        }
    }

    /// How many letters are dead, and not yet stored elsewhere.
    pub fn count(&self) -> u64 {
        self.count_stored() + (self.refused.0.len() + self.refused_in_lot) as u64
    }

    /// How many of those are in the mailbox's lanes.
    pub fn count_stored(&self) -> u64 {
        self.doomed
            .iter()
            .map(|it| &it.2)
            .chain(self.originals.iter().map(|it| &it.1))
            .map(|it| it.len())
            .sum()
    }

    pub fn handle_forwarded(
        &mut self,
        failed: Option<(LogId, Batch)>,
        (finished, now): (&mut Finished, Now),
    ) {
        self.away -= 1;
        if let Some(failed) = failed {
            self.failed.push(failed);
            self.paused_to_ms = Some(now.steady_ms + RETRY_MS);
        }
        self.finish_if_stored(finished);
    }

    fn finish_if_stored(&mut self, finished: &mut Finished) {
        if self.away == 0 && self.failed.is_empty() && self.unsent.is_empty() {
            self.refused_in_lot = 0;
            self.originals.take().into_iter().for_each(|(lane, all)| finished.finish(lane, all));
        }
    }

    /// Returns whether there may be more to do at once.
    fn start_lot(&mut self, shelf: &mut Shelf, undertaker: &Undertaker) -> Result<bool, Error> {
        let refused = std::mem::take(&mut self.refused).0;
        self.refused_in_lot = refused.len();
        self.unsent
            .extend(refused.iter().filter_map(|it| undertaker.prepare(it, Reason::Overflow).ok()));
        self.doomed.retain(|it| !it.2.is_empty());
        let Some((lane, reason, doomed)) = self.doomed.front_mut() else { return Ok(false) };
        let Some(records) = shelf.read(*lane, doomed, READ_AT_ONCE)? else { return Ok(false) };
        let prepared =
            records.iter().map(|(_, record)| undertaker.prepare(record.bytes(), *reason));
        self.unsent.extend(prepared.collect::<Result<Vec<_>, _>>()?);
        let offsets = RoaringTreemap::from_iter(records.iter().map(|(offset, _)| offset));
        *doomed -= &offsets;
        (self.originals, self.has_warned) = (Some((*lane, offsets)), false);
        self.doomed.rotate_left(1);
        Ok(true)
    }

    fn next_batches(&mut self, shelf: &Shelf, format: &dyn PostFormat) -> Vec<(LogId, Batch)> {
        let (mut batches, mut bytes) = (BTreeMap::<_, Batch>::new(), 0);
        while bytes < SENT_AT_ONCE_BYTES
            && let Some((record, outlets)) = self.unsent.front_mut()
        {
            if let Some(outlet) = outlets.pop() {
                let letter = Letter::of(record);
                let to = outlet.destination(&letter, format);
                let batch = batches.entry(to.place.log).or_default();
                let Ok(()) = batch.push::<Infallible>(to.place.queue, to.format, None, |out| {
                    outlet.write(&letter, (format, shelf.log.store_host()), out);
                    Ok(())
                });
                batch.is_promised = true;
                bytes += record.len();
            }
            self.unsent.pop_front_if(|(_, outlets)| outlets.is_empty());
        }
        batches.into_iter().collect()
    }
}

struct Undertaker<'a> {
    mailbox: &'a Mailbox,
    catalog: &'a Catalog,
    format: &'a dyn PostFormat,
    wall_ms: u64,
}

impl Undertaker<'_> {
    fn prepare(&self, record: &[u8], reason: Reason) -> Result<(Vec<u8>, Vec<Outlet>), Error> {
        let (Mailbox { realm, name, settings, .. }, old) = (self.mailbox, Letter::of(record));
        let key = settings.dead_letter_key.as_deref();
        let death =
            Death { mailbox: name, reason, wall_ms: self.wall_ms, is_readdressed: key.is_some() };
        let Buried { properties, more_keys, barred } = self.format.bury(&old, death);
        let letter = Letter {
            exchange: settings.dead_letter_exchange.as_deref().unwrap_or_default(),
            key: key.unwrap_or(old.key),
            ttl_ms: None,
            has_died: true,
            properties: &properties,
            ..old
        };
        let mut outlets =
            self.catalog.route(realm, (&letter, &more_keys), || self.format.headers(&letter))?;
        outlets.retain(
            |it| !matches!(it, Outlet::Mailbox(it) if barred.iter().any(|name| **name == *it.name)),
        );
        Ok((letter.to_vec(), outlets))
    }
}

impl Postbox {
    /// Returns batches to store. Each is answered by [`Burial::handle_forwarded`].
    pub fn bury(
        &mut self,
        shelf: &mut Shelf,
        catalog: &Catalog,
        format: &dyn PostFormat,
    ) -> Vec<(LogId, Batch)> {
        let burial = &mut self.burial;
        burial.paused_to_ms.take_if(|ms| *ms <= shelf.now.steady_ms);
        if burial.away > 0 || burial.paused_to_ms.is_some() {
            return Vec::new();
        }
        let undertaker =
            Undertaker { mailbox: &self.mailbox, catalog, format, wall_ms: shelf.now.wall_ms };
        let mut batches = std::mem::take(&mut burial.failed);
        while batches.is_empty() {
            let has_more = !burial.unsent.is_empty()
                || burial.start_lot(shelf, &undertaker).unwrap_or_else(|error| {
                    if !std::mem::replace(&mut burial.has_warned, true) {
                        tracing::warn!(queue = ?self.mailbox.name, %error, "a queue's dead letters wait until they can be passed on");
                    }
                    burial.paused_to_ms = Some(shelf.now.steady_ms + RETRY_MS);
                    false
                });
            batches = burial.next_batches(shelf, format);
            burial.away = batches.len();
            burial.finish_if_stored(shelf.finished);
            if !has_more {
                break;
            }
        }
        burial.away = batches.len();
        batches
    }
}
