//! Acknowledged bytes that have changed or gone, and `kerolox store check` and `repair`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use kerolox_harness::{assert_mentions, complaint, run};
use kerolox_wire::code::{request, response};

use crate::message::{Message, body, label};
use crate::queue::Queue;
use crate::rig::Rig;
use crate::{KIB, ONE_LOG, SMALL_SEGMENTS, cases, files};

const MESSAGES: usize = 100;
const BODY_BYTES: usize = 2 * KIB;
/// More than the headers of a block, a run and a record together.
const HEADERS_BYTES: usize = 256;
const COMMITTED: u64 = 42;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// Leaves a checkpoint, so start-up does not read the damage.
    Sigterm,
    Kill,
}
use Ending::{Kill, Sigterm};

/// Two topics that take turns over several segments, with a run for each message.
struct Store {
    rig: Rig,
    queues: [Queue; 2],
}

impl Store {
    fn left_by(ending: Ending) -> Result<Self> {
        let mut rig = Rig::started(&[ONE_LOG, SMALL_SEGMENTS])?;
        let mut queues = [Queue::create(&rig, "first", "")?, Queue::create(&rig, "second", "")?];
        rig.put_topic("empty", 3, "")?.success()?;
        // One group offset is stored before any damage, and one after most.
        queues[0].commit(COMMITTED)?;
        for number in 0..MESSAGES {
            if number == MESSAGES - 1 {
                queues[1].commit(COMMITTED)?;
            }
            queues.iter_mut().try_for_each(|queue| queue.send(1, BODY_BYTES))?;
        }
        if ending == Sigterm {
            rig.stop()?;
        } else {
            // An idle log records that its last block is durable, which tells damage from a torn tail.
            sleep(Duration::from_secs(1));
            rig.kill();
        }
        Ok(Self { rig, queues })
    }

    fn start(&mut self) -> Result<()> {
        self.rig.start()?;
        self.queues.iter_mut().try_for_each(|queue| queue.reconnect(&self.rig))
    }

    fn assert_start_is_refused(&self) -> Result<()> {
        let start = || complaint(&mut self.rig.command());
        assert_mentions(&files::assert_unchanged_by(&self.rig.store(), start)?, &["store repair"]);
        Ok(())
    }

    /// The file and the byte of each fault that `store check` reports.
    fn check(&self) -> Result<Vec<(PathBuf, usize)>> {
        let check = || Ok(self.rig.store_command("check").output()?);
        let output = files::assert_unchanged_by(&self.rig.store(), check)?;
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        let fault = |line: &str| {
            let (path, rest) = line.split_once(" is damaged at byte ")?;
            Some((path.into(), rest.split_once(": ")?.0.parse().ok()?))
        };
        let report = String::from_utf8(output.stdout)?;
        report
            .lines()
            .map(|line| fault(line).with_context(|| format!("not a fault: {line}")))
            .collect()
    }

    fn repair(&self) -> Result<()> {
        run(&mut self.rig.store_command("repair"))?;
        assert_mentions(&run(&mut self.rig.store_command("check"))?, &["no damage"]);
        Ok(())
    }

