//! Runs the application in `java/`, which uses RocketMQ's own client, and keeps its journal.

use std::fs::File;
use std::io::PipeWriter;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use kerolox_harness::{Host, JVM, Process, classpath, compile_java, scratch, temporary_directory};
use tempfile::TempDir;

use crate::journal::Journal;

pub const APPLICATION_TOPIC: &str = "application";
/// Longer than the 30 s for which a consumer waits on a broker that has gone silent.
const PATIENCE: Duration = Duration::from_secs(90);

/// The application, and Apache's client, servers and tools.
pub fn java_classpath() -> Result<&'static str> {
    static BUILT: OnceLock<Result<String>> = OnceLock::new();
    let build = || {
        let jars = classpath("bench/apache", "5.5.1")?;
        compile_java(&["tests/cluster/java"], &jars, &scratch()?.join("java-application"))
    };
    BUILT.get_or_init(build).as_deref().map_err(|error| anyhow!("{error:#}"))
}

pub struct Application {
    process: Process,
    input: Option<PipeWriter>,
    journal: Journal,
    home: TempDir,
}

impl Application {
    /// `timeout` is for each request. `work` names what its senders do.
    pub fn start(
        host: &Host,
        name_servers: &str,
        timeout: Duration,
        work: &[&str],
    ) -> Result<Self> {
        let (home, (reader, input)) = (temporary_directory()?, std::io::pipe()?);
        let process = Process::spawn(
            host.command(JVM[0])
                .args(&JVM[1..])
                .arg(format!("-Duser.home={}", home.path().display()))
                // Where a client with no name server would look for one is a public host.
                .arg("-Drocketmq.namesrv.domain=127.0.0.1")
                .args(["-cp", java_classpath()?, "Application", name_servers])
                .arg(timeout.as_millis().to_string())
                .args(work)
                .stdin(reader)
                .stderr(File::create(home.path().join("stderr"))?),
        )?;
        Ok(Self { process, input: Some(input), journal: Journal::default(), home })
    }

    /// With all that has been printed so far.
    pub fn journal(&mut self) -> Result<&Journal> {
        while let Ok(line) = self.process.next_line(Duration::ZERO) {
            let errors = || std::fs::read_to_string(self.home.path().join("stderr"));
            let ended = || format!("the application ended: {}", errors().unwrap_or_default());
            self.journal.record(&line.with_context(ended)?)?;
        }
        Ok(&self.journal)
    }

    /// Gives up with the last complaint of `check`.
    pub fn wait_until(&mut self, check: impl Fn(&Journal) -> Result<()>) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match check(self.journal()?) {
                Err(_) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                outcome => return outcome.with_context(|| self.journal.summary()),
            }
        }
    }

    /// Waits for a new line that starts with each of the words.
    pub fn wait_for_more(&mut self, first_words: &[&str]) -> Result<()> {
        let journal = self.journal()?;
        let before: Vec<_> = first_words.iter().map(|word| (word, journal.count(word))).collect();
        self.wait_until(|journal| {
            for &(word, count) in &before {
                ensure!(journal.count(word) > count, "nothing more is {word}");
            }
            Ok(())
        })
    }

    /// Stops the senders, and waits until the consumer has had all that they were promised.
    pub fn finish(mut self) -> Result<Journal> {
        self.input = None;
        self.wait_until(|journal| {
            ensure!(journal.count("finished") > 0, "the senders have not stopped");
            journal.check_deliveries()
        })?;
        eprintln!("the application's journal: {}", self.journal.summary());
        Ok(self.journal)
    }
}
