//! AMQP, beside RabbitMQ. Its classic queue confirms before the disk has a message, and its quorum queue after.

use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_loadgen::amqp::{Flow, Queue, QueueKind};

use crate::brokers::{Flush, Product, Setup, Shape};
use crate::measure::{BODY_BYTES, IN_FLIGHT, peak_during};
use crate::meter::per_cpu_second;
use crate::scenarios::{Goal, KEROLOX_ALONE, NO_SLOWER, Scenario, both, cost, rate, scenario};
use crate::trial::{Figure, Trial};

const DURABLE: [Setup; 2] = {
    let [ours, theirs] = both(Shape::ForAmqp);
    [ours, Setup { product: Product::RabbitMQ, ..theirs }]
};
const BUFFERED: [Setup; 2] = [Setup { flush: Flush::Async, ..DURABLE[0] }, DURABLE[1]];
const PIPELINED: Flow = Flow { body_bytes: BODY_BYTES, window: 256, prefetch: 256 };
const LONE: Flow = Flow { window: 1, ..PIPELINED };
const LARGE: Flow = Flow { body_bytes: 100 << 10, window: 16, prefetch: 16 };
/// Ten million of 1 KiB would take over 10 GB of disk.
const SMALL: Flow = Flow { body_bytes: 100, window: IN_FLIGHT as u16, ..PIPELINED };
const FOR_A_DAY: QueueKind = QueueKind::Expiring(Duration::from_hours(24));
const A_FIFTH: Goal = Goal::TimesBetter(5.0);
const MEMORY_GOAL: Goal = Goal::AtMost(200.0);

pub const SCENARIOS: &[Scenario] = &[
    scenario(
        ("amqp-classic", &BUFFERED),
        &[rate("1 KiB confirmed and acknowledged, ASYNC_FLUSH against a classic queue", A_FIFTH)],
        |it| relays(it, QueueKind::Classic),
    ),
    scenario(
        ("amqp-quorum", &DURABLE),
        &[rate("The same, SYNC_FLUSH against a quorum queue", A_FIFTH)],
        |it| relays(it, QueueKind::Quorum),
    ),
    scenario(
        ("amqp-backlog", &BUFFERED),
        &[rate("Filling a 1 KiB backlog, then draining it", Goal::None)],
        backlogs,
    ),
    scenario(
        ("amqp-lone", &BUFFERED),
        &[rate("Publishing 1 KiB, one confirm at a time", Goal::None)],
        lone_publishes,
    ),
    scenario(
        ("amqp-large", &BUFFERED),
        &[rate("100 KiB confirmed and acknowledged, 16 at a time", NO_SLOWER)],
        |it| {
            let queue = declare(it, QueueKind::Classic, LARGE)?;
            rounds(it, queue, it.effort.round_messages / 25, Queue::relay)
        },
    ),
    scenario(
        ("amqp-memory", KEROLOX_ALONE),
        &[
            cost("Peak anonymous memory, ten million queued messages of 100 B", "MB", MEMORY_GOAL),
            cost("The same queue after a restart", "MB", MEMORY_GOAL),
        ],
        |it| memory(it, QueueKind::Classic),
    ),
    scenario(
        ("amqp-memory-ttl", KEROLOX_ALONE),
        &[
            cost(
                "Peak anonymous memory, as many in a queue with `x-message-ttl`",
                "MB",
                MEMORY_GOAL,
            ),
            cost("That queue after a restart", "MB", MEMORY_GOAL),
        ],
        |it| memory(it, FOR_A_DAY),
    ),
];

/// Erlang compiles a module as it loads it, so this needs far less time than a JVM does.
pub fn first_warm_up(trial: &Trial) -> Result<()> {
    [QueueKind::Classic, QueueKind::Quorum].into_iter().try_for_each(|kind| {
        let (mut queue, started) = (declare(trial, kind, PIPELINED)?, Instant::now());
        while started.elapsed() < trial.effort.first_jvm_warm_up / 10 {
            queue.relay(trial.effort.round_messages / 2)?;
        }
        queue.delete()
    })
}

fn declare(trial: &Trial, kind: QueueKind, flow: Flow) -> Result<Queue> {
    let name = format!("load-{:x}", fastrand::u64(..));
    Queue::declare(&trial.broker.amqp_address()?, &name, kind, flow)
}

/// One queue serves every round, so that what a broker puts off in one is charged to the next.
fn rounds(
    trial: &Trial,
    mut queue: Queue,
    count: u64,
    round: fn(&mut Queue, u64) -> Result<()>,
) -> Result<Vec<Figure>> {
    let figures = per_cpu_second(trial, |meter| {
        meter.count_messages(count);
        meter.time(|| round(&mut queue, count))
    })?;
    queue.drain()?;
    queue.delete().map(|()| figures)
}

fn relays(trial: &Trial, kind: QueueKind) -> Result<Vec<Figure>> {
    rounds(trial, declare(trial, kind, PIPELINED)?, trial.effort.round_messages / 2, Queue::relay)
}

fn backlogs(trial: &Trial) -> Result<Vec<Figure>> {
    let queue = declare(trial, QueueKind::Classic, PIPELINED)?;
    rounds(trial, queue, trial.effort.round_messages, |queue, count| {
        queue.publish(count)?;
        queue.drain()
    })
}

fn lone_publishes(trial: &Trial) -> Result<Vec<Figure>> {
    let queue = declare(trial, QueueKind::Classic, LONE)?;
    rounds(trial, queue, trial.effort.round_messages / 25, Queue::publish)
}

fn memory(trial: &Trial, kind: QueueKind) -> Result<Vec<Figure>> {
    let (mut queue, count) = (declare(trial, kind, SMALL)?, trial.effort.queued_messages);
    let ((), filling_mb) = peak_during(trial, || queue.publish(count))?;
    trial.broker.kill_and_restart()?;
    queue.reconnect(&trial.broker.amqp_address()?)?;
    let consumed = trial.effort.round_messages;
    let ((), restarted_mb) = peak_during(trial, || {
        queue.consume(consumed)?;
        // Long enough for it to read the whole queue, which it does if they can expire.
        std::thread::sleep(Duration::from_micros(count));
        Ok(())
    })?;
    Ok([filling_mb, restarted_mb].map(Figure::plain).into())
}
