//! The Rust client beside Java's, by the messages that each moves for a second of its own CPU.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use kerolox_client::{Client, Delivery, Filter, Message, Pending};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Notify;

use crate::java_client::{JavaProgram, count_in};
use crate::measure::{BODY_BYTES, IN_FLIGHT, fill};
use crate::scenarios::{Goal, KEROLOX_ALONE, Row, Scenario, Unit, rate};
use crate::trial::{Figure, Trial};

const PATIENCE: Duration = Duration::from_secs(300);
/// For the JVM to compile its hot paths.
const JAVA_WARM_UP_ROUNDS: usize = 3;

const fn compared(label: &'static str) -> [Row; 3] {
    [
        Row { label, unit: Unit::Ratio, goal: Goal::AtLeast(5.0) },
        rate("… Rust, per CPU second", Goal::None),
        rate("… Java, per CPU second", Goal::None),
    ]
}

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "client-send",
        setups: KEROLOX_ALONE,
        from_start_up: true,
        rows: &compared("1 KiB sends, Rust's over Java's"),
        measure: sends,
    },
    Scenario {
        name: "client-consume",
        setups: KEROLOX_ALONE,
        from_start_up: true,
        rows: &compared("1 KiB messages handled, Rust's over Java's"),
        measure: consumes,
    },
];

fn sends(trial: &Trial) -> Result<Vec<Figure>> {
    let topic = trial.topic("load")?.topic;
    let body = Bytes::from_iter((0..BODY_BYTES).map(|_| fastrand::u8(..)));
    compare(trial, ("send", &topic), async |client, _| {
        let (producer, mut pending) = (client.producer().build(), VecDeque::<Pending>::new());
        for _ in 0..trial.effort.client_messages {
            if pending.len() == IN_FLIGHT
                && let Some(oldest) = pending.pop_front()
            {
                oldest.await?;
            }
            pending
                .push_back(producer.enqueue(Message::new(&topic, body.clone()).tag("load")).await?);
        }
        for rest in pending {
            rest.await?;
        }
        Ok(())
    })
}

fn consumes(trial: &Trial) -> Result<Vec<Figure>> {
    let topic = fill(trial, "backlog", trial.effort.client_messages)?.0.topic;
    compare(trial, ("consume", &topic), async |client, round| {
        let lacking_bytes = AtomicU64::new(trial.effort.client_messages * BODY_BYTES as u64);
        let done = Arc::new(Notify::new());
        let last = done.clone();
        let handler = move |delivery: Delivery| {
            let length = delivery.body().len() as u64;
            if lacking_bytes.fetch_sub(length, Relaxed) == length {
                last.notify_one();
            }
            std::future::ready(Ok(()))
        };
        let consumer = client
            .consumer(&format!("rust-{round}"))
            .subscribe(&topic, Filter::all())
            .handle(handler)
            .await?;
        tokio::time::timeout(PATIENCE, done.notified()).await?;
        Ok(consumer.stop().await?)
    })
}

fn compare(
    trial: &Trial,
    (work, topic): (&str, &str),
    round: impl AsyncFn(&Client, usize) -> Result<()>,
) -> Result<Vec<Figure>> {
    let (runs, messages) = (trial.effort.runs, trial.effort.client_messages);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let (client, mut rust) = (Client::new(&trial.broker.name_server_address()), Duration::MAX);
    for number in 0..runs {
        trial.settle()?;
        let before = own_cpu()?;
        runtime.block_on(round(&client, number))?;
        rust = rust.min(own_cpu()? - before);
    }

    let numbers =
        [messages as usize, JAVA_WARM_UP_ROUNDS + runs, IN_FLIGHT].map(|number| number.to_string());
    let program = JavaProgram::start(
        trial,
        "ClientCost",
        &[&[work.to_owned(), topic.to_owned()], &numbers[..]].concat(),
    )?;
    let mut java = Duration::MAX;
    for _ in 0..JAVA_WARM_UP_ROUNDS + runs {
        java = java.min(Duration::from_nanos(count_in(
            &program.process.wait_for_line("round", PATIENCE)?,
            "cpuNs=",
        )?));
    }
    let rate = |cpu: Duration| messages as f64 / cpu.as_secs_f64();
    Ok([rate(rust) / rate(java), rate(rust), rate(java)].map(Figure::plain).into())
}

fn own_cpu() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}
