//! Finding a log's messages, with a helper thread where that takes the disk.

use kerolox_store::{KeyQuery, Log, Lookup, QueueId, ReadError, Stored};

use super::{Host, Waiting};
use crate::message::{Outbox, Reply};
use crate::{Error, StoredMessage};

/// A read that is waiting for a helper thread. It is prepared only when its turn comes, since a
/// search by time takes a copy of part of the index.
pub(crate) type Errand = Box<dyn FnOnce(&Log<Waiting>) -> Work + Send>;
/// Runs on the helper, and returns what the host is then to do.
pub(crate) type Work = Box<dyn FnOnce() -> Sequel + Send>;
pub(crate) type Sequel = Box<dyn FnOnce(&mut Host, &mut Outbox) + Send>;

impl Host {
    pub fn handle_search(
        &mut self,
        query: KeyQuery,
        reply: Reply<Vec<StoredMessage>>,
        out: &mut Outbox,
    ) {
        let search = self.log.search_keys(query);
        self.read(
            search.needs_disk(),
            || search.run(),
            out,
            |host, found, out| {
                let found = host.report(found).and_then(|found| {
                    let live = found.into_iter().filter_map(|it| host.log.present(it).transpose());
                    live.map(|stored| Ok(stored?.into())).collect()
                });
                out.answer(reply, found);
            },
        );
    }

    pub(super) fn search_by_time(&mut self, queue: QueueId, time_ms: u64, reply: Reply<u64>) {
        self.errands.push_back(Box::new(move |log| {
            let (search, end) =
                (log.search(queue, time_ms), log.span(queue).unwrap_or_default().offsets.end);
            let run = move || search.map_or(Ok(end), |search| search.run());
            work(run, |host, offset, out| out.answer(reply, host.report(offset)))
        }));
    }

    pub(super) fn search_births(
        &mut self,
        queue: QueueId,
        time_ms: i64,
        reply: Reply<Option<(u64, i64)>>,
    ) {
        self.errands.push_back(Box::new(move |log| {
            let search = log.search_births(queue, time_ms);
            let run = move || search.map_or(Ok(None), |search| search.run());
            work(run, |host, found, out| out.answer(reply, host.report(found)))
        }));
    }

    /// Even a transaction's end, or a message that is hidden, has one.
    pub(super) fn look_up_time(
        &mut self,
        (queue, offset): (QueueId, u64),
        reply: Reply<Option<u64>>,
        out: &mut Outbox,
    ) {
        let Some(lookup) = self.log.look_up_from(queue, offset) else {
            return out.answer(reply, Ok(None));
        };
        self.read(
            lookup.needs_disk(),
            || lookup.run(),
            out,
            |host, stored, out| {
                out.answer(reply, host.report(stored).map(|stored| stored.map(|it| it.stored_ms)))
            },
        );
    }

    /// Answers with what `describe` makes of the message, if the log still keeps it.
    pub(super) fn look_up<T: Send + Sync + 'static>(
        &mut self,
        lookup: Option<Lookup>,
        describe: impl FnOnce(Stored) -> T + Send + 'static,
        reply: Reply<Option<T>>,
        out: &mut Outbox,
    ) {
        let Some(lookup) = lookup else { return out.answer(reply, Ok(None)) };
        self.read(
            lookup.needs_disk(),
            || lookup.run(),
            out,
            move |host, stored, out| {
                let stored = stored.and_then(|it| it.map_or(Ok(None), |it| host.log.present(it)));
                let found = host.report(stored).map(|stored| stored.map(describe));
                out.answer(reply, found);
            },
        );
    }

    /// Runs `read`, on a helper thread if it `needs_disk`, and then `finish`.
    pub(super) fn read<T: Send + 'static>(
        &mut self,
        needs_disk: bool,
        read: impl FnOnce() -> T + Send + 'static,
        out: &mut Outbox,
        finish: impl FnOnce(&mut Self, T, &mut Outbox) + Send + 'static,
    ) {
        if needs_disk {
            self.errands.push_back(Box::new(|_| work(read, finish)));
        } else {
            finish(self, read(), out);
        }
    }

    fn report<T>(&mut self, read: Result<T, ReadError>) -> Result<T, Error> {
        Ok(read.inspect_err(|error| self.log.handle_read_error(error))?)
    }
}

fn work<T: Send + 'static>(
    read: impl FnOnce() -> T + Send + 'static,
    finish: impl FnOnce(&mut Host, T, &mut Outbox) + Send + 'static,
) -> Work {
    Box::new(|| {
        let result = read();
        Box::new(|host, out| finish(host, result, out))
    })
}