    /// Everything but what the queues have been told to forget is there, and stays after more sends.
    fn assert_serves_the_rest(&mut self) -> Result<()> {
        self.start()?;
        let empty =
            self.rig.connect()?.call(request::GET_TOPIC_CONFIG, &[("topic", "empty")], b"")?;
        assert_mentions(str::from_utf8(&empty.success()?.body)?, &[r#""readQueueNums":3"#]);
        for queue in &mut self.queues {
            queue.assert_found_every_way()?;
            assert_eq!(queue.committed()?, COMMITTED);
            queue.send(1, BODY_BYTES)?;
            let new = queue.acknowledged.last().context("no send")?;
            assert!(new.offset >= MESSAGES as u64, "{new:?} has an offset that was in use");
        }
        self.rig.kill();
        self.start()?;
        self.queues.iter_mut().try_for_each(Queue::assert_intact)?;
        self.rig.assert_stops_with_a_sound_store()
    }
}

/// Returns the file, the byte's place in it, and the body as it now is.
fn flip_a_byte(store: &Path, topic: &str, message: Message) -> Result<(PathBuf, usize, Vec<u8>)> {
    let sent = body(topic, message.number, BODY_BYTES);
    for segment in files::message_segments(store)? {
        if let Some(start) = files::position_of(&sent, &segment)? {
            let (mut bytes, flipped) = (fs::read(&segment)?, start + BODY_BYTES / 2);
            bytes[flipped] ^= 1;
            fs::write(&segment, &bytes)?;
            return Ok((segment, flipped, bytes[start..][..BODY_BYTES].to_vec()));
        }
    }
    anyhow::bail!("{message:?} is in no segment")
}

fn assert_not_served(queue: &mut Queue, victim: Message) -> Result<()> {
    // From further back too, as part of a longer reply.
    for offset in victim.offset - 3..=victim.offset {
        let reply = queue.pull(offset)?;
        assert!(reply.records()?.iter().all(|record| record.queue_offset != victim.offset));
    }
    assert_eq!((queue.find_by_key(victim)?, queue.find_by_id(victim)?), (None, None));
    Ok(())
}

cases!(a_flipped_byte_costs_one_message {
    in_the_middle_after_sigterm: Sigterm, MESSAGES / 2;
    in_the_middle_after_a_kill: Kill, MESSAGES / 2;
    at_the_end_after_sigterm: Sigterm, MESSAGES - 1;
    at_the_end_after_a_kill: Kill, MESSAGES - 1;
});

fn a_flipped_byte_costs_one_message(ending: Ending, offset: usize) -> Result<()> {
    let mut store = Store::left_by(ending)?;
    let (root, victim) = (store.rig.store(), store.queues[1].acknowledged.remove(offset));
    let (segment, flipped, damaged_body) = flip_a_byte(&root, store.queues[1].topic, victim)?;
    if ending == Sigterm {
        store.start()?;
        assert_not_served(&mut store.queues[1], victim)?;
        assert_eq!(store.queues[1].pull(victim.offset)?.head.code, response::SYSTEM_ERROR);
        store.queues[0].assert_intact()?;
        store.rig.stop()?;
    } else {
        store.assert_start_is_refused()?;
    }

    let faults = store.check()?;
    let near = flipped.saturating_sub(BODY_BYTES / 2 + HEADERS_BYTES)..=flipped;
    assert!(
        matches!(&faults[..], [(path, byte)] if *path == segment && near.contains(byte)),
        "{faults:?}, but byte {flipped} of {segment:?} was flipped"
    );
    store.repair()?;
    let has_body = |file: &PathBuf| matches!(files::position_of(&damaged_body, file), Ok(Some(_)));
    assert!(files::under(&root.join("damaged"))?.iter().any(has_body), "nothing was set aside");

    store.assert_serves_the_rest()?;
    store.start()?;
    assert_not_served(&mut store.queues[1], victim)?;
    assert!(store.queues[1].pull(victim.offset)?.number("nextBeginOffset")? > victim.offset);
    Ok(())
}

cases!(a_missing_segment_costs_only_its_messages {
    after_sigterm: Sigterm;
    after_a_kill: Kill;
});

fn a_missing_segment_costs_only_its_messages(ending: Ending) -> Result<()> {
    let mut store = Store::left_by(ending)?;
    let segment = &files::message_segments(&store.rig.store())?[1];
    let lost = String::from_utf8_lossy(&fs::read(segment)?).into_owned();
    fs::remove_file(segment)?;
    for Queue { topic, acknowledged, .. } in &mut store.queues {
        acknowledged.retain(|message| !lost.contains(&label(topic, message.number)));
        assert!((MESSAGES / 2..MESSAGES).contains(&acknowledged.len()));
    }

    if ending == Kill {
        store.assert_start_is_refused()?;
    }
    let (faults, log) = (store.check()?, store.rig.store().join("log-1"));
    assert!(
        !faults.is_empty() && faults.iter().all(|(path, _)| path.starts_with(&log)),
        "{faults:?}"
    );
    store.repair()?;
    store.assert_serves_the_rest()
}

#[test]
fn a_lost_change_to_a_topics_limits_expires_nothing() -> Result<()> {
    const OLD_LIMITS: &str = "+retention.ms=1000,+retention.bytes=1024";
    let mut rig = Rig::started(&[ONE_LOG])?;
    let mut queue = Queue::create(&rig, "extended", OLD_LIMITS)?;
    rig.put_topic(queue.topic, 1, "+retention.ms=3600000,-retention.bytes")?.success()?;
    queue.send_singly(5, BODY_BYTES)?;
    // A later change, so that the damage is not taken for a torn write.
    rig.put_topic("later", 1, "")?.success()?;
    sleep(Duration::from_secs(1));
    rig.kill();
    let mut metadata = files::under(&rig.store().join("log-0"))?.into_iter();
    let segment = metadata.find(|path| path.extension() == Some("segment".as_ref()));
    let segment = segment.context("no segment")?;
    let (mut bytes, name) = (fs::read(&segment)?, queue.topic.as_bytes());
    let last_change = bytes.windows(name.len()).rposition(|window| window == name);
    bytes[last_change.context("no change")?] ^= 1;
    fs::write(&segment, bytes)?;

    let report = run(&mut rig.store_command("repair"))?;
    rig.start()?;
    queue.reconnect(&rig)?;
    // Long enough for expiry to act, if it wrongly would.
    sleep(Duration::from_secs(3));
    queue.assert_intact()?;
    assert_mentions(&report, &["for ever", "topic update", OLD_LIMITS]);
    rig.put_topic(queue.topic, 1, OLD_LIMITS)?.success()?;
    queue.wait_until_all_expired()
}

#[test]
fn repair_takes_nothing_from_a_sound_store() -> Result<()> {
    let mut store = Store::left_by(Kill)?;
    let check = || run(&mut store.rig.store_command("check"));
    assert_mentions(&files::assert_unchanged_by(&store.rig.store(), check)?, &["no damage"]);
    store.repair()?;
    store.assert_serves_the_rest()
}

#[test]
fn check_and_repair_refuse_a_store_that_a_broker_has_open() -> Result<()> {
    let rig = Rig::started(&[])?;
    let mut queue = Queue::create(&rig, "t", "")?;
    for verb in ["check", "repair"] {
        assert_mentions(&complaint(&mut rig.store_command(verb))?, &["in use"]);
        queue.send(5, KIB)?;
    }
    queue.assert_intact()
}

fn errors_in_a_pipe(mut command: Command) -> Result<Vec<u8>> {
    Ok(command.output()?.stderr)
}

fn output_on_a_terminal(command: Command) -> Result<Vec<u8>> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| format!("'{}'", word.display()))).join(" ");
    let mut script = Command::new("script");
    script.args(["--quiet", "--command", &line, "/dev/null"]).env("TERM", "xterm");
    Ok(script.env_remove("NO_COLOR").output()?.stdout)
}

cases!(check_and_repair_show_their_progress {
    as_lines: errors_in_a_pipe, "% of ";
    as_a_bar: output_on_a_terminal, " left";
});

fn check_and_repair_show_their_progress(
    shown_by: fn(Command) -> Result<Vec<u8>>,
    measure: &str,
) -> Result<()> {
    let Store { rig, queues: [queue, _] } = Store::left_by(Sigterm)?;
    flip_a_byte(&rig.store(), queue.topic, queue.acknowledged[0])?;
    for (verb, stages) in [("check", &["Checking"][..]), ("repair", &["Reading", "Repairing"])] {
        let shown = String::from_utf8(shown_by(rig.store_command(verb))?)?;
        for stage in stages {
            let mut lines = shown.split(['\r', '\n']);
            assert!(lines.any(|line| line.contains(stage) && line.contains(measure)), "{shown:?}");
        }
    }
    Ok(())
}
