//! The `kerolox` command.

mod config;
mod consume;
mod doctor;
mod send;
mod serve;
mod store;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use config::{Config, Role};

/// Blocks are allocated and freed at gigabytes a second, often on different cores.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// How long it keeps freed memory. At its default of a second, that is tens of megabytes.
const PURGE_DELAY_MS: std::ffi::c_long = 50;

/// A durable message broker for RocketMQ clients.
#[derive(Parser)]
#[command(version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker, with a name server unless another is named
    Serve {
        /// Register with these name servers, as namesrvAddr does
        #[arg(short = 'n', long = "namesrv", value_name = "HOST:PORT;...")]
        name_servers: Option<String>,
        #[command(flatten)]
        source: ConfigSource,
    },
    /// Run a name server alone
    Namesrv(ConfigSource),
    /// Check this machine and a configuration, and say what to change
    Doctor(ConfigSource),
    /// Send messages to a topic
    Send(send::Arguments),
    /// Print a topic's messages
    Consume(consume::Arguments),
    /// Check or repair a store that no broker has open
    #[command(subcommand)]
    Store(store::Command),
}

#[derive(Args)]
struct ConfigSource {
    /// A broker.conf
    #[arg(short = 'c', long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Print the settings that would be used, and exit
    #[arg(short = 'p', long)]
    print: bool,
    /// Settings that override the file's
    #[arg(value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

/// How the client commands find the broker.
#[derive(Args)]
struct NameServers {
    /// The name servers to ask
    #[arg(
        short = 'n',
        long = "namesrv",
        env = "NAMESRV_ADDR",
        value_name = "HOST:PORT;...",
        default_value = "127.0.0.1:9876"
    )]
    addresses: String,
}

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    // In any build. A panic would otherwise end one core's thread and leave the rest serving.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort()
    }));
    let command = CommandLine::parse().command;
    let terminal = std::io::stderr().is_terminal();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(terminal)
        .with_target(false)
        .finish()
        // It narrates every election, and warns of each message to a voter that is down.
        .with(Targets::new().with_default(Level::INFO).with_target("openraft", Level::ERROR))
        .init();
    let result = match command {
        Command::Serve { name_servers, mut source } => {
            source
                .settings
                .extend(name_servers.map(|addresses| format!("namesrvAddr={addresses}")));
            start(Role::Broker, &source)
        }
        Command::Namesrv(source) => start(Role::NameServer, &source),
        Command::Doctor(source) => doctor::run(source.file.as_deref(), &source.settings),
        Command::Send(arguments) => on_tokio(send::run(arguments)),
        Command::Consume(arguments) => on_tokio(consume::run(arguments)),
        Command::Store(command) => store::run(&command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kerolox: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start(role: Role, source: &ConfigSource) -> Result<()> {
    let config = Config::load(role, source.file.as_deref(), &source.settings)?;
    if source.print {
        print!("{config}");
        return Ok(());
    }
    serve::run(&config)
}

fn on_tokio(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
