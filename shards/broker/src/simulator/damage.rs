//! Damage to what was durable. It must be reported and never served, and a repair must lose only the runs
//! that it touched.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use kerolox_simulation::SECTOR_BYTES;
use kerolox_store::OpenError;

use super::model::{FIRST_SERIAL, Moment};
use super::world::{ROOT, World};
use crate::Audit;

const RUN_HEADER_BYTES: usize = 64;

/// The store as it was at one start.
pub(super) struct Backup {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    moment: Moment,
}

fn is_segment(name: &str) -> bool {
    name.ends_with(".segment") || name.ends_with(".cleaned") && !name.ends_with("-0.cleaned")
}

fn is_metadata(path: &Path) -> bool {
    path.starts_with(Path::new(ROOT).join("log-0"))
}

impl World {
    pub fn any_path(&mut self, wanted: impl Fn(&str) -> bool) -> Option<PathBuf> {
        let mut paths = self.disk().paths();
        paths.retain(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(&wanted));
        self.random.choice(paths)
    }

    /// Returns false if topics may have been lost, after which the model knows too little to go on.
    pub fn damage(&mut self) -> bool {
        // Damage to a block that nothing vouches for yet cannot be told from a torn write.
        self.rest(1_500);
        if self.random.bool() {
            self.stop()
        } else {
            self.kill()
        }
        self.write_back_watermarks();
        let path = self.any_path(is_segment).unwrap();
        match (self.random.u8(..6), self.backup.take()) {
            (0, Some(backup)) => self.restore_log(path.parent().unwrap(), &backup),
            (1, None) => {
                self.back_up();
                self.start().unwrap();
                return true;
            }
            (_, backup) => {
                let before = self.disk().read(&path);
                let damaged = self.damage_file(&path, &before, backup);
                self.trace(format_args!("damaged {damaged:?} of {path:?}"));
                self.mark_touched(&path, &before, damaged);
            }
        }
        let (segments, mut is_noticed) = (self.segments(), true);
        match self.start() {
            Err(OpenError::Damaged(_)) => {
                assert!(
                    segments.iter().all(|(path, bytes)| self.disk().read(path) == *bytes),
                    "a damaged store was changed"
                );
                self.count("refused starts");
            }
            Err(error) => panic!("damage is not reported as such: {error}"),
            Ok(()) => is_noticed = self.read_everything(true),
        }
        if self.is_running() && self.random.bool() {
            // The cleaner gets to see it too, and may find that the damage has expired.
            self.rest(12_000);
            is_noticed = false;
        }
        self.kill();
        let found = Audit::check(&self.directory(), &|_| {}).unwrap();
        self.trace(format_args!("a check finds {found:?}"));
        let is_damaged = !found.is_empty();
        assert!(is_damaged || !is_noticed, "a check misses what the broker found");
        if is_damaged {
            self.repair();
        }
        self.start()
            .unwrap_or_else(|error| panic!("the broker does not start after a repair: {error}"));
        if is_metadata(&path) {
            self.read_everything(false);
        }
        !is_metadata(&path)
    }

    /// As the kernel does, given time.
    pub fn write_back_watermarks(&self) {
        let paths = self.disk().paths().into_iter().filter(|path| path.ends_with("watermark"));
        paths.for_each(|path| self.disk().tamper(&path, |_| ()));
    }

    /// Without telling the model, since another replica has the same.
    pub fn damage_any_segment(&mut self) {
        let path = self.any_path(is_segment).unwrap();
        let damaged = self.damage_file(&path, &self.disk().read(&path), None);
        self.trace(format_args!("damaged {damaged:?} of {path:?}"));
    }

    pub fn back_up(&mut self) {
        let files = self
            .disk()
            .paths()
            .into_iter()
            .map(|path| (path.clone(), self.disk().read(&path)))
            .collect();
        self.backup = Some(Backup { files, moment: self.model.moment });
    }

    fn segments(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths =
            self.disk().paths().into_iter().filter(|path| is_segment(&path.to_string_lossy()));
        paths.map(|path| (path.clone(), self.disk().read(&path))).collect()
    }

