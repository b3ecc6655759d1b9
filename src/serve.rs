//! Starts the shards, waits for a signal, and stops them in order.
//!
//! Whatever can be refused comes first: executors, ports, then the store. So a start that fails has
//! served nobody, and a second process never touches the first one's files.

use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, anyhow, ensure};
use kerolox_broker::{BrokerPort, Directory, Formats, OpenError, Policies, StoreOptions};
use kerolox_rocketmq::{FrontEnd, NameServer, Registrar, RocketMqFormat, Settings};
use kerolox_runtime::net::{self, ServerPort};
use kerolox_runtime::{Running, Shard, next_tick};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use crate::config::{BrokerConfig, Config, Network};

pub const FORMATS: Formats = Formats(&[&RocketMqFormat]);

type Flag = Arc<AtomicBool>;

pub fn run(config: &Config) -> Result<()> {
    kerolox_runtime::raise_limits().context("cannot raise the process's limits")?;
    // A write past `ulimit -f` then fails like any other, instead of killing the process.
    signal_hook::flag::register(SIGXFSZ, Flag::default())?;
    let network = &config.network;
    let name_server = config.name_server_port.map(|port| {
        anyhow::Ok((
            Shard::light("name-server".into())?,
            listen(network, port, "namesrvListenPort")?,
        ))
    });
    let name_server = name_server.transpose()?;
    let cores = config.broker.as_ref().map(|broker| prepare_cores(network, broker)).transpose()?;

    // Until now a signal simply kills the process, which recovery is built to survive.
    let (stop, stop_name_server) = (flag_on_signal()?, Flag::default());
    let name_server = name_server.map(|(shard, listeners)| {
        let stop = if cores.is_some() { stop_name_server.clone() } else { stop.clone() };
        shard.run(async move || {
            let server = kerolox_nameserver::start(listeners);
            raised(&stop).await;
            server.close().await;
        })
    });
    let cores = config
        .broker
        .as_ref()
        .zip(cores)
        .map(|(broker, cores)| start_cores(config, broker, cores, &stop));
    if !stop.load(Relaxed) {
        announce(config);
    }

    let results: Vec<_> = cores.into_iter().flatten().map(Running::join).collect();
    stop_name_server.store(true, Relaxed);
    name_server.map(Running::join);
    results.into_iter().collect()
}

struct Core {
    shard: Shard,
    broker: BrokerPort,
    server: ServerPort,
}

fn prepare_cores(network: &Network, config: &BrokerConfig) -> Result<Vec<Core>> {
    let cpus = kerolox_runtime::usable_cpus().context("cannot list the CPUs")?;
    let count = config.cores.unwrap_or(cpus.len());
    let start = |(number, &cpu)| Shard::core(format!("core-{number}"), cpu);
    let shards: Vec<_> =
        cpus.iter().cycle().take(count).enumerate().map(start).collect::<Result<_, _>>()?;

    let port = config.front_end.port;
    let mut listeners = listen(network, port, "listenPort")?;
    listeners.extend(listen(network, port - 2, "listenPort (the VIP port is two below it)")?);

    let root = config.store.clone();
    ensure!(
        root.join("commitlog").read_dir().map_or(true, |mut files| files.next().is_none()),
        "{} holds an Apache RocketMQ store, which Kerolox cannot read. Give storePathRootDir a \
         directory of its own",
        root.display()
    );
    let options = StoreOptions {
        flush: config.flush,
        segment_bytes: config.segment_bytes,
        disk: config.retention.disk_policy(),
        policies: Policies { checks: config.checks, retention: config.retention.ages },
    };
    let opened = Directory::lock(&root, FORMATS)
        .and_then(|directory| kerolox_broker::open(directory, &options, count));
    let brokers = opened.map_err(|error| match error {
        OpenError::Io { .. } => anyhow!("{error}. Set storePathRootDir to a directory that this user can write, on a disk with room"),
        OpenError::Locked(_) => anyhow!("{error}. Stop that one, or give this one its own storePathRootDir"),
        _ => error.into(),
    })?;
    let parts = shards.into_iter().zip(brokers).zip(net::server(listeners, count));
    Ok(parts.map(|((shard, broker), server)| Core { shard, broker, server }).collect())
}

