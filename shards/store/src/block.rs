//! The bytes of a log: blocks, each a header and then runs, each a header and then records.
//!
//! A run's checksum covers its own header and records, so a read verifies only the runs it needs. A
//! block's covers its header, which holds a checksum of its runs' checksums and that of the block
//! before. Every byte of a record is therefore summed once. A run's checksum starts from its
//! position and its log's lineage, so neither a misplaced run nor a message's body can pass for it.

use std::ops::Range;

use kerolox_runtime::disk::PAGE_BYTES;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::{FormatId, LogId, QueueId};

pub const MAGIC: [u8; 4] = *b"KLOX";
/// Of the whole store, and not only of its blocks. `docs/format.md` says when it changes.
pub const VERSION: u16 = 1;

pub const BLOCK_HEADER_BYTES: usize = size_of::<BlockHeader>();
pub const RUN_HEADER_BYTES: usize = size_of::<RunHeader>();
/// No record starts further than this from the start of its run.
pub const MAX_RECORD_DISTANCE: usize = u16::MAX as usize;
/// A block of this size is padded to a page boundary, so the next can be written alongside it.
pub const LARGE_BLOCK_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct BlockHeader {
    pub magic: [u8; 4],
    pub version: U16,
    pub log: U16,
    /// Random, the same throughout a log, and never shown to a client, so that no message body can
    /// pass for a block while recovery searches a torn tail.
    pub lineage: U64,
    pub position: U64,
    /// Everything before this was on stable storage when the block was sealed.
    pub durable: U64,
    /// The log's own clock, which runs only while the log is open and never jumps.
    pub uptime_ms: U64,
    /// Random, and new each time that a master opens the log.
    pub epoch: U32,
    /// Header, runs and padding.
    pub length: U32,
    pub runs: U32,
    pub runs_checksum: U32,
    pub previous_checksum: U32,
    pub checksum: U32,
}

impl BlockHeader {
    fn expected_checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..BLOCK_HEADER_BYTES - 4])
    }

    pub fn is_intact(&self) -> bool {
        self.magic == MAGIC
            && self.checksum == self.expected_checksum()
            && self.length.get() as usize >= BLOCK_HEADER_BYTES
    }

    /// The version of a header that another release wrote. Its layout may differ, so one that starts a
    /// file counts unless damage to the version alone explains it.
    pub fn other_version(&self, starts_file: bool) -> Option<u16> {
        let is_ours = Self { version: VERSION.into(), ..*self }.is_intact();
        let is_other = self.magic == MAGIC
            && self.version != VERSION
            && (self.is_intact() || starts_file && !is_ours);
        is_other.then(|| self.version.get())
    }

    /// Whether it is intact, and was written at `position` of that log.
    pub fn is_at(&self, log: LogId, position: u64) -> bool {
        self.is_intact() && self.log == log.0 && self.position == position
    }

    /// The block that closes a segment has none.
    pub fn clock_ms(&self) -> Option<u64> {
        Some(self.uptime_ms.get()).filter(|&clock_ms| clock_ms > 0)
    }

    pub fn end(&self) -> u64 {
        self.position.get() + u64::from(self.length.get())
    }
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct RunHeader {
    pub checksum: U32,
    /// Of the records alone.
    pub length: U32,
    pub queue: U64,
    /// For a held record, which has no offset, the owner's value.
    pub first_offset: U64,
    pub first_number: U64,
    pub stored_ms: U64,
    pub earliest_born_ms: I64,
    pub latest_born_ms: I64,
    pub messages: U32,
    pub format: u8,
    /// Whether the run is one record that is kept out of its queue.
    pub held: u8,
    reserved: [u8; 2],
}

impl RunHeader {
    pub fn new(queue: QueueId, format: FormatId) -> Self {
        Self { queue: queue.0.into(), format: format.0, ..Self::new_zeroed() }
    }

    pub fn hold(&self) -> Option<u64> {
        (self.held != 0).then(|| self.first_offset.get())
    }

