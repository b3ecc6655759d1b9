//! A damaged segment gets its own bytes back from a sound copy of the log, and never any others.

use kerolox_store::{Damage, Feeding, Flush, Mending, ReadError, Replicated, SeedPiece, TagFilter};

use crate::rig::{QUEUE, Rig, options};

/// A log of three segments, and a master that has opened a copy of it.
fn copies() -> (Rig, Rig) {
    let (mut own, mut master) =
        (Rig::new(1, options(Flush::Sync)), Rig::new(2, options(Flush::Sync)));
    own.fill(100, 10, 2_500);
    own.close();
    master.machine.disk.paths().iter().for_each(|path| master.machine.disk.delete(path));
    for path in own.machine.disk.paths() {
        let file = master.machine.home().disk.open_or_create(&path).unwrap();
        file.write_at(&own.machine.disk.read(&path), 0).unwrap();
    }
    master.reopen().unwrap();
    (own, master)
}

fn mend(own: &Rig, master: &Rig, damage: &Damage) -> std::io::Result<Mending> {
    let mut fetch = |position| master.log.excerpt(position).run().map_err(std::io::Error::other);
    own.machine.home().mend(damage, &mut fetch)
}

/// As the broker would, by opening the log or else by reading it.
fn find_damage(rig: &mut Rig) -> Damage {
    match rig.reopen() {
        Err(kerolox_store::OpenError::Damaged(damage)) => damage,
        opened => {
            opened.unwrap();
            rig.read_all(QUEUE, &TagFilter::default()).unwrap_err();
            rig.close();
            rig.log.take_damage().unwrap()
        }
    }
}

#[test]
fn damage_of_any_extent_is_mended() {
    let faults: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes[70_000] ^= 1,
        |bytes| bytes[..200_000].fill(0),
        |bytes| [5_000, 300_000].into_iter().for_each(|at| bytes[at..at + 40_000].fill(7)),
        |bytes| bytes.copy_within(..100_000, 100_000),
    ];
    for (segment, fault) in (0..3).flat_map(|segment| faults.map(|fault| (segment, fault))) {
        let (mut own, master) = copies();
        own.machine.disk.tamper(&own.segments()[segment], fault);
        let damage = find_damage(&mut own);
        assert_eq!(mend(&own, &master, &damage).unwrap(), Mending::Done);
        own.reopen().unwrap();
        own.check();
    }
}

#[test]
fn a_missing_or_short_segment_is_mended_with_only_what_it_lacks() {
    let (mut own, master) = copies();
    own.machine.disk.delete(&own.segments()[0]);
    let damage = find_damage(&mut own);
    assert_eq!(mend(&own, &master, &damage).unwrap(), Mending::Done);

    own.machine.disk.tamper(&own.segments()[1], |bytes| bytes.truncate(500_001));
    master.machine.disk.tamper(&master.segments()[1], |bytes| bytes[1_000] ^= 1);
    let damage = find_damage(&mut own);
    assert_eq!(mend(&own, &master, &damage).unwrap(), Mending::Done);
    own.reopen().unwrap();
    own.check();
}

#[test]
fn blocks_that_are_not_the_lost_ones_are_not_taken() {
    let (mut own, mut master) = copies();
    own.reopen().unwrap();
    for rig in [&mut own, &mut master] {
        rig.fill(5, 10, 2_500);
        rig.close();
    }
    let path = own.segments()[2].clone();
    let end = own.machine.disk.read(&path).iter().rposition(|&byte| byte != 0).unwrap();
    own.machine.disk.tamper(&path, |bytes| bytes[end - 200_000..end - 40_000].fill(0));
    let (damage, before) = (find_damage(&mut own), own.machine.disk.read(&path));
    assert_eq!(mend(&own, &master, &damage).unwrap(), Mending::Impossible);
    assert_eq!(mend(&own, &Rig::new(3, own.options), &damage).unwrap(), Mending::Unrelated);
    assert!(own.machine.disk.read(&path) == before);
}

#[test]
fn a_seed_that_must_be_sound_sends_nothing_of_a_damaged_log() {
    let (_, mut master) = copies();
    let first_piece = |master: &mut Rig| {
        let mut seed = master.log.poll_seed(true).unwrap();
        std::iter::repeat_with(|| seed.next_piece())
            .find(|it| !matches!(it, Ok(SeedPiece::Checking)))
            .unwrap()
    };
    assert!(matches!(first_piece(&mut master), Ok(SeedPiece::Segment(_))));
    master.machine.disk.tamper(&master.segments()[1], |bytes| bytes[900_000] ^= 1);
    assert!(matches!(first_piece(&mut master), Err(ReadError::Damaged(_))));
}

#[test]
fn a_master_with_the_same_damage_gives_nothing() {
    let (mut own, master) = copies();
    for rig in [&own, &master] {
        rig.machine.disk.tamper(&rig.segments()[0], |bytes| bytes[70_000] ^= 1);
    }
    let damage = find_damage(&mut own);
    assert!(mend(&own, &master, &damage).unwrap_err().to_string().contains("is damaged"));
}