/// Returns once the broker is registered, or has failed and raised `stop`.
fn start_cores(
    config: &Config,
    broker: &BrokerConfig,
    cores: Vec<Core>,
    stop: &Flag,
) -> Vec<Running<Result<()>>> {
    let network = &config.network;
    let name_server =
        |address, own| NameServer { address, own, advertised: network.advertised(own) };
    let own =
        config.name_server_port.map(|port| SocketAddr::new(network.local_ip(), port).to_string());
    let others = broker.name_servers.iter().filter(|address| Some(*address) != own.as_ref());
    let mut name_servers: Vec<_> =
        others.map(|address| name_server(address.clone(), false)).collect();
    name_servers.extend(own.map(|address| name_server(address, true)));
    let registrar = Arc::new(Registrar::new(name_servers));

    let (advertised, wait) = mpsc::channel::<()>();
    let mut advertised = Some(advertised);
    let start = |core: Core| {
        let (settings, registrar) = (broker.front_end.clone(), registrar.clone());
        let (advertised, stop) = (advertised.take(), stop.clone());
        core.shard.run(async move || {
            run_core((core.broker, core.server), settings, registrar, advertised, &stop).await
        })
    };
    let running = cores.into_iter().map(start).collect();
    // It ends when the first core drops its sender.
    let _ = wait.recv();
    running
}

async fn run_core(
    (broker, server): (BrokerPort, ServerPort),
    settings: Settings,
    registrar: Arc<Registrar>,
    advertised: Option<mpsc::Sender<()>>,
    stop: &AtomicBool,
) -> Result<()> {
    let broker = broker.start();
    let front_end = FrontEnd { broker: broker.clone(), settings, registrar: registrar.clone() };
    let mut started = Ok(());
    if let Some(_done) = advertised {
        started = front_end.advertise().await.inspect_err(|_| stop.store(true, Relaxed));
    }
    let server = front_end.serve(server);
    raised(stop).await;

    registrar.stop();
    server.stop_reading();
    broker.drain().await;
    server.close().await;
    let closed = broker.close().await;
    started.context("cannot start. The store needs room, and a file system with direct I/O, such as ext4 or XFS")?;
    Ok(closed?)
}

fn listen(network: &Network, port: u16, key: &str) -> Result<Vec<TcpListener>> {
    let addresses = network.listen_on.iter().map(|&ip| SocketAddr::new(ip, port));
    let listen = |address| {
        net::listen(address).map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::AddrInUse => {
                    format!("Stop the process that has the port, or change {key}")
                }
                ErrorKind::AddrNotAvailable => {
                    "Set bindAddress to an address of this machine".to_owned()
                }
                _ => format!("Change {key}"),
            };
            anyhow!("cannot listen on {address}: {error}. {remedy}")
        })
    };
    addresses.map(listen).collect()
}

fn announce(config: &Config) {
    let at = |port| SocketAddr::new(config.network.listen_on[0], port);
    let name_server = config.name_server_port.map(|port| format!("name server on {}", at(port)));
    let broker = config.broker.as_ref().map(|broker| {
        format!("broker on {}, store in {}", at(broker.front_end.port), broker.store.display())
    });
    let parts: Vec<_> = name_server.into_iter().chain(broker).collect();
    // A closed standard output is no reason to stop serving.
    let _ = writeln!(std::io::stdout(), "Kerolox is ready: {}", parts.join(", "));
}

/// A second signal ends the process at once, in case the disk has hung.
fn flag_on_signal() -> Result<Flag> {
    let flag = Flag::default();
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, flag.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

async fn raised(flag: &AtomicBool) {
    while !flag.load(Relaxed) {
        next_tick().await;
    }
}
