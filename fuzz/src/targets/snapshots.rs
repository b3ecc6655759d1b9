//! What is decoded behind valid checksums may be refused, but causes no panic and serves nothing
//! false. The input is a byte that picks a [`Role`], and the payload.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use kerolox_simulation::Machine;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::store::{self, Sample};

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::write(true));

/// A block's header and its first run's, as `docs/format.md` lays them out.
const LINEAGE: usize = 8;
const POSITION: usize = 16;
const LENGTH: usize = 44;
const RUNS_CHECKSUM: usize = 52;
const PREVIOUS_CHECKSUM: usize = 56;
const CHECKSUM: usize = 60;
const RUN: usize = 64;
const RUN_LENGTH: usize = RUN + 4;
const RUN_FORMAT: usize = RUN + 60;
const PAYLOAD: usize = RUN + 64;
const NOTE: u8 = 254;
const SNAPSHOT: u8 = 255;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// In place of the snapshot that the checkpoint names.
    Checkpointed,
    /// The same with no checkpoint, so that the index is built again.
    Rediscovered,
    /// A snapshot after that one.
    Replayed,
    Note,
    Checkpoint,
}

const ROLES: [Role; 5] =
    [Role::Checkpointed, Role::Rediscovered, Role::Replayed, Role::Note, Role::Checkpoint];

pub fn check(input: &[u8]) {
    let Some((&choice, payload)) = input.split_first() else { return };
    let role = ROLES[usize::from(choice) % ROLES.len()];
    let mut machine = forged(role, payload);
    store::check(&machine);
    if claims_a_vast_queue(payload) == Some(true) {
        return;
    }
    _ = store::open_and_read(&SAMPLE, &mut machine);
    let mut machine = forged(role, payload);
    if store::repair(&machine).is_ok() {
        _ = store::open_and_read(&SAMPLE, &mut machine);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (path, block) = last_snapshot();
    let checkpoint = &SAMPLE.files[&store::path("checkpoint")];
    let seed = |(choice, role)| {
        let payload = match role {
            Role::Note => b"note",
            Role::Checkpoint => &checkpoint[..checkpoint.len() - 4],
            _ => &SAMPLE.files[path][block.start + PAYLOAD..block.end],
        };
        // Otherwise the layout above is out of date, and no input would get past the checksums.
        let mut machine = forged(role, payload);
        assert!(store::check(&machine) && store::open_and_read(&SAMPLE, &mut machine).is_ok());
        assert!(
            matches!(role, Role::Note | Role::Checkpoint) || !store::check(&forged(role, b"?"))
        );
        [&[choice], payload].concat()
    };
    (0..).zip(ROLES).map(seed).collect()
}

/// Building the index takes time for each offset that a snapshot claims, so these would be very slow.
fn claims_a_vast_queue(snapshot: &[u8]) -> Option<bool> {
    // It ends with four lists, each a relative position and a length. The first is of the queues.
    let root = snapshot.len().checked_sub(32)?;
    let start = root.checked_add_signed(i32::from_le_bytes(field(snapshot, root)) as isize)?;
    let count = u32::from_le_bytes(field(snapshot, root + 4)) as usize;
    let mut queues = snapshot.get(start..)?.as_chunks::<48>().0.iter().take(count);
    Some(queues.any(|queue| u64::from_le_bytes(field(queue, 16)) > 1 << 16))
}

fn forged(role: Role, payload: &[u8]) -> Machine {
    let (machine, checkpoint) = (SAMPLE.machine(), store::path("checkpoint"));
    if role == Role::Checkpoint {
        let checksum = crc32fast::hash(payload).to_le_bytes();
        machine.disk.tamper(&checkpoint, |file| *file = [payload, &checksum].concat());
        return machine;
    }
    let (path, Range { mut start, end }) = last_snapshot();
    let mut block = [&SAMPLE.files[path][start..start + PAYLOAD], payload].concat();
    if matches!(role, Role::Replayed | Role::Note) {
        let position = u64::from_le_bytes(field(&block, POSITION)) + (end - start) as u64;
        block[POSITION..][..8].copy_from_slice(&position.to_le_bytes());
        block.copy_within(CHECKSUM..RUN, PREVIOUS_CHECKSUM);
        start = end;
    }
    if role == Role::Note {
        block[RUN_FORMAT] = NOTE;
    }
    seal(&mut block);
    machine.disk.tamper(path, |file| drop(file.splice(start.., block)));
    // It vouches for blocks that are now gone.
    machine.disk.delete(&store::path("watermark"));
    if role == Role::Rediscovered {
        machine.disk.delete(&checkpoint);
    }
    machine
}

/// Sets the lengths and checksums of a block with one run.
fn seal(block: &mut [u8]) {
    let set = |block: &mut [u8], at: usize, value: u32| {
        block[at..][..4].copy_from_slice(&value.to_le_bytes());
    };
    let length = block.len() as u32;
    set(block, LENGTH, length);
    set(block, RUN_LENGTH, length - PAYLOAD as u32);
    let [lineage, position] = [LINEAGE, POSITION].map(|at| u64::from_le_bytes(field(block, at)));
    let salt = xxh3_64_with_seed(&(position + RUN as u64).to_le_bytes(), lineage);
    let mut run = crc32fast::Hasher::new_with_initial(salt as u32);
    run.update(&block[RUN_LENGTH..]);
    set(block, RUN, run.finalize());
    for (at, summed) in [(RUNS_CHECKSUM, RUN..RUN_LENGTH), (CHECKSUM, 0..CHECKSUM)] {
        let checksum = crc32fast::hash(&block[summed]);
        set(block, at, checksum);
    }
}

/// Its file, and the bytes of its block there.
fn last_snapshot() -> (&'static PathBuf, Range<usize>) {
    let path = SAMPLE.paths("segment").last().unwrap();
    let (file, mut at, mut last) = (&SAMPLE.files[path], 0, None);
    while file[at..].starts_with(b"KLOX") {
        let end = at + u32::from_le_bytes(field(file, at + LENGTH)) as usize;
        if file[at..end].get(RUN_FORMAT) == Some(&SNAPSHOT) {
            last = Some(at..end);
        }
        at = end;
    }
    (path, last.unwrap())
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().unwrap()
}