    /// As if an operator had put back one log from a copy.
    fn restore_log(&mut self, directory: &Path, backup: &Backup) {
        let old: Vec<_> =
            backup.files.iter().filter(|(path, _)| path.starts_with(directory)).collect();
        if !old.is_empty() {
            self.count("logs behind");
            self.disk()
                .paths()
                .iter()
                .filter(|path| path.starts_with(directory))
                .for_each(|path| self.disk().delete(path));
            old.into_iter()
                .for_each(|(path, old)| self.disk().tamper(path, |bytes| bytes.clone_from(old)));
            let store = self.directory();
            self.model.forget_after(backup.moment, |log| store.home(log).directory == directory);
        }
    }

    /// Returns the bytes that it has damaged.
    fn damage_file(&mut self, path: &Path, before: &[u8], backup: Option<Backup>) -> Range<usize> {
        let used = before.iter().rposition(|&byte| byte != 0).unwrap_or(0);
        let at = self.random.usize(..=used);
        let start = at / SECTOR_BYTES * SECTOR_BYTES;
        let sectors = start..(start + SECTOR_BYTES * self.random.usize(1..=8)).min(before.len());
        let overwrite = |world: &Self, source: &[u8]| {
            let source = source.iter().copied().chain(std::iter::repeat(0));
            world.disk().tamper(path, |bytes| {
                bytes[sectors.clone()].iter_mut().zip(source).for_each(|(byte, new)| *byte = new)
            });
            sectors.clone()
        };
        match self.random.u8(..8) {
            0 | 1 => {
                self.disk().tamper(path, |bytes| {
                    _ = bytes.get_mut(at).map(|byte| *byte ^= 1 << self.random.u8(..8))
                });
                at..at + 1
            }
            2 => {
                self.disk().spoil_sector(path, at);
                start..start + SECTOR_BYTES
            }
            // A lost write.
            3 => overwrite(self, &[]),
            // A misdirected one.
            4 => {
                let other = self.any_path(is_segment).unwrap();
                let other = self.disk().read(&other);
                let from = self.random.usize(..=other.len() / SECTOR_BYTES) * SECTOR_BYTES;
                overwrite(self, &other[from..])
            }
            // Stale bytes.
            5 => overwrite(
                self,
                backup
                    .as_ref()
                    .and_then(|backup| backup.files.get(path)?.get(start..))
                    .unwrap_or_default(),
            ),
            6 => {
                self.disk().tamper(path, |bytes| bytes.truncate(at));
                at..before.len()
            }
            _ => {
                self.disk().delete(path);
                0..before.len()
            }
        }
    }

    fn mark_touched(&mut self, path: &Path, file: &[u8], damaged: Range<usize>) {
        let marker = &FIRST_SERIAL.to_le_bytes()[4..];
        let starts = file.windows(8).enumerate().filter(|(_, word)| &word[4..] == marker);
        let serials = starts.map(|(at, word)| (at, u64::from_le_bytes(word.try_into().unwrap())));
        let records: Vec<_> = serials
            .map(|(at, serial)| (at..at + self.model.message(serial).bytes as usize, serial))
            .collect();
        // The table that finds a cleaned file's runs is at its end.
        let runs_end = records.last().map_or(0, |(bytes, _)| bytes.end);
        let has_lost_table = path.extension() == Some("cleaned".as_ref()) && damaged.end > runs_end;
        for run in records.chunk_by(|(before, _), (after, _)| before.end == after.start) {
            let (start, end) = (run[0].0.start - RUN_HEADER_BYTES, run[run.len() - 1].0.end);
            if has_lost_table || start < damaged.end && damaged.start < end {
                run.iter().for_each(|&(_, serial)| self.model.message(serial).may_be_lost = true);
            }
        }
    }

    fn repair(&mut self) {
        self.count("repairs");
        let aside = Path::new(ROOT).join("damaged");
        let repair =
            |world: &Self| Audit::for_repair(&world.directory(), &|_| {})?.repair(&aside, &|_| {});
        if self.random.bool() {
            self.disk().faults(|faults| faults.fuse = Some(self.random.u32(1..30)));
            if repair(self).is_err() {
                self.count("interrupted repairs");
            }
            self.kill();
            self.disk().lose_power(&mut self.random);
        }
        repair(self).unwrap();
        self.disk().lose_power(&mut self.random);
        let left = Audit::check(&self.directory(), &|_| {}).unwrap();
        assert!(left.is_empty(), "a repair left damage: {left:?}");
        self.model.forget_notes();
    }
}
