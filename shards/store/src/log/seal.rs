//! Turns batches into a block: groups their records by queue, and gives each its offset and handle.

use crate::batch::{Append, Batch, Placed};
use crate::block::{BlockBuilder, RunHeader};
use crate::index::{Entry, Queue, QueueTable, Recent};
use crate::keys::Key;
use crate::lore::Verdict;
use crate::retention::Tally;
use crate::{Formats, Handle, LogId, QueueId, Rejection, Stamp};

pub(crate) struct Sealer {
    log: LogId,
    formats: Formats,
    /// Queue, batch and append. Kept for its capacity.
    order: Vec<(QueueId, u32, u32)>,
    /// The number of the block's first message, and an entry for each of its messages so far.
    first_number: u64,
    numbered: Recent,
    /// The keys of the last block.
    pub keys: Vec<Key>,
}

impl Sealer {
    pub fn new(log: LogId, formats: Formats) -> Self {
        Self {
            log,
            formats,
            order: Vec::new(),
            first_number: 0,
            numbered: Recent::default(),
            keys: Vec::new(),
        }
    }

    /// Returns each queue that grew, with its new end.
    pub fn fill<T>(
        &mut self,
        block: &mut BlockBuilder,
        batches: &mut [(Batch, T)],
        (queues, tally): (&mut QueueTable, &mut Tally),
        wall_ms: u64,
    ) -> Vec<(QueueId, u64)> {
        let mut order = std::mem::take(&mut self.order);
        for (batch_number, (batch, _)) in (0..).zip(batches.iter()) {
            order.extend(
                (0..).zip(&batch.appends).map(|(n, append)| (append.queue, batch_number, n)),
            );
        }
        order.sort_unstable();
        self.keys.clear();
        self.first_number = queues.next_number();

        let mut grown = Vec::new();
        for group in order.chunk_by(|before, after| before.0 == after.0) {
            let id = group[0].0;
            let mut queue = if id == QueueId::NONE { None } else { queues.for_append(id) };
            for &(_, batch, append) in group {
                let Batch { bytes, appends, .. } = &mut batches[batch as usize].0;
                let append = &mut appends[append as usize];
                let records = &bytes[append.range.clone()];
                if let Some(queue) = &mut queue {
                    let is_admitted = match append.format.is_bundled() {
                        true => self.admit(queue, append, records, wall_ms),
                        false => append.rejection.is_none(),
                    };
                    if !is_admitted {
                        continue;
                    }
                    let joined = append.hold.is_none().then_some(&mut **queue);
                    tally.add(records.len() as u64, joined.is_none());
                    append.placed = Some(self.place(block, joined, append, records, wall_ms));
                } else if id == QueueId::NONE {
                    block.start_run(RunHeader::new(id, append.format));
                    block.push(records);
                }
            }
            grown.extend(queue.map(|queue| (id, queue.summary.end)));
        }
        if !self.numbered.is_empty() {
            let all = queues.for_append(QueueId::NUMBERED).expect("it is never removed");
            all.append(&self.numbered);
            grown.push((QueueId::NUMBERED, all.summary.end));
        }
        self.keys.iter().for_each(|&key| queues.keys.insert(key));
        self.numbered.clear();
        order.clear();
        self.order = order;
        grown
    }

    /// Returns whether a bundle is to be stored, and otherwise says in `append` what has become of it.
    fn admit(&self, queue: &mut Queue, append: &mut Append, record: &[u8], wall_ms: u64) -> bool {
        let format = self.formats.get(append.format).expect("appends are in a known format");
        let (lore, end) = (queue.lore.get_or_insert_default(), queue.summary.end);
        lore.has_bundles = true;
        let Some(mark) = format.bundles().and_then(|it| it.mark(record)) else { return true };
        let messages = format.describe(record).expect("appends hold valid records").messages;
        let found = |first_offset| Placed { first_offset, first_handle: Handle(0), messages: 0 };
        match (lore.producers.judge(mark, messages), append.rejection) {
            // Even of a transaction that has ended since.
            (Verdict::Repeats(offset), None | Some(Rejection::NoTransaction)) => {
                append.placed = Some(found(offset))
            }
            (_, Some(_)) => {}
            (Verdict::Needless, None) => append.placed = Some(found(end)),
            (Verdict::Rejected(rejection), None) => append.rejection = Some(rejection),
            (Verdict::Store, None) => {
                lore.producers.record(mark, end, messages, wall_ms);
                return true;
            }
        }
        false
    }

    /// A held record joins no `queue`.
    #[inline]
    fn place(
        &mut self,
        block: &mut BlockBuilder,
        mut queue: Option<&mut Queue>,
        append: &Append,
        mut records: &[u8],
        wall_ms: u64,
    ) -> Placed {
        let format = self.formats.get(append.format).expect("appends are in a known format");
        let (stored_ms, first_offset) = queue
            .as_mut()
            .map_or((wall_ms, 0), |queue| (queue.store_time(wall_ms), queue.summary.end));
        let first_number = self.first_number + self.numbered.len() as u64;
        let (mut messages, mut latest_born_ms, bytes) = (0, i64::MIN, records.len() as u64);
        while !records.is_empty() {
            let record = format.describe(records).expect("appends hold valid records");
            let (offset, number) =
                (first_offset + u64::from(messages), first_number + u64::from(messages));
            if append.hold.is_some() || !block.continues(append.queue, append.format) {
                let mut run = RunHeader::new(append.queue, append.format);
                run.held = append.hold.is_some().into();
                run.first_offset.set(append.hold.unwrap_or(offset));
                (run.first_number, run.stored_ms) = (number.into(), stored_ms.into());
                (run.earliest_born_ms, run.latest_born_ms) = (i64::MAX.into(), i64::MIN.into());
                block.start_run(run);
            }
            let pushed = block.push(&records[..record.length]);
            let handle = Handle::new(self.log, number);
            format.stamp(pushed.record, Stamp { offset, handle, stored_ms });
            let run = pushed.run;
            run.messages += record.messages;
            run.earliest_born_ms.set(run.earliest_born_ms.get().min(record.born_ms));
            run.latest_born_ms.set(run.latest_born_ms.get().max(record.born_ms));

            let entry = Entry::new(
                pushed.run_position,
                pushed.distance,
                (&record, append.format),
                append.hold,
            );
            self.numbered.push(entry, record.messages as usize);
            queue.iter_mut().for_each(|queue| queue.push(entry, record.messages as usize));
            Key::all_of(&record, number, stored_ms, append.hold.is_some())
                .for_each(|key| self.keys.push(key));
            messages += record.messages;
            latest_born_ms = latest_born_ms.max(record.born_ms);
            records = &records[record.length..];
        }
        queue.into_iter().for_each(|queue| queue.count(bytes, latest_born_ms));
        Placed { first_offset, first_handle: Handle::new(self.log, first_number), messages }
    }
}
