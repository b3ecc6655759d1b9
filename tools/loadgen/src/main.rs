//! The `loadgen` command.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use kerolox_loadgen::{Latency, Limit, Load, Pace, Report, Target, deliver, read, read_back, send};
use kerolox_tls::ClientTls;
use kerolox_wire::Encoding;
use kerolox_wire::signature::Credentials;

const DEFAULT_DURATION: Duration = Duration::from_secs(10);

/// Puts load on any broker that speaks RocketMQ's protocol, and verifies what it reads back.
#[derive(Parser)]
#[command(name = "loadgen", version)]
struct Options {
    #[command(subcommand)]
    mode: Mode,
    /// The broker's address (not the name server's)
    #[arg(long, global = true, default_value = "127.0.0.1:10911", value_parser = resolve)]
    broker: SocketAddr,
    #[arg(long, global = true, default_value = "loadgen")]
    topic: String,
    #[arg(long, global = true, default_value_t = 16)]
    queues: u32,
    /// For producers, and as many again for consumers
    #[arg(long, global = true, default_value_t = 4)]
    connections: usize,
    /// The most messages that one pull asks for
    #[arg(long, global = true, default_value_t = 32)]
    per_pull: u32,
    /// Encode headers in binary rather than JSON
    #[arg(long, global = true)]
    binary_headers: bool,
    /// Seconds to wait for a reply, or for a message that should be there
    #[arg(long, global = true, default_value = "30", value_parser = seconds)]
    timeout: Duration,
    /// Print JSON rather than a table
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
struct Access {
    /// Sign requests as this user
    #[arg(long, global = true, env = "KEROLOX_USER", requires = "secret")]
    user: Option<String>,
    /// That user's secret. Others on this machine can see an argument, and not the environment
    #[arg(long, global = true, env = "KEROLOX_SECRET", hide_env_values = true, requires = "user")]
    secret: Option<String>,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, value_name = "PATH")]
    tls_ca: Option<PathBuf>,
    /// A client certificate, for mutual TLS
    #[arg(long, global = true, value_name = "PATH", requires_all = ["tls_ca", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, value_name = "PATH", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The name in the broker's certificate [default: its IP address]
    #[arg(long, global = true, value_name = "NAME", requires = "tls_ca")]
    tls_name: Option<String>,
}

impl Access {
    fn credentials(&self) -> Option<Credentials> {
        Some(Credentials::new(self.user.as_ref()?, self.secret.as_ref()?))
    }

    fn tls(&self) -> Result<Option<ClientTls>> {
        let Some(authorities) = &self.tls_ca else { return Ok(None) };
        let mut tls = ClientTls::trusting(authorities)?;
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            tls = tls.identity(certificate, key)?;
        }
        if let Some(name) = &self.tls_name {
            tls = tls.server_name(name);
        }
        Ok(Some(tls))
    }
}

#[derive(Subcommand)]
enum Mode {
    /// Send, one message a request
    Send {
        #[command(flatten)]
        messages: Messages,
        /// Keep this many sends awaiting replies (a closed loop)
        #[arg(long, default_value_t = 1024, conflicts_with = "rate")]
        in_flight: usize,
        /// Send this many a second, timing each from its intended start (an open loop)
        #[arg(long)]
        rate: Option<u64>,
        /// Then check that every acknowledged message can be read
        #[arg(long)]
        read_back: bool,
    },
    /// Read and verify all that earlier runs, with as many queues, left in the topic
    Read,
    /// Time messages from their intended send to their arrival at long-polling consumers
    Latency {
        #[command(flatten)]
        messages: Messages,
        /// Messages a second
        #[arg(long, default_value_t = 10_000)]
        rate: u64,
    },
}