    /// The queues whose indexes have this run's messages, each with the offsets that they have there.
    pub fn indexed_in(&self) -> impl Iterator<Item = (QueueId, Range<u64>)> {
        let own = self.offsets().map(|offsets| (QueueId(self.queue.get()), offsets));
        own.into_iter().chain([(QueueId::NUMBERED, self.numbers())])
    }

    /// `None` for a held record.
    pub fn offsets(&self) -> Option<Range<u64>> {
        self.hold().is_none().then(|| self.span_from(self.first_offset))
    }

    pub fn numbers(&self) -> Range<u64> {
        self.span_from(self.first_number)
    }

    fn span_from(&self, first: U64) -> Range<u64> {
        first.get()..first.get().saturating_add(self.messages.get().into())
    }

    /// A quick test for bytes that may be anything, before their checksum is worth computing.
    pub fn is_plausible(&self) -> bool {
        self.reserved == [0; 2] && self.held <= 1 && self.format != 0
    }

    pub fn total_length(&self) -> usize {
        RUN_HEADER_BYTES + self.length.get() as usize
    }
}

/// A run whose checksum has been verified.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub position: u64,
    pub header: &'a RunHeader,
    pub records: &'a [u8],
}

impl<'a> Run<'a> {
    /// The run that `bytes` starts with.
    pub fn verify(lineage: u64, position: u64, bytes: &'a [u8]) -> Option<Self> {
        let (header, _) = RunHeader::ref_from_prefix(bytes).ok()?;
        let whole = bytes.get(..header.total_length())?;
        let run = Self { position, header, records: &whole[RUN_HEADER_BYTES..] };
        (header.checksum == run_checksum(lineage, position, whole)).then_some(run)
    }

    pub fn queue(&self) -> QueueId {
        QueueId(self.header.queue.get())
    }

    pub fn format(&self) -> FormatId {
        FormatId(self.header.format)
    }

    /// And not a note or a snapshot.
    pub fn has_messages(&self) -> bool {
        self.queue() != QueueId::NONE
    }
}

fn run_checksum(lineage: u64, position: u64, run: &[u8]) -> u32 {
    let salt = xxh3_64_with_seed(&position.to_le_bytes(), lineage) as u32;
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(&run[4..]);
    hasher.finalize()
}

/// The runs of a whole block, or `None` if any of them is not as it was written.
pub fn verify_runs<'a>(header: &BlockHeader, block: &'a [u8]) -> Option<Vec<Run<'a>>> {
    let (mut at, mut checksums, mut runs) = (BLOCK_HEADER_BYTES, crc32fast::Hasher::new(), vec![]);
    for _ in 0..header.runs.get() {
        let run =
            Run::verify(header.lineage.get(), header.position.get() + at as u64, &block[at..])?;
        checksums.update(run.header.checksum.as_bytes());
        at += run.header.total_length();
        runs.push(run);
    }
    (header.runs_checksum == checksums.finalize()).then_some(runs)
}

/// Where a log ends, which is all that its next block needs to know of those before.
#[derive(Debug, Clone, Copy)]
pub struct Tip {
    pub log: LogId,
    pub lineage: u64,
    pub position: u64,
    pub checksum: u32,
    pub epoch: u32,
}

pub struct BlockBuilder {
    lineage: u64,
    position: u64,
    bytes: Vec<u8>,
    /// Where in them the block starts.
    start: usize,
    /// The run being written, and where it starts.
    open: Option<(RunHeader, usize)>,
    runs: u32,
    checksums: crc32fast::Hasher,
}

impl BlockBuilder {
    pub fn new(tip: &Tip, capacity: usize) -> Self {
        Self::after(Vec::with_capacity(capacity), tip)
    }

    /// Leaves what `bytes` has before the block.
    pub fn after(mut bytes: Vec<u8>, &Tip { lineage, position, .. }: &Tip) -> Self {
        let start = bytes.len();
        bytes.resize(start + BLOCK_HEADER_BYTES, 0);
        Self {
            lineage,
            position,
            bytes,
            start,
            open: None,
            runs: 0,
            checksums: crc32fast::Hasher::new(),
        }
    }

    fn position_of(&self, at: usize) -> u64 {
        self.position + (at - self.start) as u64
    }

