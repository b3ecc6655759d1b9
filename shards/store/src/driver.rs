//! Carries out a log's actions on the core that owns it.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use kerolox_runtime::disk::{SegmentWriter, note_messages_written};
use kerolox_runtime::{Now, Signal, on_helper, spawn};

use crate::{Action, Flush, Log, Write};

/// Whatever holds a log on a core.
pub trait LogOwner: Clone + 'static {
    type Token;

    /// Lends the log for a moment.
    fn with_log<R>(&self, action: impl FnOnce(&mut Log<Self::Token>) -> R) -> R;

    /// The log has had input, and so may have output and more actions.
    fn log_changed(&self);

    /// The log has a new block for its slaves.
    fn block_sealed(&self);
}

/// Polls the log each time `wake` is raised, until it is closed.
pub async fn drive(owner: impl LogOwner, wake: &Signal) {
    let mut open = None;
    while !owner.with_log(|log| log.is_closed()) {
        wake.wait().await;
        while let Some(action) = owner.with_log(|log| log.poll_action(Now::read())) {
            match action {
                Action::Write(write) => {
                    let durable = owner.with_log(|log| log.flush() == Flush::Sync);
                    let writer = writer_for(&mut open, &write, durable, || {
                        !owner.with_log(|log| log.is_stopping())
                    })
                    .await;
                    owner.block_sealed();
                    if write.has_messages {
                        note_messages_written(write.length, Now::read());
                    }
                    let end_position = write.end_position;
                    let written = async move {
                        writer?.write(write.route, write.offset, write.pages()).await
                    };
                    report(&owner, written, move |log, result| {
                        log.handle_written(end_position, result, Now::read());
                    });
                }
                Action::Sync => {
                    let (_, writer) = open.clone().expect("a sync follows a write");
                    report(&owner, async move { writer.sync().await }, Log::handle_synced);
                }
                Action::Job(job) => report(&owner, on_helper(|| job.run()), |log, finished| {
                    log.handle_finished(finished, Now::read());
                }),
            }
        }
        if owner.with_log(|log| log.has_output()) {
            owner.log_changed();
        }
    }
}

/// Starts `work`, and hands the log its result.
fn report<O: LogOwner, R>(
    owner: &O,
    work: impl Future<Output = R> + 'static,
    handle: impl FnOnce(&mut Log<O::Token>, R) + 'static,
) {
    let owner = owner.clone();
    spawn(async move {
        let result = work.await;
        owner.with_log(|log| handle(log, result));
        owner.log_changed();
    });
}

async fn writer_for(
    open: &mut Option<(PathBuf, Rc<SegmentWriter>)>,
    write: &Write,
    durable: bool,
    may_wait: impl Fn() -> bool,
) -> io::Result<Rc<SegmentWriter>> {
    Ok(match open {
        Some((path, writer)) if path.as_os_str() == write.path() => writer.clone(),
        _ => {
            let writer = Rc::new(SegmentWriter::open(write.path(), durable, may_wait).await?);
            open.insert((write.path().to_owned(), writer)).1.clone()
        }
    })
}
