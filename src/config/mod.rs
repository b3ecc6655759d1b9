//! The settings, from a `broker.conf` and the command line. `docs/configuration.md` lists them.

mod access;
mod cluster;
mod entries;
mod http;
mod network;
mod retention;
mod tls;
mod unhonoured;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kerolox_broker::{Access, CheckPolicy, Flush, MAX_QUEUES, User};
use kerolox_cluster::Mode;
use kerolox_messaging::durations::duration_ms;
use kerolox_messaging::{MAX_DELAY_MS, MAX_MESSAGE_BYTES, Settings};
use kerolox_rocketmq::parse_permission;
use kerolox_wire::body::permission;

use cluster::Cluster;
use entries::{Entries, choose};
use http::Http;
pub use network::Network;
use retention::Retention;

const NAME_SERVER_PORT: u16 = 9876;
const LISTEN_PORT: u16 = 10911;
/// Each with its usual port, and how far above a moved `listenPort` it is.
const GRPC_PORT: (&str, u16, u16) = ("grpcServerPort", 8081, 4);
const KAFKA_PORT: (&str, u16, u16) = ("kafkaListenPort", 9092, 5);
const AMQP_PORT: (&str, u16, u16) = ("amqpListenPort", 5672, 2);
const MAX_CORES: usize = 256;
const DELAY_LEVELS: &str = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h";

/// Besides those that they may change, the settings that tools may read. None is a path or a secret.
const SHOWN_KEYS: &str = "brokerClusterName brokerName brokerId brokerRole brokerIP1 namesrvAddr listenPort \
    amqpListenPort kafkaListenPort grpcServerPort httpListenPort haListenPort enableControllerMode minInSyncReplicas slaveReadEnable flushDiskType \
    flushIntervalCommitLog mappedFileSizeCommitLog maxMessageSize defaultTopicQueueNums messageDelayLevel \
    transactionTimeOut transactionCheckInterval transactionCheckMax cores deleteWhen diskMaxUsedSpaceRatio \
    diskReserveBytes cleanFileForciblyEnable authenticationEnabled authorizationEnabled";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Broker,
    NameServer,
}

#[derive(clap::Args)]
pub struct Source {
    /// A broker.conf
    #[arg(short = 'c', long = "config", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Settings that override the file's, such as storePathRootDir=DIRECTORY
    #[arg(value_name = "KEY=VALUE")]
    pub settings: Vec<String>,
}

pub struct Config {
    pub network: Network,
    pub access: Access,
    /// For this node's own requests.
    pub own_user: Option<Arc<User>>,
    /// Of the name server in this process, if there is one.
    pub name_server_port: Option<u16>,
    pub broker: Option<BrokerConfig>,
    pub cluster: Cluster,
    /// `None` for a name server that does not vote.
    pub store: Option<PathBuf>,
}

pub struct BrokerConfig {
    pub front_end: Settings,
    pub http: Http,
    /// Other than our own.
    pub name_servers: Vec<String>,
    pub replica: kerolox_cluster::Settings,
    pub flush: Flush,
    pub segment_bytes: u64,
    pub checks: CheckPolicy,
    pub retention: Retention,
    /// By default, one for each CPU that the process may use.
    pub cores: Option<usize>,
}

impl Config {
    pub fn load(role: Role, file: Option<&Path>, arguments: &[String]) -> Result<Self> {
        let mut entries = read_entries(file, arguments)?;

        unhonoured::refuse_safety_keys(&mut entries)?;
        let (access, own_user) = access::take(&mut entries)?;
        let network = Network::take(&mut entries, access.is_open())?;
        let mut name_server_port = entries.number("namesrvListenPort", 1..=u16::MAX)?;
        let cluster = Cluster::take(&mut entries, &network, access.is_open())?;
        let store = (role == Role::Broker || cluster.vote.is_some())
            .then(|| take_store_path(&mut entries))
            .transpose()?;
        let broker = (role == Role::Broker)
            .then(|| BrokerConfig::take(&mut entries, &network, &cluster))
            .transpose()?;
        if role == Role::NameServer && name_server_port.is_none() {
            // What Apache's name server calls its port.
            name_server_port = entries.number("listenPort", 1..=u16::MAX)?;
        }
        if broker.as_ref().is_none_or(|broker| broker.name_servers.is_empty()) {
            name_server_port.get_or_insert(NAME_SERVER_PORT);
        }
        unhonoured::warn_of_the_rest(entries);
        let mut config =
            Self { network, access, own_user, name_server_port, broker, cluster, store };
        let is_shown =
            |line: &&str| SHOWN_KEYS.split(' ').any(|key| line.split('=').next() == Some(key));
        let shown = config.to_string().split_inclusive('\n').filter(is_shown).collect();
        if let Some(BrokerConfig { front_end, .. }) = &mut config.broker {
            (front_end.shown, front_end.access) = (shown, config.access.clone());
        }
        Ok(config)
    }
}

