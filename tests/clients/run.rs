//! Runs one suite with one client against a broker of its own.
//!
//! A scenario that needs the broker stopped or started prints `please <action>`, and waits for
//! `done` on its standard input. All other output is its [`Report`].

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kerolox_harness::{Process, Server, temporary_directory};

use crate::drivers::Client;
use crate::report::Report;
use crate::slave::Slave;

/// Longer than any wait inside a scenario, so that it can give its own reason for failing.
const SILENCE_LIMIT: Duration = Duration::from_secs(180);
const LOG_LINES_SHOWN: usize = 30;

#[derive(Clone, Copy, Debug)]
pub enum Suite {
    /// Sending, consuming and administration, with many scenarios at once.
    Everyday,
    /// Order, retries, delays, transactions and the like, with many scenarios at once.
    Features,
    /// For a broker that creates nothing on first use.
    Strict,
    /// Kills and restarts, one scenario at a time.
    Restart,
}

pub struct Run {
    client: Client,
    suite: Suite,
    cores: usize,
    settings: Vec<&'static str>,
    binary_headers: bool,
    has_slave: bool,
    slave: Option<Slave>,
}

impl Run {
    pub fn new(client: Client, suite: Suite, cores: usize) -> Self {
        Self {
            client,
            suite,
            cores,
            settings: Vec::new(),
            binary_headers: false,
            has_slave: false,
            slave: None,
        }
    }

    pub fn with(mut self, settings: &[&'static str]) -> Self {
        self.settings.extend(settings);
        self
    }

    pub fn with_binary_headers(self) -> Self {
        Self { binary_headers: true, ..self }
    }

    pub fn with_a_slave(self) -> Self {
        Self { has_slave: true, ..self }
    }

    /// Succeeds if every scenario passes and the broker then stops cleanly.
    pub fn check(mut self) -> Result<()> {
        let driver = self.client.driver()?;
        // Two CPUs on any machine, so that four executors always have to share.
        let program = ["taskset", "-c", &two_allowed_cpus()?, env!("CARGO_BIN_EXE_kerolox")];
        let mut server = Server::new(&program, &self.settings)?;
        self.slave = self.has_slave.then(|| Slave::of(&mut server)).transpose()?;
        self.start(&mut server, self.cores)?;

        let home = temporary_directory()?;
        let client_log = home.path().join("stderr");
        let mut command = driver.command(&format!("{:?}", self.suite), &server.ports, home.path());
        command.stderr(File::create(&client_log)?);
        if self.binary_headers {
            command.env("ROCKETMQ_SERIALIZE_TYPE", "ROCKETMQ");
        }

        let mut report = Report::default();
        let ending = self.attend(command, &mut server, &mut report);
        let outcome = match (report.verdict(), ending) {
            (Err(verdict), Err(ending)) => Err(ending.context(verdict)),
            (verdict, ending) => verdict.and(ending).and_then(|()| terminate(&mut server)),
        };
        if outcome.is_err() {
            eprintln!("--- scenarios ---\n{}", report.details);
            print_end_of("client", &String::from_utf8_lossy(&std::fs::read(client_log)?));
            print_end_of("broker", &server.log());
        }
        outcome
    }

    /// Runs the driver to its end, doing what it asks.
    fn attend(
        &mut self,
        mut command: Command,
        server: &mut Server,
        report: &mut Report,
    ) -> Result<()> {
        let (input, mut answers) = std::io::pipe()?;
        let mut driver = Process::spawn(command.stdin(input))?;
        while let Some(line) = driver.next_line(SILENCE_LIMIT)? {
            report.record(&line);
            if let Some(action) = line.strip_prefix("please ") {
                self.perform(action, server).with_context(|| format!("asked to {action}"))?;
                writeln!(answers, "done")?;
            }
        }
        let status = driver.wait(SILENCE_LIMIT)?;
        ensure!(status.success(), "the driver ended with {status}");
        Ok(())
    }

    fn perform(&mut self, action: &str, server: &mut Server) -> Result<()> {
        match action {
            "kill" => {
                server.kill();
                Ok(())
            }
            "terminate" => terminate(server),
            "start" => self.start(server, self.cores),
            "start with other cores" => self.start(server, if self.cores == 2 { 4 } else { 2 }),
            _ => bail!("there is no such action"),
        }
    }

    fn start(&mut self, server: &mut Server, cores: usize) -> Result<()> {
        server.settings.retain(|setting| !setting.starts_with("cores="));
        server.settings.push(format!("cores={cores}"));
        match &mut self.slave {
            Some(slave) => slave.swap_and_start(server),
            None => server.start(),
        }
    }
}

fn terminate(server: &mut Server) -> Result<()> {
    let status = server.terminate()?;
    ensure!(status.success(), "after SIGTERM the broker ended with {status}");
    Ok(())
}

/// The first two CPUs that this process may use, as a list for `taskset`.
fn two_allowed_cpus() -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let mut cpus = Vec::new();
    for range in list.context("no list of allowed CPUs")?.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((first.parse::<usize>()?..=last.parse()?).map(|cpu| cpu.to_string()));
    }
    cpus.truncate(2);
    Ok(cpus.join(","))
}

fn print_end_of(owner: &str, log: &str) {
    let lines: Vec<_> = log.lines().collect();
    let shown = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
    eprintln!("--- end of the {owner}'s log ---\n{}", shown.join("\n"));
}
