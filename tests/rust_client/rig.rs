//! One broker of either product, and what the tests share.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use kerolox_client::{Client, Consumer, ConsumerBuilder, Delivery, Filter, Message, Position};
use kerolox_harness::{
    ApacheHome, JVM, Network, Process, Server, classpath, compile_java, eventually, scratch,
    temporary_directory,
};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
/// For a cold JVM on a busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(120);
pub const MAX_MESSAGE_BYTES: usize = 100_000;
const SETTINGS: [&str; 3] =
    ["transactionTimeOut=1000", "transactionCheckInterval=1000", "maxMessageSize=100000"];

#[derive(Clone, Copy)]
pub enum Product {
    Kerolox,
    Apache,
}

pub struct Site {
    broker: Broker,
    _network: Network,
}

enum Broker {
    Kerolox(Server),
    Apache { broker: Option<Process>, _name_server: Process, home: TempDir },
}

/// Apache's servers and client, and the program in `java/`.
pub fn java_classpath() -> Result<&'static str> {
    static BUILT: OnceLock<Result<String>> = OnceLock::new();
    let build = || {
        compile_java(
            &["tests/rust_client/java"],
            &classpath("bench/apache", "5.5.1")?,
            &scratch()?.join("java-peer"),
        )
    };
    BUILT.get_or_init(build).as_deref().map_err(|error| anyhow!("{error:#}"))
}

impl Site {
    /// This thread moves to a private network, as Apache's replication port listens on every interface.
    pub fn start(product: Product) -> Result<Self> {
        let (classpath, network) = (java_classpath()?, Network::new(0)?);
        network.clients().enter()?;
        let broker = match product {
            Product::Kerolox => Broker::Kerolox(Server::new(&[KEROLOX], &SETTINGS)?),
            Product::Apache => {
                let home = temporary_directory()?;
                let name_server = ApacheHome { classpath, directory: home.path() }.launch(
                    &JVM,
                    ApacheHome::NAME_SERVER,
                    "",
                )?;
                Broker::Apache { broker: None, _name_server: name_server, home }
            }
        };
        let mut site = Self { broker, _network: network };
        site.start_broker()?;
        let client = Client::new(&site.name_server());
        let runtime = runtime()?;
        eventually("the broker registers", || {
            Ok(runtime.block_on(client.writable_queues("any")).is_ok())
        })?;
        Ok(site)
    }

    pub fn name_server(&self) -> String {
        match &self.broker {
            Broker::Kerolox(server) => server.ports.name_server_address(),
            Broker::Apache { .. } => "127.0.0.1:9876".to_owned(),
        }
    }

    pub fn start_broker(&mut self) -> Result<()> {
        let name_server = self.name_server();
        match &mut self.broker {
            Broker::Kerolox(server) => server.start(),
            Broker::Apache { broker, home, .. } => {
                let settings = format!(
                    "brokerName=broker-a\nbrokerIP1=127.0.0.1\nnamesrvAddr={name_server}\nenablePropertyFilter=true\n\
                     recallMessageEnable=true\nbrokerFastFailureEnable=false\nosPageCacheBusyTimeOutMills=60000\n\
                     mappedFileSizeCommitLog=16777216\nmaxHashSlotNum=1000\nmaxIndexNum=100000\n{}\n{}",
                    ApacheHome::RARE_TIMER_FLUSHES,
                    SETTINGS.join("\n")
                );
                let home = ApacheHome { classpath: java_classpath()?, directory: home.path() };
                home.launch(&JVM, ApacheHome::BROKER, &settings)
                    .map(|process| *broker = Some(process))
            }
        }
    }

    pub fn kill_broker(&mut self) {
        match &mut self.broker {
            Broker::Kerolox(server) => server.kill(),
            Broker::Apache { broker, .. } => *broker = None,
        }
    }
}

pub fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().enable_all().build()?)
}

pub async fn within_time(test: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::time::timeout(PATIENCE, test).await.context("it never finished")?
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub fn number(delivery: &Delivery) -> u32 {
    delivery.json().expect("the tests send numbers")
}

pub fn numbered(topic: &str, number: u32) -> Message {
    Message::new(topic, number.to_string())
}

/// Returns once the topic is in the routes.
pub async fn send_all(
    client: &Client,
    topic: &str,
    messages: impl IntoIterator<Item = Message>,
) -> Result<()> {
    let (producer, mut pending) = (client.producer().build(), Vec::new());
    for message in messages {
        pending.push(producer.enqueue(message).await?);
    }
    for receipt in pending {
        receipt.await?;
    }
    while client.readable_queues(topic).await.is_err() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

pub fn subscriber(client: &Client, topic: &str) -> ConsumerBuilder {
    client.consumer(topic).subscribe(topic, Filter::all())
}

/// The sum of where the topic's own group is in each queue.
pub async fn committed(client: &Client, topic: &str) -> Result<u64> {
    let mut sum = 0;
    for queue in client.readable_queues(topic).await? {
        sum +=
            client.reader(queue, Some(topic), Filter::all(), Position::Offset(0)).await?.offset();
    }
    Ok(sum)
}

/// A consumer, and each call of its handler.
pub struct Calls {
    pub consumer: Consumer,
    calls: UnboundedReceiver<Delivery>,
}

impl Calls {
    pub async fn of(builder: ConsumerBuilder) -> Result<Self> {
        Self::failing(builder, |_| false).await
    }

    pub async fn failing(builder: ConsumerBuilder, fails: fn(&Delivery) -> bool) -> Result<Self> {
        let (sender, calls) = unbounded_channel();
        let handler = move |delivery: Delivery| {
            let _ = sender.send(delivery.clone());
            async move { if fails(&delivery) { Err("as planned".into()) } else { Ok(()) } }
        };
        Ok(Self { consumer: builder.handle(handler).await?, calls })
    }

    pub async fn next(&mut self) -> Result<Delivery> {
        self.calls.recv().await.context("the consumer has stopped")
    }

    pub async fn take(&mut self, count: usize) -> Result<Vec<Delivery>> {
        let mut taken = Vec::new();
        while taken.len() < count {
            taken.push(self.next().await?);
        }
        Ok(taken)
    }

    pub async fn numbers(&mut self, count: usize) -> Result<BTreeSet<u32>> {
        Ok(self.take(count).await?.iter().map(number).collect())
    }

    /// Fails if there has been any other call.
    pub async fn stop(mut self) -> Result<()> {
        self.consumer.stop().await?;
        self.calls.try_recv().map_or(Ok(()), |extra| Err(anyhow!("{extra:?} was not expected")))
    }
}
