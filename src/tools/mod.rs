//! The commands that talk to a running cluster.

mod amqp;
mod cluster;
mod connection;
mod consume;
mod dead_letters;
mod exit;
mod group;
mod message;
mod plain_acl;
mod screen;
mod send;
mod site;
mod topic;
mod user;

use anyhow::Result;
use clap::{Args, Subcommand};

pub use exit::{EXIT_CODES, exit_code};
pub use screen::printable;
use site::{Site, SiteOptions};

#[derive(Subcommand)]
pub enum Command {
    /// Send messages to a topic
    Send(send::Arguments),
    /// Print a topic's messages
    Consume(consume::Arguments),
    /// List, create, change and delete topics
    Topic(OnSite<topic::Command>),
    /// See how far consumer groups are behind and why, and move them
    Group(OnSite<group::Command>),
    /// Find messages, and end pending timers and transactions
    Message(OnSite<message::Command>),
    /// List dead letters, and hand them back to their group
    Dlq(OnSite<dead_letters::Command>),
    /// See how deep AMQP queues are, and purge and delete them
    Queue(OnSite<amqp::QueueCommand>),
    /// See AMQP exchanges and their bindings
    Exchange(OnSite<amqp::ExchangeCommand>),
    /// Manage users and their rights
    User(OnSite<user::Command>),
    /// See how the brokers are doing, and change their settings
    Cluster(OnSite<cluster::Command>),
}

#[derive(Args)]
pub struct OnSite<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    options: SiteOptions,
}

impl<C: Subcommand> OnSite<C> {
    async fn run(self, run: impl AsyncFnOnce(C, &Site) -> Result<()>) -> Result<()> {
        run(self.command, &Site::find(self.options).await?).await
    }
}

pub fn run(command: Command) -> Result<()> {
    // A command blocks on its input and output, and the client's connections must go on meanwhile.
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?.block_on(
        async {
            match command {
                Command::Send(arguments) => send::run(arguments).await,
                Command::Consume(arguments) => consume::run(arguments).await,
                Command::Topic(command) => command.run(topic::run).await,
                Command::Group(command) => command.run(group::run).await,
                Command::Message(command) => command.run(message::run).await,
                Command::Dlq(command) => command.run(dead_letters::run).await,
                Command::Queue(command) => command.run(amqp::run_queue).await,
                Command::Exchange(command) => command.run(amqp::run_exchange).await,
                Command::User(command) => command.run(user::run).await,
                Command::Cluster(command) => command.run(cluster::run).await,
            }
        },
    )
}