    /// The most bytes that a block can take for `appends` appends of `length` bytes in all.
    pub fn bound(appends: usize, length: usize) -> usize {
        let runs = appends + length / (MAX_RECORD_DISTANCE - RUN_HEADER_BYTES);
        let packed = BLOCK_HEADER_BYTES + runs * RUN_HEADER_BYTES + length;
        packed + if packed >= LARGE_BLOCK_BYTES { PAGE_BYTES as usize } else { 0 }
    }

    /// Whether the open run can take another record of this queue and format.
    #[inline]
    pub fn continues(&self, queue: QueueId, format: FormatId) -> bool {
        self.open.as_ref().is_some_and(|(header, start)| {
            (header.queue.get(), header.format, header.held) == (queue.0, format.0, 0)
                && self.bytes.len() - start <= MAX_RECORD_DISTANCE
        })
    }

    pub fn start_run(&mut self, header: RunHeader) {
        self.end_run();
        self.open = Some((header, self.bytes.len()));
        self.bytes.extend_from_slice(&[0; RUN_HEADER_BYTES]);
    }

    /// Copies a record into the open run.
    #[inline]
    pub fn push(&mut self, record: &[u8]) -> Pushed<'_> {
        let (run, start) = self.open.as_mut().expect("a run has been started");
        let at = self.bytes.len();
        self.bytes.extend_from_slice(record);
        let (run_position, distance) = (self.position + (*start - self.start) as u64, at - *start);
        Pushed { run, run_position, distance, record: &mut self.bytes[at..] }
    }

    fn end_run(&mut self) {
        let Some((mut header, start)) = self.open.take() else { return };
        let (position, run) = (self.position_of(start), &mut self.bytes[start..]);
        header.length.set((run.len() - RUN_HEADER_BYTES) as u32);
        run[..RUN_HEADER_BYTES].copy_from_slice(header.as_bytes());
        let checksum = run_checksum(self.lineage, position, run).to_le_bytes();
        run[..4].copy_from_slice(&checksum);
        self.checksums.update(&checksum);
        self.runs += 1;
    }

    /// Returns the bytes, which end with the block, and moves `tip` past it.
    pub fn seal(self, tip: &mut Tip, durable: u64, uptime_ms: u64) -> Vec<u8> {
        let is_large = self.bytes.len() - self.start >= LARGE_BLOCK_BYTES;
        self.finish(tip, durable, uptime_ms, is_large)
    }

    /// An empty block that takes a segment to a page boundary, if it is not at one. Zeros could not do
    /// that, since a lost write would pass for them.
    pub fn closing(tip: &mut Tip) -> Vec<u8> {
        if tip.position.is_multiple_of(PAGE_BYTES) {
            Vec::new()
        } else {
            Self::new(tip, 0).finish(tip, 0, 0, true)
        }
    }

    fn finish(mut self, tip: &mut Tip, durable: u64, uptime_ms: u64, is_padded: bool) -> Vec<u8> {
        self.end_run();
        if is_padded {
            let end = self.position_of(self.bytes.len()).next_multiple_of(PAGE_BYTES);
            self.bytes.resize(self.start + (end - self.position) as usize, 0);
        }
        let mut header = BlockHeader {
            magic: MAGIC,
            version: VERSION.into(),
            log: tip.log.0.into(),
            lineage: tip.lineage.into(),
            position: self.position.into(),
            durable: durable.into(),
            uptime_ms: uptime_ms.into(),
            epoch: tip.epoch.into(),
            length: ((self.bytes.len() - self.start) as u32).into(),
            runs: self.runs.into(),
            runs_checksum: self.checksums.finalize().into(),
            previous_checksum: tip.checksum.into(),
            checksum: 0.into(),
        };
        header.checksum.set(header.expected_checksum());
        self.bytes[self.start..][..BLOCK_HEADER_BYTES].copy_from_slice(header.as_bytes());
        tip.position = header.end();
        tip.checksum = header.checksum.get();
        self.bytes
    }
}

/// A record that has just been copied into a block, with the run that it is in.
pub struct Pushed<'a> {
    pub run: &'a mut RunHeader,
    pub run_position: u64,
    pub distance: usize,
    pub record: &'a mut [u8],
}
