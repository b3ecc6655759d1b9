//! Does for one log what its core would: carries out its actions, in whatever order the seed says. Each
//! takes two steps, its effect on the disk and then its result, so that a kill can come between them.

use std::io;
use std::path::PathBuf;

use kerolox_runtime::Now;
use kerolox_runtime::disk::{Disk, PAGE_BYTES, Route};
use kerolox_store::{Action, Finished, Flush, Log, Write};

use crate::MemoryDisk;

enum Stage {
    Started(Action),
    Written(Write, io::Result<()>),
    Synced(io::Result<()>),
    Finished(Finished),
}

#[derive(Default)]
pub struct Driver {
    under_way: Vec<Stage>,
    last_written: PathBuf,
}

impl Driver {
    pub fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }

    /// Starts what the log asks for, and checks that its writes may run together.
    pub fn start_actions<T>(&mut self, log: &mut Log<T>, now: Now) {
        while let Some(action) = log.poll_action(now) {
            if let Action::Write(new) = &action {
                assert_eq!((new.offset % PAGE_BYTES, new.length as u64 % PAGE_BYTES), (0, 0));
                for earlier in &self.under_way {
                    let (Stage::Started(Action::Write(earlier)) | Stage::Written(earlier, _)) =
                        earlier
                    else {
                        continue;
                    };
                    assert!(earlier.offset + earlier.length as u64 <= new.offset, "writes overlap");
                    assert!(earlier.route == Route::Ring && new.route == Route::Ring);
                }
                self.last_written = new.path().to_owned();
            }
            self.under_way.push(Stage::Started(action));
        }
    }

    /// Takes one action a step further. Returns false if there is none.
    pub fn step<T>(
        &mut self,
        log: &mut Log<T>,
        disk: &MemoryDisk,
        random: &mut fastrand::Rng,
        now: Now,
    ) -> bool {
        if self.under_way.is_empty() {
            return false;
        }
        match self.under_way.swap_remove(random.usize(..self.under_way.len())) {
            Stage::Started(Action::Write(write)) => {
                let result = perform(&write, disk, log.flush() == Flush::Sync);
                self.under_way.push(Stage::Written(write, result));
            }
            Stage::Started(Action::Sync) => {
                self.under_way.push(Stage::Synced(
                    disk.open(&self.last_written).and_then(|file| file.sync()),
                ));
            }
            Stage::Started(Action::Job(job)) => self.under_way.push(Stage::Finished(job.run())),
            Stage::Written(write, result) => log.handle_written(write.end_position, result, now),
            Stage::Synced(result) => log.handle_synced(result),
            Stage::Finished(finished) => log.handle_finished(finished, now),
        }
        true
    }

    /// Each write that is under way may or may not reach the disk's cache.
    pub fn kill(&mut self, disk: &MemoryDisk, random: &mut fastrand::Rng) {
        for stage in std::mem::take(&mut self.under_way) {
            if let Stage::Started(Action::Write(write)) = stage
                && random.bool()
            {
                let _ = perform(&write, disk, false);
            }
        }
    }
}

fn perform(write: &Write, disk: &MemoryDisk, durable: bool) -> io::Result<()> {
    let file = disk.open(write.path())?;
    assert!(write.offset + write.length as u64 <= file.length()?, "a write has no space allocated");
    let pages = write.pages();
    assert!(
        pages.len() == write.length && pages.as_ptr().addr().is_multiple_of(PAGE_BYTES as usize)
    );
    if durable {
        disk.write_durably(write.path(), &pages, write.offset)
    } else {
        file.write_at(&pages, write.offset)
    }
}
