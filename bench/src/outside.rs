//! Load from a tool that is not ours: the `benchmark` producer and consumer in Apache's `rocketmq-example`.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kerolox_harness::{Process, temporary_directory};

use crate::measure::BODY_BYTES;
use crate::scenarios::{DEFAULTS, NO_SLOWER, Scenario, rate, scenario};
use crate::trial::{Figure, Trial};

/// The last to be published to Maven Central.
pub const VERSION: &str = "5.5.0";
pub const NAMES: [&str; 2] = ["outside-send", "outside-consume"];
/// Each of its reports is of so much time.
const WINDOW: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(120);

pub const SCENARIOS: &[Scenario] = &[
    scenario(
        (NAMES[0], DEFAULTS),
        &[rate("Its producer: 64 blocking threads, 1 KiB", NO_SLOWER)],
        |it| measure(it, false),
    ),
    scenario(
        (NAMES[1], DEFAULTS),
        &[rate("Its consumer, beside that producer", NO_SLOWER)],
        |it| measure(it, true),
    ),
];

fn measure(trial: &Trial, consumes: bool) -> Result<Vec<Figure>> {
    let (home, topic) = (temporary_directory()?, trial.topic("load")?.topic);
    let start = |class: &str, arguments: &[&str]| {
        Process::spawn(
            Command::new("java")
                .args([
                    "-Xms1g",
                    "-Xmx1g",
                    "-XX:+UseSerialGC",
                    "-cp",
                    &trial.toolkit.client_classpath,
                ])
                .arg(format!("-Duser.home={}", home.path().display()))
                .arg(format!("org.apache.rocketmq.example.benchmark.{class}"))
                .args(["-n", &trial.broker.name_server_address(), "-t", &topic, "-ri", "1000"])
                .args(arguments),
        )
    };
    let consumer = consumes.then(|| start("Consumer", &[])).transpose()?;
    consumer.iter().try_for_each(|it| it.wait_for_line("Consumer Started", PATIENCE).map(drop))?;
    let producer = start("Producer", &["-s", &BODY_BYTES.to_string()])?;
    let (reporter, rate_name) =
        consumer.as_ref().map_or((&producer, "Send TPS"), |it| (it, "Consume TPS"));
    let report_after = |time: Duration| {
        let deadline = Instant::now() + time;
        loop {
            trial.interruption.check()?;
            let line = reporter.wait_for_line(rate_name, PATIENCE)?;
            if Instant::now() >= deadline {
                return anyhow::Ok(line);
            }
        }
    };
    // The tool is a JVM too, so it needs the long warm-up whichever broker it faces.
    report_after(trial.effort.first_jvm_warm_up)?;
    let (started, cpu_before) = (Instant::now(), trial.cpu_seconds()?);
    let value = field(&report_after(WINDOW)?, rate_name)? as f64;
    let cpu_share = (trial.cpu_seconds()? - cpu_before) / started.elapsed().as_secs_f64();
    let mut sends = producer.wait_for_line("Send TPS", PATIENCE)?;
    while let Ok(later) = producer.wait_for_line("Send TPS", Duration::from_millis(10)) {
        sends = later;
    }
    let refused = field(&sends, "Send Failed")? + field(&sends, "Response Failed")?;
    let cpu_us_per_message = Some(cpu_share * 1e6 / value);
    Ok(vec![Figure { cpu_us_per_message, refused, ..Figure::plain(value) }])
}

/// From a line like `Send TPS: 100 | Send Failed: 0`.
fn field(line: &str, name: &str) -> Result<u64> {
    let digits = line.split(" | ").find_map(|part| part.strip_prefix(name)?.strip_prefix(": "));
    Ok(digits.with_context(|| format!("no {name} in {line:?}"))?.trim().parse()?)
}
