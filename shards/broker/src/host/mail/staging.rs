//! A host's part in a transaction over letters. Its messages are held, as [staged](crate::Hold::Staged), until the
//! coordinator has written a decision that names them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerolox_store::{Handle, QueueId};
use rkyv::{Archive, Deserialize, Serialize};
use roaring::RoaringTreemap;

use super::Ticket;
use crate::Catalog;
use crate::host::ledger::Note;
use crate::host::{Host, Waiting};
use crate::post::Mailbox;

/// What a transaction does in one log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Parcel {
    /// The numbers of the messages that it releases, in order.
    staged: Vec<u64>,
    /// The letters that it finishes, by lane and offset.
    finished: Vec<(QueueId, u64)>,
}

impl Parcel {
    pub fn release(&mut self, handle: Handle) {
        self.staged.push(handle.number());
    }

    pub fn finish(&mut self, mailbox: &Mailbox, ticket: Ticket) {
        self.finished.push((mailbox.lane(ticket.priority).queue, ticket.offset));
    }

    pub(crate) fn into_staged(self) -> Vec<u64> {
        self.staged
    }
}

/// What recovery has found. Nothing is written of it until the coordinator speaks, since the metadata log that
/// it goes by may yet be replaced by a replica's.
#[derive(Default)]
pub(super) struct Unsettled {
    /// Each decided transaction, with the lanes that it finishes letters in.
    awaited: BTreeMap<Arc<str>, BTreeSet<QueueId>>,
    /// Staged messages that no decision names, or ever will.
    orphans: Vec<u64>,
}

impl Unsettled {
    /// If so, it gives nothing out.
    pub fn holds_up(&self, mailbox: &Mailbox) -> bool {
        self.awaited.values().flatten().any(|lane| mailbox.lane_ids().contains(&lane.0))
    }
}

impl Host {
    pub fn recover_parcels(&mut self, catalog: &Catalog) {
        let mut orphans = self.ledger.staged.clone();
        for (name, transaction) in catalog.transactions.iter() {
            let Some(parcel) = transaction.parcels.get(&self.id) else { continue };
            orphans -= RoaringTreemap::from_iter(&parcel.staged);
            self.mail
                .unsettled
                .awaited
                .insert(name.clone(), parcel.finished.iter().map(|it| it.0).collect());
        }
        self.mail.unsettled.orphans = orphans.into_iter().collect();
    }

    pub(in crate::host) fn unstage_orphans(&mut self) {
        let orphans = std::mem::take(&mut self.mail.unsettled.orphans);
        self.unstage(orphans);
    }

    /// Finishes its letters, and returns the numbers of the messages that are still to be released.
    pub(in crate::host) fn open_parcel(&mut self, name: &str, parcel: &Parcel) -> Vec<u64> {
        self.mail.unsettled.awaited.remove(name);
        for some in parcel.finished.chunk_by(|one, next| one.0 == next.0) {
            self.mail.handle_readable(some[0].0);
            if self.mail.of_lane(some[0].0).is_some() {
                self.ledger.finished.finish(some[0].0, some.iter().map(|it| it.1).collect());
            }
        }
        parcel
            .staged
            .iter()
            .copied()
            .filter(|&number| self.ledger.staged.contains(number))
            .collect()
    }

    /// Drops messages that no decision names.
    pub fn unstage(&mut self, numbers: Vec<u64>) {
        if !numbers.is_empty() && !self.stopping {
            self.log
                .submit(Note::Retired(numbers.clone()).into_batch(), Waiting::Unstaged(numbers));
        }
    }
}
