//! Reads of many queues at once, which return records as they are stored. They never wait here: the peer is told
//! when a queue is worth reading again.

use std::collections::BTreeSet;
use std::ops::Range;

use kerolox_store::{IdMap, Limits, QueueId, QueueSpan, Replicated, Whole};

use super::Host;
use crate::message::{Message, Outbox};
use crate::{Error, Notice, PeerId, Place};

/// What a read from the disk takes of a fetch's bytes, so that one fetch cannot ask for very many.
const LOADING_BYTES: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Fetch {
    pub peer: PeerId,
    /// Whether to go past a transaction that is undecided.
    pub takes_unstable: bool,
    /// For each log. The first record is returned whatever its size.
    pub bytes: usize,
    /// Whether the peer is to be told of more, even in a queue that had some.
    pub wants_more: bool,
}

#[derive(Clone, Copy)]
pub struct Want {
    pub place: Place,
    pub offset: u64,
    pub bytes: usize,
}

pub struct Fetched {
    pub span: QueueSpan,
    pub catch: Catch,
}

pub enum Catch {
    Records {
        whole: Whole,
        is_all: bool,
    },
    Nothing,
    /// The disk has been asked.
    Coming,
    OutOfRange,
}

pub(super) type Watchers = IdMap<QueueId, BTreeSet<PeerId>>;

impl Host {
    pub fn fetch(&mut self, mut fetch: Fetch, wants: &[Want]) -> Vec<Result<Fetched, Error>> {
        let one = |want: &Want| {
            let span = self.log.span(want.place.queue).ok_or(Error::Deleted)?;
            let end = if fetch.takes_unstable { span.unstable_end } else { span.offsets.end };
            let catch = match want.offset {
                _ if !self.log.is_confirmed() => return Err(Error::CatchingUp),
                // Its successor may have that offset.
                offset if offset > span.unstable_end && !self.log.is_surely_newest() => {
                    return Err(Error::CatchingUp);
                }
                offset if offset < span.offsets.start || offset > span.unstable_end => {
                    Catch::OutOfRange
                }
                offset if offset >= end || fetch.bytes == 0 => Catch::Nothing,
                offset => self.catch(want, offset..end, &mut fetch.bytes)?,
            };
            if fetch.wants_more || matches!(catch, Catch::Nothing | Catch::Coming) {
                self.watchers.entry(want.place.queue).or_default().insert(fetch.peer);
            }
            Ok(Fetched { span, catch })
        };
        wants.iter().map(one).collect()
    }

    fn catch(
        &mut self,
        want: &Want,
        offsets: Range<u64>,
        room_bytes: &mut usize,
    ) -> Result<Catch, Error> {
        let limits = Limits { records: u32::MAX, bytes: want.bytes.min(*room_bytes) };
        let Some(whole) = self.log.read_whole(want.place.queue, offsets.clone(), limits)? else {
            *room_bytes = room_bytes.saturating_sub(LOADING_BYTES);
            return Ok(Catch::Coming);
        };
        let (next, bytes) = (whole.found.next_offset, whole.found.length_bytes);
        *room_bytes = room_bytes.saturating_sub(bytes);
        Ok(Catch::Records { whole, is_all: next >= offsets.end })
    }

    pub(super) fn tell_watchers(&mut self, queue: QueueId, out: &mut Outbox) {
        for peer in self.watchers.remove(&queue).into_iter().flatten() {
            out.send(peer.core, Message::Tell { peer, notice: Notice::Readable });
        }
    }

    pub(super) fn forget_watcher(&mut self, peer: PeerId) {
        self.watchers.retain(|_, peers| !(peers.remove(&peer) && peers.is_empty()));
    }
}
