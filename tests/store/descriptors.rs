//! A broker that can open no more files.

use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::Result;

use crate::queue::{Queue, assert_unavailable};
use crate::rig::Rig;
use crate::{ASYNC_FLUSH, KIB, SMALL_SEGMENTS, SYNC_FLUSH, cases};

/// Only the standard streams are below this, so closing a file does not let another be opened.
const NONE_TO_SPARE: u64 = 3;
const BODY_BYTES: usize = 16 * KIB;
/// Enough for several segments.
const SENDS: usize = 40;

cases!(sends_resume_once_segments_can_roll_again {
    under_sync_flush: SYNC_FLUSH;
    under_async_flush: ASYNC_FLUSH;
});

fn sends_resume_once_segments_can_roll_again(flush: &str) -> Result<()> {
    let mut rig = Rig::started(&[flush, SMALL_SEGMENTS])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    queue.send_singly(SENDS, BODY_BYTES)?;

    let usual_limit = rig.limit_descriptors(Some(NONE_TO_SPARE))?;
    let (waited, refusals) = scope(|scope| {
        let sender = scope
            .spawn(|| (0..SENDS).map(|_| queue.offer(1, BODY_BYTES)).collect::<Result<Vec<_>>>());
        sleep(Duration::from_millis(1_500));
        let waited = !sender.is_finished();
        rig.limit_descriptors(usual_limit)?;
        let refusals = sender.join().expect("the sender does not panic")?;
        anyhow::Ok((waited, Vec::from_iter(refusals.into_iter().flatten())))
    })?;
    assert!(waited || !refusals.is_empty(), "the limit held nothing up");
    assert_unavailable(&refusals, &[]);

    queue.send_when_possible(BODY_BYTES, &[])?;
    queue.send_singly(SENDS, BODY_BYTES)?;
    queue.assert_intact()?;
    rig.assert_stops_with_a_sound_store()?;
    rig.start()?;
    queue.reconnect(&rig)?;
    queue.assert_intact()
}
