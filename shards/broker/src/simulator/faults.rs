//! The faults after which the broker must go on by itself, or at the next start.

use kerolox_runtime::disk::Disk;
use kerolox_runtime::{Now, TICK_MS};
use kerolox_simulation::SECTOR_BYTES;

use super::world::{RESERVE_BYTES, World};

const YEAR_MS: u64 = 365 * 86_400_000;

impl World {
    /// Ends with the broker running on a disk that is well.
    pub fn work_under_faults(&mut self) {
        // Each stretch has only some kinds of fault, or the drastic ones would crowd out the rest.
        let kinds = self.random.u8(..) & self.random.u8(..);
        for _ in 0..self.random.u32(20..250) {
            if !self.is_running() {
                self.restart();
            }
            match self.random.u8(..100) {
                0..40 => self.act(),
                40..84 => (0..self.random.u8(1..12)).for_each(|_| _ = self.step(false)),
                84..92 => {
                    let ms = self.random.u64(1..40) * TICK_MS;
                    self.tick(ms);
                }
                92..94 => {
                    let ms = 1 << self.random.u32(9..14);
                    self.rest(ms);
                }
                _ => {
                    let kind = self.random.u8(..8);
                    if kinds >> kind & 1 == 1 {
                        self.inflict(kind);
                    }
                }
            }
        }
        if self.is_running() && self.random.bool() {
            self.end();
        }
        self.heal();
    }

    fn inflict(&mut self, kind: u8) {
        match kind {
            0 | 1 => self.end(),
            2 => self.light_fuse(),
            3 => self.fail_disk(),
            4 => self.stall(),
            // A day's jump lets a queue forget its producers, and one back puts off every expiry.
            5 if self.streams.is_some() || self.mail.is_some() => {}
            5 => self.jump_clock(),
            6 => self.fill_disk(),
            _ => self.damage_index(),
        }
    }

    /// Starts the broker, killing it a few times as it recovers.
    pub fn restart(&mut self) {
        if self.random.u8(..3) == 0 {
            self.lose_power();
        }
        self.spoil_derived_files();
        let downtime_ms = self.random.u64(..5_000);
        self.tick(downtime_ms);
        while self.random.u8(..4) == 0 {
            self.disk().faults(|faults| faults.fuse = Some(self.random.u32(1..40)));
            if self.start().is_err() {
                self.count("kills during recovery");
            }
            self.kill();
            if self.random.bool() {
                self.lose_power();
            }
        }
        if self.start().is_err() {
            let is_unwell = self.is_disk_unwell();
            self.cure_disk();
            self.start().unwrap_or_else(|error| panic!("the broker does not start: {error}"));
            assert!(is_unwell, "the broker started only at the second try");
        }
    }

    /// Only a log whose own write or sync has failed may need a restart.
    pub fn heal(&mut self) {
        self.cure_disk();
        self.rest(1_000);
        if self.is_running() && self.process().has_failed() {
            self.count("failed logs");
            self.end();
        }
        if !self.is_running() {
            self.restart();
        }
    }

    fn end(&mut self) {
        match self.random.u8(..5) {
            0 => self.stop(),
            1 | 2 => self.lose_power(),
            _ => {
                self.count("kills");
                self.kill();
            }
        }
    }

    /// The process dies in the middle of whatever it is then doing to the disk.
    pub fn light_fuse(&mut self) {
        self.disk().faults(|faults| faults.fuse = Some(self.random.u32(1..60)));
    }

    /// Some of its changes fail from now on, or none does.
    pub fn fail_disk(&mut self) {
        self.disk().faults(|faults| faults.failure_rate = [0.0, 0.01, 0.1][self.random.usize(..3)]);
    }

    pub fn is_disk_unwell(&self) -> bool {
        self.disk().faults(|faults| faults.failure_rate > 0.0 || faults.taken_bytes > 0)
    }

    pub fn cure_disk(&mut self) {
        self.disk().faults(|faults| {
            (faults.fuse, faults.failure_rate, faults.taken_bytes) = (None, 0.0, 0)
        });
    }

    /// The disk does nothing for some seconds, while clients and the clock go on.
    fn stall(&mut self) {
        self.count("stalls");
        for _ in 0..self.random.u8(1..12) {
            self.act();
            self.tick(400);
            while self.step(true) {}
        }
    }

    pub fn jump_clock(&mut self) {
        self.count("clock jumps");
        let by_ms = self.random.choice([1_000, 3_600_000, YEAR_MS, 5 * YEAR_MS]).unwrap();
        let wall_ms = if self.random.bool() {
            self.now.wall_ms + by_ms
        } else {
            self.now.wall_ms.saturating_sub(by_ms)
        };
        self.set_clock(Now { wall_ms, ..self.now });
    }

    /// Another program takes nearly all of it, or all, or gives it back.
    pub fn fill_disk(&mut self) {
        self.disk().faults(|faults| faults.taken_bytes = 0);
        let free_bytes = self.disk().space("".as_ref()).unwrap().free_bytes;
        let left_bytes = self
            .random
            .choice([0, self.random.clone().u64(..3 * RESERVE_BYTES), free_bytes])
            .unwrap();
        self.disk().faults(|faults| faults.taken_bytes = free_bytes - left_bytes);
        self.model.may_be_forced |= self.deletes_unexpired;
    }

    pub fn damage_index(&mut self) {
        let Some(path) = self.any_path(|name| name == "index") else { return };
        self.disk().tamper(&path, |bytes| {
            let at = self.random.usize(..=bytes.len());
            bytes[at..]
                .iter_mut()
                .take(self.random.usize(1..SECTOR_BYTES))
                .for_each(|byte| *byte ^= 0x10);
        });
    }

    /// Makes one missing, short, garbled or stale.
    pub fn spoil_derived_files(&mut self) {
        while self.random.u8(..5) == 0 {
            let Some(path) =
                self.any_path(|name| ["index", "checkpoint", "watermark"].contains(&name))
            else {
                return;
            };
            self.trace(format_args!("spoiling {path:?}"));
            match (
                self.random.u8(..4),
                self.backup.as_ref().and_then(|backup| backup.files.get(&path)),
            ) {
                (0, _) => self.disk().delete(&path),
                (1, _) => self
                    .disk()
                    .tamper(&path, |bytes| bytes.truncate(self.random.usize(..=bytes.len()))),
                (2, Some(stale)) => self.disk().tamper(&path, |bytes| bytes.clone_from(stale)),
                _ => self.disk().tamper(&path, |bytes| {
                    _ = self.random.choice(bytes.iter_mut()).map(|byte| *byte ^= 1)
                }),
            }
        }
    }
}
