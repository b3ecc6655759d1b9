//! The `kerolox` command.

mod config;
mod doctor;
mod logs;
mod serve;
mod store;
mod text_file;
mod tools;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};

use config::{Config, Role};

/// Blocks are allocated and freed at gigabytes a second, often on different cores.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// How long it keeps freed memory. At its default of a second, that is tens of megabytes.
const PURGE_DELAY_MS: std::ffi::c_long = 50;

/// A durable message broker for RocketMQ clients.
#[derive(Parser)]
#[command(version, after_help = tools::EXIT_CODES)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// How to write the log, which goes to standard error
    #[arg(
        long,
        global = true,
        env = "KEROLOX_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT",
        help_heading = "Output"
    )]
    log_format: logs::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run a broker, with a name server unless another is named
    Serve {
        /// Register with these name servers, as namesrvAddr does
        #[arg(short = 'n', long = "namesrv", value_name = "HOST:PORT;...")]
        name_servers: Option<String>,
        #[command(flatten)]
        options: Start,
    },
    /// Run a name server alone
    Namesrv(Start),
    /// Check this machine and a configuration, and say what to change
    Doctor(config::Source),
    #[command(flatten)]
    Tools(Box<tools::Command>),
    /// Check or repair a store that no broker has open
    #[command(subcommand)]
    Store(store::Command),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct Start {
    #[command(flatten)]
    source: config::Source,
    /// Print the settings that would be used, and exit
    #[arg(short = 'p', long)]
    print: bool,
}

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    // In any build. A panic would otherwise end one core's thread and leave the rest serving.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort()
    }));
    let CommandLine { command, log_format } = CommandLine::parse();
    logs::start(log_format);
    let result = match command {
        Command::Serve { name_servers, mut options } => {
            options
                .source
                .settings
                .extend(name_servers.map(|addresses| format!("namesrvAddr={addresses}")));
            start(Role::Broker, &options)
        }
        Command::Namesrv(options) => start(Role::NameServer, &options),
        Command::Doctor(source) => doctor::run(source.file.as_deref(), &source.settings),
        Command::Tools(command) => tools::run(*command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "kerolox", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script).map_err(Into::into)
        }
        Command::Store(command) => store::run(&command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let lines = Vec::from_iter(format!("{error:#}").lines().map(tools::printable));
            match log_format {
                logs::Format::Text => eprintln!("kerolox: {}", lines.join("\n")),
                logs::Format::Json => tracing::error!("{error:#}"),
            }
            tools::exit_code(&error).into()
        }
    }
}

fn start(role: Role, Start { source, print }: &Start) -> Result<()> {
    let config = Config::load(role, source.file.as_deref(), &source.settings)?;
    if *print {
        return Ok(std::io::stdout().write_all(config.to_string().as_bytes())?);
    }
    serve::run(&config)
}

#[test]
fn no_two_options_clash() {
    CommandLine::command().debug_assert();
}
