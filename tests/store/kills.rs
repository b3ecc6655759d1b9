//! `kill -9`, again and again, while segments roll and are cleaned.

use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::eventually;

use crate::queue::{Queue, assert_same};
use crate::rig::Rig;
use crate::{ASYNC_FLUSH, KIB, SMALL_SEGMENTS, SYNC_FLUSH, cases, files};

#[derive(Clone, Copy)]
enum Kill {
    AtRandom,
    OnceCleaningStarts,
}
use Kill::{AtRandom, OnceCleaningStarts};

/// When each run ends, and how many cores the next has.
const ROUNDS: [(Kill, u32); 9] = [
    (AtRandom, 1),
    (AtRandom, 3),
    (AtRandom, 2),
    (OnceCleaningStarts, 4),
    (AtRandom, 1),
    (AtRandom, 2),
    (OnceCleaningStarts, 1),
    (AtRandom, 3),
    (AtRandom, 2),
];

/// The size limit gives the cleaner work even in runs that are too short for anything to age.
const SHORT_LIVED: &str = "+retention.ms=1000,+retention.bytes=262144";

cases!(nothing_acknowledged_is_lost {
    under_sync_flush: SYNC_FLUSH;
    under_async_flush: ASYNC_FLUSH;
});

fn nothing_acknowledged_is_lost(flush: &str) -> Result<()> {
    let mut rig = Rig::started(&[flush, SMALL_SEGMENTS])?;
    // Each of the two logs gets a queue of each topic.
    rig.put_topic("long", 2, "")?.success()?;
    rig.put_topic("short", 2, SHORT_LIVED)?.success()?;
    let mut long = [Queue::open(&rig, "long", 0)?, Queue::open(&rig, "long", 1)?];
    let mut short = [Queue::open(&rig, "short", 0)?, Queue::open(&rig, "short", 1)?];

    for (kill, cores) in ROUNDS {
        kill_under_load(&mut rig, kill, &mut long, &mut short)?;
        rig.settings.push(format!("cores={cores}"));
        rig.start()?;
        long.iter_mut().chain(&mut short).try_for_each(|queue| queue.reconnect(&rig))?;
        long.iter_mut().try_for_each(assert_has_all_acknowledged)?;
        for queue in &mut short {
            let offsets = queue.acknowledged.iter().map(|message| message.offset);
            assert!(offsets.is_sorted_by(|a, b| a < b), "an offset was used again");
            assert!(queue.read()?.is_sorted_by(|a, b| a.number < b.number));
        }
    }
    rig.assert_stops_with_a_sound_store()
}

fn kill_under_load(
    rig: &mut Rig,
    kill: Kill,
    long: &mut [Queue],
    short: &mut [Queue],
) -> Result<()> {
    // The cleaner takes its time, and a full load for that long would write gigabytes.
    let pause = Duration::from_millis(if matches!(kill, AtRandom) { 0 } else { 50 });
    // With so little that lives on, every segment is worth cleaning.
    let long = long.iter_mut().map(|queue| (queue, 8, 100));
    let mut loads = Vec::from_iter(long.chain(short.iter_mut().map(|queue| (queue, 24, 2 * KIB))));
    loads.iter_mut().try_for_each(|(queue, count, bytes)| queue.send(*count, *bytes))?;
    let cleaned_before = files::cleaned(&rig.store())?;
    scope(|scope| {
        for (queue, count, bytes) in loads {
            scope.spawn(move || {
                while let Ok(refusals) = queue.offer(count, bytes) {
                    assert!(refusals.is_empty(), "{refusals:?}");
                    sleep(pause);
                }
            });
        }
        sleep(Duration::from_millis(fastrand::u64(20..300)));
        let waited = match kill {
            AtRandom => Ok(()),
            OnceCleaningStarts => eventually("a segment is cleaned", || {
                Ok(files::cleaned(&rig.store())? != cleaned_before)
            }),
        };
        rig.kill();
        waited
    })
}

/// A send that was cut off may have been stored too, but only in its place.
fn assert_has_all_acknowledged(queue: &mut Queue) -> Result<()> {
    let mut stored = queue.read()?;
    assert!(stored.iter().map(|message| message.offset).eq(0..stored.len() as u64));
    assert!(stored.is_sorted_by(|a, b| a.number < b.number));
    let promised = &queue.acknowledged;
    stored.retain(|message| promised.binary_search_by_key(&message.number, |it| it.number).is_ok());
    assert_same(queue.topic, &stored, promised);
    Ok(())
}
