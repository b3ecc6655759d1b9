//! gRPC, beside Apache's broker and proxy. They share one JVM, which costs them less than two would.

use std::time::Instant;

use anyhow::Result;
use kerolox_harness::RawClient;
use kerolox_loadgen::grpc::Pair;
use kerolox_wire::body::{self, GroupConfig};
use kerolox_wire::code::request;
use tokio::runtime::{Builder, Runtime};

use crate::brokers::Shape;
use crate::measure::BODY_BYTES;
use crate::meter::per_cpu_second;
use crate::scenarios::{Goal, NO_SLOWER, Scenario, both, rate};
use crate::trial::{Figure, Trial};

const GOAL: Goal = Goal::TimesBetter(5.0);
const IN_FLIGHT: usize = 256;
/// Each has up to 32 acknowledgements in flight.
const RECEIVERS: usize = 8;

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "grpc-send",
        setups: &both(Shape::WithProxy),
        from_start_up: false,
        rows: &[rate("1 KiB gRPC sends, 256 in flight, per CPU second", GOAL)],
        measure: sends,
    },
    Scenario {
        name: "grpc-receive",
        setups: &both(Shape::WithProxy),
        from_start_up: false,
        rows: &[rate("1 KiB gRPC messages received and each acknowledged, per CPU second", GOAL)],
        measure: |trial| receives(trial, trial.effort.round_messages / 4),
    },
    Scenario {
        name: "grpc-backlog",
        setups: &both(Shape::WithProxy),
        from_start_up: false,
        rows: &[rate("The same from a 50 MB backlog, which only Apache has in memory", Goal::None)],
        measure: |trial| receives(trial, trial.effort.round_messages),
    },
    Scenario {
        name: "grpc-large",
        setups: &both(Shape::WithProxy),
        from_start_up: false,
        rows: &[rate("256 KiB sent 16 at a time, received and acknowledged", NO_SLOWER)],
        measure: |trial| trips(trial, 256 << 10, 16, trial.effort.round_messages / 100),
    },
    Scenario {
        name: "grpc-lone",
        setups: &both(Shape::WithProxy),
        from_start_up: false,
        rows: &[rate("100 B sent one at a time, received and acknowledged", NO_SLOWER)],
        measure: |trial| trips(trial, 100, 1, trial.effort.round_messages / 25),
    },
];

/// Both kinds of call, for longer than a broker alone is given, since there is more to compile.
pub fn first_warm_up(trial: &Trial) -> Result<()> {
    let ((runtime, pair), started) = (start(trial, "warm-up", BODY_BYTES)?, Instant::now());
    while started.elapsed() < 3 * trial.effort.first_jvm_warm_up {
        runtime.block_on(pair.send(trial.effort.round_messages, IN_FLIGHT))?;
        runtime.block_on(pair.consume(RECEIVERS))?;
    }
    Ok(())
}

fn start(trial: &Trial, purpose: &str, body_bytes: usize) -> Result<(Runtime, Pair)> {
    let (topic, address) = (trial.topic(purpose)?.topic, trial.broker.grpc_address()?.parse()?);
    let group = body::encode(&GroupConfig { group_name: topic.clone(), ..GroupConfig::default() });
    let mut admin = RawClient::connect(&trial.broker.address())?;
    admin.call(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, &[], &group)?.success()?;
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let pair = runtime.block_on(Pair::start(address, &topic, body_bytes))?;
    Ok((runtime, pair))
}

fn sends(trial: &Trial) -> Result<Vec<Figure>> {
    let (runtime, pair) = start(trial, "load", BODY_BYTES)?;
    per_cpu_second(trial, |meter| {
        meter.time(|| runtime.block_on(pair.send(trial.effort.round_messages, IN_FLIGHT)))?;
        meter.count_messages(runtime.block_on(pair.consume(RECEIVERS))?);
        Ok(())
    })
}

fn receives(trial: &Trial, round_messages: u64) -> Result<Vec<Figure>> {
    let (runtime, pair) = start(trial, "load", BODY_BYTES)?;
    per_cpu_second(trial, |meter| {
        runtime.block_on(pair.send(round_messages, IN_FLIGHT))?;
        trial.settle()?;
        let count = meter.time(|| runtime.block_on(pair.consume(RECEIVERS)))?;
        meter.count_messages(count);
        Ok(())
    })
}

fn trips(trial: &Trial, body_bytes: usize, in_flight: usize, count: u64) -> Result<Vec<Figure>> {
    let (runtime, pair) = start(trial, "load", body_bytes)?;
    per_cpu_second(trial, |meter| {
        meter.time(|| runtime.block_on(pair.send(count, in_flight)))?;
        let count = meter.time(|| runtime.block_on(pair.consume(RECEIVERS)))?;
        meter.count_messages(count);
        Ok(())
    })
}