#[derive(Args)]
struct Messages {
    /// Bytes in each body
    #[arg(long, default_value_t = 1024)]
    size: usize,
    /// Stop after this many sends
    #[arg(long)]
    count: Option<u64>,
    /// Stop after this long [default: 10, unless --count is given]
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// Use the topic as it is, rather than create it or set its number of queues
    #[arg(long)]
    keep_topic: bool,
}

impl Messages {
    fn prepare(&self, target: &Target, pace: Pace) -> Result<Load> {
        if !self.keep_topic {
            target.create_topic()?;
        }
        let by_count = self.count.map_or(Limit::duration(DEFAULT_DURATION), Limit::sends);
        let limit = Limit { duration: self.seconds.unwrap_or(by_count.duration), ..by_count };
        Ok(Load { body_bytes: self.size, pace, limit })
    }
}

fn resolve(address: &str) -> Result<SocketAddr> {
    address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).context("the host has no address")
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn main() -> Result<()> {
    let options = Options::parse();
    let reports = run(&options)?;
    if options.json {
        let by_name: BTreeMap<_, _> = reports.iter().cloned().collect();
        println!("{}", serde_json::to_string_pretty(&by_name)?);
    } else {
        print_table(&reports);
    }
    let all_refused = |(_, report): &(_, Report)| report.messages == 0 && report.refused() > 0;
    ensure!(!reports.iter().any(all_refused), "the broker refused every request");
    Ok(())
}

fn run(options: &Options) -> Result<Vec<(&'static str, Report)>> {
    let target = &Target {
        queues: options.queues,
        connections: options.connections,
        encoding: if options.binary_headers { Encoding::Binary } else { Encoding::Json },
        timeout: options.timeout,
        credentials: options.access.credentials(),
        tls: options.access.tls()?,
        ..Target::new(options.broker, &options.topic)
    };
    Ok(match &options.mode {
        Mode::Send { messages, in_flight, rate, read_back: verify } => {
            let pace = rate.map_or(Pace::InFlight(*in_flight), Pace::PerSecond);
            let sent = send(target, &messages.prepare(target, pace)?)?;
            let mut reports = vec![("send", sent.report)];
            if *verify {
                reports.push(("read", read_back(target, options.per_pull, &sent.receipt)?));
            }
            reports
        }
        Mode::Read => vec![("read", read(target, options.per_pull)?)],
        Mode::Latency { messages, rate } => {
            let load = messages.prepare(target, Pace::PerSecond(*rate))?;
            let delivered = deliver(target, &load, options.per_pull)?;
            vec![("send", delivered.sends), ("delivery", delivered.deliveries)]
        }
    })
}

fn print_table(reports: &[(&str, Report)]) {
    let print_row = |name: &str, cells: [String; 10]| {
        println!("{name:<8}{}", cells.map(|cell| format!(" {cell:>9}")).concat());
    };
    let headings = [
        "messages",
        "refused",
        "seconds",
        "msg/s",
        "MB/s",
        "p50 µs",
        "p90 µs",
        "p99 µs",
        "p99.9 µs",
        "max µs",
    ];
    print_row("", headings.map(String::from));
    for (name, report) in reports {
        let Latency { p50_us, p90_us, p99_us, p999_us, max_us } = report.latency;
        let mean_bytes = report.body_bytes as f64 / report.messages.max(1) as f64;
        let cells = [
            report.messages.to_string(),
            report.refused().to_string(),
            format!("{:.2}", report.seconds),
            format!("{:.0}", report.messages_per_second),
            format!("{:.1}", report.messages_per_second * mean_bytes / 1e6),
            format!("{p50_us:.0}"),
            format!("{p90_us:.0}"),
            format!("{p99_us:.0}"),
            format!("{p999_us:.0}"),
            format!("{max_us:.0}"),
        ];
        print_row(name, cells);
    }
    for (name, report) in reports {
        for (code, refusal) in &report.refusals {
            println!(
                "{name}: {} refused with code {code}: {}",
                refusal.count, refusal.first_remark
            );
        }
    }
}
