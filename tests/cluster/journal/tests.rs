//! A checker that found nothing would let every failover pass, so each kind of fault is planted once.

use anyhow::Result;
use kerolox_harness::assert_mentions;

use super::Journal;

const LINES: &str = "\
stored plain b 0 0
delayed timer 500
committed kept
withdrawn dropped
failed for some reason
consumed plain b 0 0 100
consumed plain b 0 0 200
consumed kept b 0 1 300
consumed timer b 0 2 500";
const QUEUE: &str = "plain kept timer unacknowledged";

fn check(lines: &str, queue: &str) -> Result<()> {
    let mut journal = Journal::default();
    lines.lines().try_for_each(|line| journal.record(line))?;
    journal.check_deliveries()?;
    journal.check_timers()?;
    let stored = queue.split(' ').zip(0..).map(|(text, offset)| ((0, offset), text.into()));
    journal.check_replica("b", &stored.collect())
}

#[test]
fn a_sound_history_passes_and_each_doctored_one_fails() -> Result<()> {
    check(LINES, QUEUE)?;
    for (line, complaint) in [
        ("stored lost b 1 0", "never delivered, such as lost"),
        ("delayed lost 500", "never delivered, such as lost"),
        ("committed lost", "never delivered, such as lost"),
        ("consumed dropped b 0 3 600", "dropped was rolled back, and delivered"),
        ("consumed other b 0 1 600", "(0, 1) of b has been used again"),
        ("stored other b 0 2", "(0, 2) of b has been used again"),
        ("delayed kept 301", "kept was delivered early"),
    ] {
        let error = check(&format!("{LINES}\n{line}"), QUEUE).unwrap_err();
        assert_mentions(&error.to_string(), &[complaint]);
    }
    for (queue, complaint) in [
        ("plain kept", "(0, 2) has been lost"),
        ("plain other timer", "(0, 1) has been lost or used again"),
        ("plain kept timer timer", "timer is stored twice"),
        ("plain kept timer dropped", "dropped was rolled back, and is in a queue"),
    ] {
        assert_mentions(&check(LINES, queue).unwrap_err().to_string(), &[complaint]);
    }
    Ok(())
}
