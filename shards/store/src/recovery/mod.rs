//! Opens a log: reads it from its last snapshot, and trims a torn tail. [`crate::scan`] has the table of
//! what counts as one.

mod replay;
mod start;

use std::path::PathBuf;
use std::sync::Arc;

use kerolox_runtime::Now;
use kerolox_runtime::disk::PAGE_BYTES;

pub use replay::Replay;
use replay::Replayer;

use crate::block::Tip;
use crate::files::{Files, Home, INDEX, WATERMARK};
use crate::log::{Recovered, Room, TailEnd};
use crate::replication::Followed;
use crate::retention::{REPLACED, Usage};
use crate::scan::scan;
use crate::segment::{Listing, Segment, Segments};
use crate::snapshot::Checkpoint;
use crate::watermark::Watermark;
use crate::{Damage, Log, LogOptions, OpenError, Planting, Role, Volume, codec};

/// A log that has been read and found sound. Its segments are as they were until it is started.
pub struct Recovery<T> {
    pub log: Log<T>,
    is_torn: bool,
    leftovers: Vec<PathBuf>,
    /// What the file is to say, if that changes.
    followed: Option<Followed>,
}

impl<T> Recovery<T> {
    /// Reads the log, or begins one there. It blocks, so it is for start-up.
    pub fn run(
        home: Home,
        options: LogOptions,
        volume: Arc<Volume>,
        state: &mut dyn Replay,
        now: Now,
    ) -> Result<Self, OpenError> {
        let directory = home.directory.clone();
        let failed = OpenError::at(&directory);
        home.disk.make_directory(&directory).map_err(&failed)?;
        let mut followed = Followed::read(&home)?;
        if followed.is_incomplete && options.role == Role::Slave {
            Planting::start(home.clone()).map_err(&failed)?;
            followed = Followed::default();
        } else if followed.is_incomplete {
            let problem =
                "the log was being copied from a master, and only a slave can finish that";
            return Err(Damage { path: directory.clone(), offset: 0, problem }.into());
        }
        let (listing, checkpoint, watermark) =
            (Listing::read(&home)?, Checkpoint::read(&home), Watermark::read(&home));
        let last = listing.segments.last();
        if listing.is_empty && checkpoint.is_none() && watermark.durable == 0 {
            last.create(&home).map_err(OpenError::at(&last.path))?;
        } else if let Some(flaw) = listing.flaws.first() {
            return Err(flaw.clone().into());
        }
        // What recovery reads is then durable, and may be indexed.
        home.disk
            .open(&last.path)
            .and_then(|file| file.settle())
            .map_err(OpenError::at(&last.path))?;
        let files = Files {
            lineage: listing.lineage(&home, &watermark).unwrap_or_else(|| fastrand::u64(..)),
            index: home.disk.open_or_create(&home.path(INDEX)).map_err(&failed)?,
            watermark: home.disk.open_or_create(&home.path(WATERMARK)).map_err(&failed)?,
            home,
            nearby: Default::default(),
            closing: false.into(),
        };

        let start = start::find(&files, &listing.segments, checkpoint, &followed, options)?;
        let position = start.position;
        let confirmed =
            watermark.durable.get().max(if start.has_checkpoint { position } else { 0 });
        let first_snapshot = start.snapshot.as_ref().filter(|_| options.role == Role::Slave);
        let first_snapshot = first_snapshot.map(|snapshot| (position, codec::encode(snapshot)));
        let mut replay = Replayer::new(&files, state, start, &followed).ok_or_else(|| {
            last.damage(0, "the snapshot that was kept beside the log makes no sense")
        })?;
        let unread = listing.segments.from(position);
        let end = scan(&files, unread, position, followed.until, |block| replay.block(&block))?;
        if end.position.max(last.base) < watermark.durable.get() {
            let problem = "the log ends here, but more than this had been synced";
            return Err(last.damage(end.position - last.base, problem).into());
        }
        let Replayer {
            queues,
            mut usage,
            ages,
            epochs,
            checksum,
            uptime_ms,
            contents_end,
            snapshot,
            bytes,
            ..
        } = replay;
        let segments =
            listing.segments.with_numbers(&files.home, &mut usage, queues.next_number())?;

        let (is_torn, room) =
            (end.torn, Room::new(files.home.disk.space(&directory).map_err(&failed)?));
        let tip = Tip {
            log: files.home.log,
            lineage: files.lineage,
            position: end.position,
            checksum,
            epoch: fastrand::u32(..),
        };
        let end = tail_end(&files, segments.last(), tip, options)?;
        let followed = match (options.role, followed.until) {
            (Role::Slave, u64::MAX) => None,
            (Role::Slave, _) => Some(Followed::by_slave(first_snapshot)),
            (_, u64::MAX) => Some(Followed { until: tip.position, ..followed }),
            _ => None,
        };
        // Takes its block now, since a disk that fills up would refuse the first write.
        let _ = watermark.write(&*files.watermark);
        // A block that was copied since then may have set the clock back.
        let is_current = watermark.durable.get() >= contents_end;
        let uptime_ms = uptime_ms.max(if is_current { watermark.uptime_ms.get() } else { 0 });
        let recovered = Recovered {
            files,
            segments,
            usage,
            ages,
            epochs,
            queues,
            end,
            room,
            contents_end,
            confirmed,
            start: position,
            uptime_ms,
            snapshot,
            replayed_bytes: bytes,
        };
        Ok(Self {
            log: Log::new(recovered, options, volume, now),
            is_torn,
            leftovers: listing.leftovers,
            followed,
        })
    }

    pub fn start(mut self) -> Result<Log<T>, OpenError> {
        self.log.trim(self.is_torn, &self.leftovers)?;
        self.log.share_confirmation();
        let home = self.log.home();
        self.followed
            .map(|file| file.write(home))
            .transpose()
            .map_err(OpenError::at(&home.directory))?;
        Ok(self.log)
    }
}

impl Segments {
    /// Gives each segment its first number, and leaves `usage` with one tally for each.
    pub(crate) fn with_numbers(
        &self,
        home: &Home,
        usage: &mut Usage,
        next_number: u64,
    ) -> Result<Self, Damage> {
        if let Some(segment) = usage.replaced(self).next() {
            return Err(segment.damage(0, REPLACED));
        }
        let number = |(segment, positions, _): (&Arc<Segment>, _, _)| {
            let tally = usage.merge(positions, next_number);
            tally.is_cleaned = !segment.is_whole();
            Segment::new(home, segment.base, segment.kind, tally.first_number)
        };
        Ok(Self(Arc::new(self.spans().map(number).collect())))
    }
}

fn tail_end(
    files: &Files,
    segment: &Arc<Segment>,
    tip: Tip,
    options: LogOptions,
) -> Result<TailEnd, OpenError> {
    let length = tip.position - segment.base;
    let mut last_page = vec![0; (length % PAGE_BYTES) as usize];
    let (file, at) = (
        files.home.disk.open(&segment.path).map_err(OpenError::at(&segment.path))?,
        length - length % PAGE_BYTES,
    );
    file.read_at(&mut last_page, at).map_err(|_| segment.damage(at, "the disk cannot read it"))?;
    Ok(TailEnd::new(tip, segment.clone(), last_page, options.flush, options.segment_bytes))
}
