//! A host's part in a transaction over letters. Its messages are held, as [staged](crate::Hold::Staged), until the
//! coordinator has written a decision that names them.

use kerolox_store::{Handle, LogId, QueueId};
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

    pub(crate) fn parts(&self) -> usize {
        self.staged.len() + self.finished.len()
    }

    pub(crate) fn into_staged(self) -> Vec<u64> {
        self.staged
    }
}

fn decided(catalog: &Catalog, log: LogId) -> impl Iterator<Item = &Parcel> {
    catalog.transactions.iter().filter_map(move |(_, transaction)| transaction.parcels.get(&log))
}

impl Host {
    /// Finishes recovery. What has been decided is never delivered again, and what has not never will be decided.
    pub fn recover_parcels(&mut self, catalog: &Catalog) {
        let mut orphans = self.ledger.staged.clone();
        for parcel in decided(catalog, self.id) {
            orphans -= RoaringTreemap::from_iter(&parcel.staged);
            self.finish_parcel(parcel);
        }
        self.unstage(orphans.into_iter().collect());
    }

    /// Returns the numbers of the messages that are now to be released.
    pub(in crate::host) fn open_parcel(&mut self, parcel: &Parcel) -> Vec<u64> {
        self.finish_parcel(parcel);
        parcel
            .staged
            .iter()
            .copied()
            .filter(|&number| self.ledger.staged.contains(number))
            .collect()
    }

    fn finish_parcel(&mut self, parcel: &Parcel) {
        for some in parcel.finished.chunk_by(|one, next| one.0 == next.0) {
            let (queue, offsets) =
                (some[0].0, RoaringTreemap::from_iter(some.iter().map(|it| it.1)));
            if let Some(postbox) = self.mail.of_lane(queue) {
                postbox
                    .lanes
                    .iter_mut()
                    .filter(|lane| lane.queue == queue)
                    .for_each(|lane| lane.take(&offsets));
                self.ledger.finished.finish(queue, offsets);
            }
        }
    }

    /// Drops messages that no decision names.
    pub fn unstage(&mut self, numbers: Vec<u64>) {
        if !numbers.is_empty() {
            self.log
                .submit(Note::Retired(numbers.clone()).into_batch(), Waiting::Unstaged(numbers));
        }
    }
}
