//! The CPU that a send costs as executors and masters are added. All share the broker's one CPU, so this
//! shows the work that dividing the load adds, and nothing of what more CPUs would win.

use std::ffi::OsString;

use anyhow::Result;
use kerolox_harness::Server;
use kerolox_loadgen::{Limit, Load, Pace, Target, send};

use crate::measure::{BODY_BYTES, IN_FLIGHT};
use crate::scale::background::check_none_refused;
use crate::trial::{Figure, Trial};
use crate::usage;

/// Masters, and the executors of each.
const SHAPES: [(usize, usize); 7] = [(1, 1), (1, 2), (1, 4), (1, 8), (1, 16), (2, 1), (3, 1)];
/// One for each executor, at the least.
const CONNECTIONS: usize = 16;

pub fn cost_per_message(trial: &Trial) -> Result<Vec<Figure>> {
    SHAPES.into_iter().map(|shape| least_cpu_us(trial, shape).map(Figure::plain)).collect()
}

fn least_cpu_us(trial: &Trial, (masters, executors): (usize, usize)) -> Result<f64> {
    let mut program = Vec::from(trial.cpus.broker_prefix(1).map(OsString::from));
    program.push(trial.toolkit.kerolox.clone().into());
    let start = |_| Server::started(&program, &[&format!("cores={executors}")]);
    let servers = (0..masters).map(start).collect::<Result<Vec<_>>>()?;
    let cpu_seconds = || -> Result<f64> {
        servers.iter().map(|server| usage::cpu_seconds(server.process_id()?)).sum()
    };
    let limit = Limit::sends(trial.effort.client_messages / masters as u64);
    let load = Load { body_bytes: BODY_BYTES, pace: Pace::InFlight(IN_FLIGHT / masters), limit };
    let send_to = |address: String| {
        let target = Target::new(address.parse()?, trial.name);
        let target = Target { connections: CONNECTIONS / masters, ..target };
        target.create_topic()?;
        let report = send(&target, &load)?.report;
        check_none_refused(&report).map(|()| report.messages)
    };
    let mut least_us = f64::INFINITY;
    for _ in 0..trial.effort.runs {
        trial.settle()?;
        let before = cpu_seconds()?;
        let messages = std::thread::scope(|scope| -> Result<u64> {
            let addresses = servers.iter().map(|server| server.ports.broker_address());
            let senders = Vec::from_iter(addresses.map(|it| scope.spawn(|| send_to(it))));
            senders.into_iter().map(|sender| sender.join().expect("a panic aborts")).sum()
        })?;
        least_us = least_us.min((cpu_seconds()? - before) * 1e6 / messages as f64);
    }
    Ok(least_us)
}
