//! Kafka's protocol, beside Apache Kafka on its defaults, which acknowledge before the disk has a message.

use std::time::Instant;

use anyhow::Result;
use kerolox_loadgen::kafka::{Batching, Stream};

use crate::brokers::{Flush, Setup, Shape};
use crate::meter::per_cpu_second;
use crate::scenarios::{Goal, NO_SLOWER, Scenario, both, rate, scenario};
use crate::store_files;
use crate::trial::{Figure, Trial};

const DURABLE: [Setup; 2] = both(Shape::ForKafka);
const EQUAL: [Setup; 2] = [Setup { flush: Flush::Async, ..DURABLE[0] }, DURABLE[1]];
/// The first two fill the Java client's 16 KiB.
const LARGE: Batching = Batching { body_bytes: 1_024, records: 15 };
const SMALL: Batching = Batching { body_bytes: 100, records: 149 };
const SINGLE: Batching = Batching { body_bytes: 1_024, records: 1 };
const HUGE: Batching = Batching { body_bytes: 500 << 10, records: 1 };
const HALF: Goal = Goal::TimesBetter(2.0);

pub const SCENARIOS: &[Scenario] = &[
    scenario(("kafka-1k", &EQUAL), &[rate("Producing 1 KiB records in batches", HALF)], |it| {
        produces(it, LARGE)
    }),
    scenario(("kafka-100", &EQUAL), &[rate("Producing 100 B records in batches", HALF)], |it| {
        produces(it, SMALL)
    }),
    scenario(
        ("kafka-single", &EQUAL),
        &[rate("Producing one 1 KiB record a request", HALF)],
        |it| produces(it, SINGLE),
    ),
    scenario(
        ("kafka-huge", &EQUAL),
        &[rate("Producing one 500 KiB record a request", NO_SLOWER)],
        |it| produces(it, HUGE),
    ),
    scenario(
        ("kafka-fetch", &EQUAL),
        &[rate("Fetching a 1 KiB backlog from the page cache", NO_SLOWER)],
        warm_fetches,
    ),
    scenario(
        ("kafka-fetch-cold", &EQUAL),
        &[rate("Fetching it from the disk", NO_SLOWER)],
        cold_fetches,
    ),
    scenario(
        ("kafka-1k-sync", &DURABLE),
        &[rate("1 KiB records in batches, our SYNC_FLUSH", Goal::None)],
        |it| produces(it, LARGE),
    ),
    scenario(
        ("kafka-single-sync", &DURABLE),
        &[rate("One record a request, our SYNC_FLUSH", Goal::None)],
        |it| produces(it, SINGLE),
    ),
];

/// Every kind of request, mostly the small ones, which give a JVM the most to compile.
pub fn first_warm_up(trial: &Trial) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < 2 * trial.effort.first_jvm_warm_up {
        let mut stream = start(trial)?;
        [SINGLE, SINGLE, SMALL, LARGE]
            .into_iter()
            .try_for_each(|it| stream.produce(it, trial.effort.round_messages).map(drop))?;
        stream.read_all()?;
        stream.delete()?;
    }
    Ok(())
}

fn start(trial: &Trial) -> Result<Stream> {
    Stream::start(&trial.broker.kafka_address()?, &format!("load-{:x}", fastrand::u64(..)))
}

/// So many that a round takes a few tenths of a second of CPU.
fn round_messages(trial: &Trial, batching: Batching) -> u64 {
    let count = trial.effort.round_messages * batching.records.div_ceil(2).min(40) as u64;
    count.min(trial.effort.round_messages * (10 << 10) / batching.body_bytes as u64)
}

fn produces(trial: &Trial, batching: Batching) -> Result<Vec<Figure>> {
    per_cpu_second(trial, |meter| {
        let mut stream = start(trial)?;
        trial.settle()?;
        meter.time(|| stream.produce(batching, round_messages(trial, batching)))?;
        meter.count_messages(stream.read_all()?);
        stream.delete()
    })
}

fn backlog(trial: &Trial) -> Result<Stream> {
    let mut stream = start(trial)?;
    stream.produce(LARGE, trial.effort.backlog_messages)?;
    trial.settle().map(|()| stream)
}

fn warm_fetches(trial: &Trial) -> Result<Vec<Figure>> {
    let mut stream = backlog(trial)?;
    let figures = per_cpu_second(trial, |meter| {
        trial.outlast_verification();
        let count = meter.time(|| stream.read_all())?;
        meter.count_messages(count);
        Ok(())
    })?;
    stream.delete().map(|()| figures)
}

fn cold_fetches(trial: &Trial) -> Result<Vec<Figure>> {
    per_cpu_second(trial, |meter| {
        let mut stream = backlog(trial)?;
        // So that both read into memory that has just been freed, which Kafka's own writes see to.
        store_files::bring_into_page_cache(&trial.broker.store())?;
        store_files::drop_from_page_cache(&trial.broker.store())?;
        let count = meter.time(|| stream.read_all())?;
        meter.count_messages(count);
        stream.delete()
    })
}
