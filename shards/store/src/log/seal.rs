//! Turns batches into a block: groups their records by queue, and gives each its offset and handle.

use crate::batch::{Append, Batch, Placed};
use crate::block::{BlockBuilder, RunHeader};
use crate::index::{Entry, Queue, QueueTable};
use crate::{Formats, Handle, LogId, QueueId, Stamp};

pub(crate) struct Sealer {
    log: LogId,
    formats: Formats,
    pub next_number: u64,
    /// Queue, batch and append. Kept for its capacity.
    order: Vec<(QueueId, u32, u32)>,
}

impl Sealer {
    pub fn new(log: LogId, formats: Formats, next_number: u64) -> Self {
        Self { log, formats, next_number, order: Vec::new() }
    }

    /// Returns each queue that grew, with its new end.
    pub fn fill<T>(
        &mut self,
        block: &mut BlockBuilder,
        batches: &mut [(Batch, T)],
        queues: &mut QueueTable,
        wall_ms: u64,
    ) -> Vec<(QueueId, u64)> {
        let mut order = std::mem::take(&mut self.order);
        for (batch_number, (batch, _)) in (0..).zip(batches.iter()) {
            order.extend(
                (0..).zip(&batch.appends).map(|(n, append)| (append.queue, batch_number, n)),
            );
        }
        order.sort_unstable();

        let mut grown = Vec::new();
        for group in order.chunk_by(|before, after| before.0 == after.0) {
            let id = group[0].0;
            let mut queue = if id == QueueId::NONE { None } else { queues.for_append(id) };
            for &(_, batch, append) in group {
                let Batch { bytes, appends } = &mut batches[batch as usize].0;
                let append = &mut appends[append as usize];
                let records = &bytes[append.range.clone()];
                if let Some(queue) = &mut queue {
                    append.placed = Some(self.place(block, queue, append, records, wall_ms));
                } else if id == QueueId::NONE {
                    block.start_run(RunHeader::new(id, append.format));
                    block.push(records);
                }
            }
            grown.extend(queue.map(|queue| (id, queue.summary.end)));
        }
        order.clear();
        self.order = order;
        grown
    }

    #[inline]
    fn place(
        &mut self,
        block: &mut BlockBuilder,
        queue: &mut Queue,
        append: &Append,
        mut records: &[u8],
        wall_ms: u64,
    ) -> Placed {
        let format = self.formats.get(append.format).expect("appends are in a known format");
        let stored_ms = queue.store_time(wall_ms);
        let first_handle = Handle::new(self.log, self.next_number);
        let mut placed = Placed { first_offset: queue.summary.end, first_handle, messages: 0 };
        while !records.is_empty() {
            let record = format.describe(records).expect("appends hold valid records");
            let (offset, number) = (queue.summary.end, self.next_number);
            if !block.continues(append.queue, append.format) {
                let mut run = RunHeader::new(append.queue, append.format);
                (run.first_offset, run.first_number) = (offset.into(), number.into());
                run.stored_ms.set(stored_ms);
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

            let entry = Entry::new(pushed.run_position, pushed.distance, &record);
            (0..record.messages).for_each(|_| queue.push(entry));
            self.next_number += u64::from(record.messages);
            placed.messages += record.messages;
            records = &records[record.length..];
        }
        placed
    }
}