/// Where the store is. Nothing else in the settings matters to a store that is not being served.
pub fn store_path(file: Option<&Path>, arguments: &[String]) -> Result<PathBuf> {
    take_store_path(&mut read_entries(file, arguments)?)
}

fn read_entries(file: Option<&Path>, arguments: &[String]) -> Result<Entries> {
    let mut entries = Entries::default();
    file.map(|file| entries.add_file(file)).transpose()?;
    arguments.iter().try_for_each(|argument| entries.add_argument(argument))?;
    Ok(entries)
}

fn take_store_path(entries: &mut Entries) -> Result<PathBuf> {
    let default = || Some(std::env::home_dir()?.join("kerolox-store"));
    entries
        .take("storePathRootDir", path)?
        .or_else(default)
        .context("there is no home directory; set storePathRootDir")
}

impl BrokerConfig {
    fn take(entries: &mut Entries, network: &Network, cluster: &Cluster) -> Result<Self> {
        let name_servers = entries.take("namesrvAddr", network::addresses)?.unwrap_or_default();
        if name_servers.is_empty() && std::env::var_os("NAMESRV_ADDR").is_some() {
            tracing::warn!(
                "ignoring NAMESRV_ADDR, which is for clients; -n names other name servers"
            );
        }
        let named = entries.take("brokerName", name)?;
        let broker_name = match named.clone() {
            Some(name) => name,
            None if name_servers.is_empty() => "broker-a".into(),
            // As in Apache. In a cluster, the usual name would take another broker's routes.
            None => std::fs::read_to_string("/proc/sys/kernel/hostname")?.trim().into(),
        };
        let delay_levels_ms = entries.take("messageDelayLevel", delay_levels)?;
        let retention = Retention::take(entries)?;
        // The VIP port is two below.
        let port = entries.number("listenPort", 3..=u16::MAX)?.unwrap_or(LISTEN_PORT);
        let front_end = Settings {
            permission: entries
                .take("brokerPermission", parse_permission)?
                .unwrap_or(permission::READ | permission::WRITE),
            retention: retention.ages,
            cluster: entries
                .take("brokerClusterName", name)?
                .unwrap_or_else(|| "DefaultCluster".into()),
            broker_name,
            store_ip: network.store_ip(),
            port,
            grpc_port: take_other_port(entries, GRPC_PORT, port)?,
            kafka_port: take_other_port(entries, KAFKA_PORT, port)?,
            amqp_port: take_other_port(entries, AMQP_PORT, port)?,
            max_message_bytes: entries
                .number("maxMessageSize", 1..=MAX_MESSAGE_BYTES)?
                .unwrap_or(4 << 20),
            default_topic_queues: entries
                .number("defaultTopicQueueNums", 1..=MAX_QUEUES)?
                .unwrap_or(8),
            auto_create_topics: entries.boolean("autoCreateTopicEnable")?.unwrap_or(true),
            auto_create_groups: entries.boolean("autoCreateSubscriptionGroup")?.unwrap_or(true),
            delay_levels_ms: delay_levels_ms
                .or(delay_levels(DELAY_LEVELS).ok())
                .unwrap_or_default(),
            transaction_timeout_ms: entries
                .number("transactionTimeOut", 0..=MAX_DELAY_MS)?
                .unwrap_or(6_000),
            ..Settings::default()
        };
        let interval_ms = entries.number("flushIntervalCommitLog", 0..=3_600_000)?.unwrap_or(500);
        let modes = [("SYNC_FLUSH", Flush::Sync), ("ASYNC_FLUSH", Flush::Async { interval_ms })];
        let whole_name = format!("{}/{}", front_end.cluster, front_end.broker_name);
        let replica = cluster.take_replica(entries, network, whole_name, &front_end)?;
        let is_master = matches!(replica.mode, Mode::Master { .. });
        ensure!(
            is_master || named.is_some(),
            "a replica needs brokerName, with the same value as the others have"
        );
        let has_no_way =
            matches!(replica.mode, Mode::Slave { master: None, .. }) && name_servers.is_empty();
        ensure!(!has_no_way, "a slave needs namesrvAddr or haMasterAddress, to find its master");
        let mut flush =
            entries.take("flushDiskType", |text| choose(text, &modes))?.unwrap_or(Flush::Sync);
        if flush != Flush::Sync && !matches!(replica.mode, Mode::Master { is_synchronous: false }) {
            tracing::warn!(
                "using SYNC_FLUSH: a replica that others count on must keep what it has stored"
            );
            flush = Flush::Sync;
        }
        Ok(Self {
            http: Http::take(entries, network, front_end.port)?,
            front_end,
            name_servers,
            replica,
            flush,
            checks: CheckPolicy {
                interval_ms: entries
                    .number("transactionCheckInterval", 100..=MAX_DELAY_MS)?
                    .unwrap_or(30_000),
                max_answers: entries.number("transactionCheckMax", 1..=u32::MAX)?.unwrap_or(15),
            },
            retention,
            segment_bytes: entries
                .number("mappedFileSizeCommitLog", 4096..=1 << 31)?
                .unwrap_or(1 << 30),
            cores: entries.number("cores", 1..=MAX_CORES)?,
        })
    }
}

