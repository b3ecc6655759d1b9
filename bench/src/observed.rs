//! What Prometheus and an open console cost a broker that is taking sends as fast as it can.

use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerolox_harness::RawClient;
use kerolox_loadgen::{Pace, Topics, send};
use kerolox_wire::code::request;
use kerolox_wire::operation::{Listing, Operation, Sample};
use ureq::Agent;

use crate::measure::{BODY_BYTES, IN_FLIGHT};
use crate::scale::background::check_none_refused;
use crate::scale::statistics::median;
use crate::scenarios::{Goal, KEROLOX_ALONE, Scenario, cost, rate};
use crate::trial::{Figure, Trial};

/// Besides the busy one, so that there is something to list and to scrape. Each has a group that lags.
const TOPICS: u64 = 100;
const ROWS: usize = 50;
const CHART_SECONDS: u64 = 2;
const LIST_SECONDS: u64 = 5;
const PAIRS_PER_RUN: usize = 5;

pub const SCENARIO: Scenario = Scenario {
    name: "observed",
    setups: KEROLOX_ALONE,
    from_start_up: true,
    rows: &[
        cost("Drop in sends, with metrics scraped and the console open", "%", Goal::AtMost(3.0)),
        rate("… 1 KiB sends without", Goal::None),
        rate("… and with", Goal::None),
        cost("… usual difference between successive rounds without", "%", Goal::None),
    ],
    measure,
};

fn measure(trial: &Trial) -> Result<Vec<Figure>> {
    let (mut alone, mut watched) = (Vec::new(), Vec::new());
    for pair in 0..trial.effort.runs * PAIRS_PER_RUN {
        // Each goes first in turn, so that a drift counts against neither.
        for is_watched in [pair % 2 == 0, pair % 2 == 1] {
            if is_watched { &mut watched } else { &mut alone }.push(round(trial, is_watched)?);
        }
    }
    let drop = |from: &f64, to: &f64| (1.0 - to / from) * 100.0;
    let drops = alone.iter().zip(&watched).map(|(alone, watched)| drop(alone, watched));
    let noise = median(alone.array_windows().map(|[one, next]| drop(one, next).abs()))?;
    Ok([median(drops)?, median(alone)?, median(watched)?, noise].map(Figure::plain).into())
}

/// Sends a second. A round is no longer than the time between scrapes, and starts with one.
fn round(trial: &Trial, is_watched: bool) -> Result<f64> {
    trial.empty_the_store()?;
    populate(trial)?;
    let (target, address) = (trial.topic("load")?, trial.broker.http_address()?);
    let load = |duration| trial.load(BODY_BYTES, Pace::InFlight(IN_FLIGHT), duration);
    send(&target, &load(trial.warm_up_time()))?;
    trial.settle()?;
    let load = load(trial.effort.run.min(Duration::from_secs(LIST_SECONDS)));
    thread::scope(|scope| {
        let (running, ended) = channel();
        let watcher = is_watched.then(|| scope.spawn(move || watch(&address, &ended)));
        let sent = send(&target, &load);
        drop(running);
        watcher.map(|watcher| watcher.join().expect("a panic aborts")).transpose()?;
        let report = sent?.report;
        check_none_refused(&report).map(|()| report.messages_per_second)
    })
}

fn populate(trial: &Trial) -> Result<()> {
    let pattern = trial.topic("quiet")?;
    let mut topics = Topics::like(pattern.clone())?;
    (0..TOPICS).try_for_each(|_| topics.create_another())?;
    topics.send_to_each(BODY_BYTES)?;
    let mut client = RawClient::connect(&trial.broker.address())?;
    for number in 0..TOPICS {
        let name = format!("{}-{number}", pattern.topic);
        for queue in 0..pattern.queues {
            let frame = client.request(request::UPDATE_CONSUMER_OFFSET);
            let frame = frame.text("consumerGroup", &name).text("topic", &name);
            frame.number("queueId", queue).number("commitOffset", 0).finish(&[]);
        }
    }
    (0..TOPICS * u64::from(pattern.queues)).try_for_each(|_| client.reply()?.success().map(drop))
}

/// Until the other end of `ended` is dropped. Any answer but a success is an error.
fn watch(address: &str, ended: &Receiver<Infallible>) -> Result<()> {
    let patience = Some(Duration::from_secs(30));
    let agent = Agent::from(Agent::config_builder().proxy(None).timeout_global(patience).build());
    let ask = |operation: Operation| -> Result<Vec<u8>> {
        let request = agent.post(format!("http://{address}/api")).content_type("application/json");
        Ok(request.send(serde_json::to_vec(&operation)?)?.body_mut().read_to_vec()?)
    };
    let listing =
        || Listing { filter: String::new(), internal: false, after: None, skip: 0, limit: ROWS };
    let (started, mut after_ms) = (Instant::now(), 0);
    for second in 0.. {
        let due = started + Duration::from_secs(second);
        if ended.recv_timeout(due - Instant::now().min(due)) == Err(RecvTimeoutError::Disconnected)
        {
            break;
        }
        if second % LIST_SECONDS == 0 {
            let mut scraped = agent.get(format!("http://{address}/metrics")).call()?;
            let metrics = scraped.body_mut().read_to_string()?;
            ensure!(metrics.contains("rocketmq_consumer_lag_messages{"), "the scrape has no lag");
            ask(Operation::Groups(listing()))?;
            ask(Operation::Topics(listing()))?;
        }
        if second % CHART_SECONDS == 0 {
            ask(Operation::Status)?;
            let samples: Vec<Sample> =
                serde_json::from_slice(&ask(Operation::History { after_ms })?)?;
            after_ms = samples.last().map_or(after_ms, |sample| sample.time_ms);
        }
    }
    Ok(())
}
