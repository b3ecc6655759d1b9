//! Compiles and runs the programs in `java/`, on the load's CPU.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kerolox_harness::{Process, repository, run, temporary_directory};
use tempfile::TempDir;

use crate::trial::Trial;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct JavaProgram {
    pub process: Process,
    _home: TempDir,
}

impl JavaProgram {
    /// Its first argument is the name servers, and these follow.
    pub fn start(trial: &Trial, class: &str, arguments: &[String]) -> Result<Self> {
        let (home, jars) = (temporary_directory()?, &trial.toolkit.client_classpath);
        // Some of the jars' manifests name other jars that are not there, hence `-path`.
        run(Command::new("javac")
            .args(["-Xlint:all,-path", "-Werror", "-proc:none", "-cp", jars, "-d"])
            .arg(home.path())
            .arg(repository().join(format!("bench/java/{class}.java"))))?;
        let process = Process::spawn(
            Command::new("java")
                .args(["-Xms1g", "-Xmx1g", "-XX:+UseSerialGC"])
                .arg(format!("-Duser.home={}", home.path().display()))
                .args(["-cp", &format!("{}:{jars}", home.path().display()), class])
                .arg(trial.broker.name_server_address())
                .args(arguments),
        )?;
        Ok(Self { process, _home: home })
    }
}

/// The number after `name` in a line that a program has printed.
pub fn count_in(line: &str, name: &str) -> Result<u64> {
    let digits = line.split(' ').find_map(|word| word.strip_prefix(name));
    Ok(digits.with_context(|| format!("no {name} in {line:?}"))?.parse()?)
}

pub struct JavaProducer(JavaProgram);

pub struct JavaRun {
    pub acknowledged: u64,
    pub failed: u64,
    pub seconds: f64,
    pub broker_cpu_seconds: f64,
}

impl JavaProducer {
    pub fn start(trial: &Trial, topic: &str, body_bytes: usize, in_flight: usize) -> Result<Self> {
        // The client is a JVM too, so it needs the long warm-up whichever broker it faces.
        let effort = trial.effort;
        let mut arguments = vec![topic.to_owned()];
        arguments.extend([body_bytes, in_flight, effort.runs].map(|number| number.to_string()));
        arguments.extend([effort.jvm_warm_up, effort.run].map(|it| it.as_millis().to_string()));
        JavaProgram::start(trial, "Producer", &arguments).map(Self)
    }

    pub fn next_run(&self, broker_cpu_seconds: impl Fn() -> Result<f64>) -> Result<JavaRun> {
        self.0.process.wait_for_line("run starts", PATIENCE)?;
        let (started, cpu_before) = (Instant::now(), broker_cpu_seconds()?);
        let line = self.0.process.wait_for_line("run ends", PATIENCE)?;
        let run = JavaRun {
            acknowledged: count_in(&line, "acknowledged=")?,
            failed: count_in(&line, "failed=")?,
            seconds: started.elapsed().as_secs_f64(),
            broker_cpu_seconds: broker_cpu_seconds()? - cpu_before,
        };
        ensure!(run.acknowledged > 0, "every send from the Java client failed");
        Ok(run)
    }
}