/// The usual one, unless `listenPort` has been moved, as it is when brokers share a machine.
fn take_other_port(
    entries: &mut Entries,
    (key, usual, above): (&'static str, u16, u16),
    listen_port: u16,
) -> Result<Option<u16>> {
    let default =
        if listen_port == LISTEN_PORT { Some(usual) } else { listen_port.checked_add(above) };
    let port = entries.number(key, 0..=u16::MAX)?.or(default);
    let port =
        port.with_context(|| format!("there is no port {above} above listenPort; set {key}"))?;
    Ok(Some(port).filter(|&port| port != 0))
}

/// It becomes a topic's name, and part of every message. Java would keep quotes or a trailing
/// comment as part of it, which nobody means.
fn name(text: &str) -> Result<String, String> {
    let odd = text.contains(|c: char| c.is_control() || "\"'".contains(c)) || text.contains(" #");
    let valid = text.len() <= 100 && !odd;
    valid
        .then(|| text.to_owned())
        .ok_or_else(|| "expected a name of up to 100 bytes, with no quotes".to_owned())
}

/// Such as `1s 5m 2h 1d`.
fn delay_levels(text: &str) -> Result<Vec<u64>, String> {
    let level = |word| duration_ms(word).filter(|&ms| ms <= MAX_DELAY_MS);
    let levels: Option<_> = text.split_whitespace().map(level).collect();
    levels.ok_or_else(|| "expected delays of up to 366 days, such as 1s 5m 2h 1d".to_owned())
}

/// Refuses what would make a directory that nobody meant, and so an empty broker.
fn path(text: &str) -> Result<PathBuf, String> {
    if text.starts_with(['~', '"', '\'']) || text.contains('$') || text.contains(" #") {
        return Err("write the path in full: quotes, ~ and variables are not expanded".to_owned());
    }
    Ok(text.into())
}

/// The settings that are in force, one `key=value` a line.
impl fmt::Display for Config {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.cluster.show(self.broker.as_ref().map(|broker| &broker.replica), out)?;
        self.network.tls.iter().try_for_each(|tls| tls.fmt(out))?;
        let mut line = |key, value: &dyn fmt::Display| writeln!(out, "{key}={value}");
        line("bindAddress", &self.network.listen_on[0])?;
        line("authenticationEnabled", &!self.access.is_open())?;
        line("authorizationEnabled", &self.access.checks_rules)?;
        self.name_server_port.iter().try_for_each(|port| line("namesrvListenPort", port))?;
        self.store.iter().try_for_each(|store| line("storePathRootDir", &store.display()))?;
        let Some(broker) = &self.broker else { return Ok(()) };
        let settings = &broker.front_end;
        self.network.public.iter().try_for_each(|host| line("brokerIP1", &host.name))?;
        line("listenPort", &settings.port)?;
        line("grpcServerPort", &settings.grpc_port.unwrap_or(0))?;
        line("kafkaListenPort", &settings.kafka_port.unwrap_or(0))?;
        line("amqpListenPort", &settings.amqp_port.unwrap_or(0))?;
        line("httpListenPort", &broker.http.port)?;
        line("namesrvAddr", &broker.name_servers.join(";"))?;
        line("brokerClusterName", &settings.cluster)?;
        line("brokerName", &settings.broker_name)?;
        line("brokerPermission", &settings.permission)?;
        match broker.flush {
            Flush::Sync => line("flushDiskType", &"SYNC_FLUSH")?,
            Flush::Async { interval_ms } => {
                line("flushDiskType", &"ASYNC_FLUSH")?;
                line("flushIntervalCommitLog", &interval_ms)?;
            }
        }
        line("mappedFileSizeCommitLog", &broker.segment_bytes)?;
        line("maxMessageSize", &settings.max_message_bytes)?;
        line("defaultTopicQueueNums", &settings.default_topic_queues)?;
        line("autoCreateTopicEnable", &settings.auto_create_topics)?;
        line("autoCreateSubscriptionGroup", &settings.auto_create_groups)?;
        let levels: Vec<_> =
            settings.delay_levels_ms.iter().map(|ms| format!("{}s", ms / 1_000)).collect();
        line("messageDelayLevel", &levels.join(" "))?;
        line("transactionTimeOut", &settings.transaction_timeout_ms)?;
        line("transactionCheckInterval", &broker.checks.interval_ms)?;
        line("transactionCheckMax", &broker.checks.max_answers)?;
        broker.cores.iter().try_for_each(|cores| line("cores", cores))?;
        broker.retention.fmt(out)
    }
}
