//! Starts the shards, waits for a signal, and stops them in order.
//!
//! Whatever can be refused comes first: executors, ports, then the store. So a start that fails has
//! served nobody, and a second process never touches the first one's files.

mod cores;
mod grpc;
mod side_thread;
mod surroundings;

use std::cell::OnceCell;
use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kerolox_admin::Desk;
use kerolox_broker::{Directory, Formats, OpenError};
use kerolox_cluster::{Mode, Node, Tenure, VOTER_FILE, Voter, forget_if_copied, renew_birth};
use kerolox_messaging::RocketMqFormat;
use kerolox_rocketmq::admit_to_name_server;
use kerolox_runtime::{Running, Shard, TICK_MS, net, next_tick};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

use cores::{Listeners, Vacant};
use grpc::Grpc;
use side_thread::SideThread;

use crate::config::{BrokerConfig, Config, Network};

pub const FORMATS: Formats =
    Formats(&[&RocketMqFormat, &kerolox_kafka::KafkaFormat, &kerolox_broker::post::LetterFormat]);
/// How long clients get to take their last replies and hang up.
const CLOSING_MS: u64 = 1_000;

type Flag = Arc<AtomicBool>;

pub fn run(config: &Config) -> Result<()> {
    kerolox_runtime::raise_limits().context("cannot raise the process's limits")?;
    // A write past `ulimit -f` then fails like any other, instead of killing the process.
    signal_hook::flag::register(SIGXFSZ, Flag::default())?;
    let hand_over = Flag::default();
    signal_hook::flag::register(SIGUSR1, hand_over.clone())?;
    let (network, mut listeners) = (&config.network, Listeners::default());
    let name_server = config.name_server_port.map(|port| {
        anyhow::Ok((
            Shard::light("name-server".into())?,
            listen(network, port, "namesrvListenPort")?,
        ))
    });
    let name_server = name_server.transpose()?;
    let broker = config.broker.as_ref().map(|broker| {
        let vacant = Vacant::new(network, broker, &mut listeners)?;
        let slaves = broker
            .replica
            .port
            .map(|port| listen(network, port, "haListenPort (by default one above listenPort)"));
        anyhow::Ok((broker, vacant, slaves.transpose()?.unwrap_or_default()))
    });
    let broker = broker.transpose()?;
    let desk = Desk::new(config.access.clone());
    if let Some(BrokerConfig { http, .. }) = &config.broker {
        let key = "httpListenPort (by default three above listenPort)";
        kerolox_http::start(kerolox_http::Options {
            listeners: listen(network, http.port, key)?,
            desk: desk.clone(),
            tls: network.tls.clone(),
            host_names: config.access.is_open().then(|| http.host_names.clone()),
        })?;
    }
    let vote = config
        .cluster
        .vote
        .as_ref()
        .map(|vote| anyhow::Ok((vote, listen(network, vote.port, "controllerListenPort")?)));
    let vote = vote.transpose()?;
    let store =
        config.store.as_deref().map(|root| anyhow::Ok((root, lock_store(root)?))).transpose()?;

    let is_elected = |it: &BrokerConfig| matches!(it.replica.mode, Mode::Elected { .. });
    let identified = store
        .as_ref()
        .filter(|_| vote.is_some() || config.broker.iter().any(is_elected))
        .map(|&(root, _)| root);
    if let Some(root) = identified {
        forget_if_copied(root).with_context(|| format!("cannot use {}", root.display()))?;
    }

    let side = SideThread::start()?;
    let voter = vote.zip(store.as_ref()).map(|((vote, listeners), (root, _))| {
        let (_entered, path) = (side.runtime.enter(), root.join(VOTER_FILE));
        Voter::start(vote.voters.clone(), vote.id, listeners, &path)
            .with_context(|| format!("cannot use {}", path.display()))
    });
    let voter = voter.transpose()?;
    let (stop_name_server, is_adrift) = <(Flag, Flag)>::default();
    let name_server = name_server.map(|(shard, listeners)| {
        let (stop, is_adrift) = (stop_name_server.clone(), is_adrift.clone());
        let (tls, guard) = (network.tls.clone(), name_server_guard(config, desk.clone()));
        shard.run(async move || {
            let server = kerolox_nameserver::start(
                net::server(listeners, 1, tls).remove(0),
                guard,
                is_adrift,
            );
            until(|| stop.load(Relaxed)).await;
            server.close(CLOSING_MS).await;
        })
    });
    let resign = || voter.iter().for_each(|voter| side.runtime.block_on(voter.resign()));
    let served = match broker.zip(store.as_ref()) {
        Some(((broker, vacant, slaves), (root, directory))) => {
            Node::start(broker.replica.clone(), slaves, root, &side.runtime, is_adrift)
                .with_context(|| format!("cannot use {}", root.display()))
                .and_then(|node| {
                    serve_broker(
                        config,
                        broker,
                        (&node, directory, &desk, &Grpc::new(config, &side.runtime)?),
                        (vacant, listeners),
                        (&hand_over, resign),
                    )
                })
        }
        None => flag_on_signal().map(|stop| {
            announce(config);
            wait_until(|| stop.load(Relaxed));
            resign();
        }),
    };
    stop_name_server.store(true, Relaxed);
    name_server.map(Running::join);
    // So that a backup of this run is known for one too. Failing changes nothing.
    let _ = identified.map(renew_birth);
    served
}

/// Runs one tenure after another, until a signal.
fn serve_broker(
    config: &Config,
    broker: &BrokerConfig,
    (node, directory, desk, grpc): (&Arc<Node>, &Arc<Directory>, &Desk, &Grpc),
    (mut vacant, mut listeners): (Vacant, Listeners),
    (hand_over, resign_vote): (&Flag, impl Fn()),
) -> Result<()> {
    let stop = OnceCell::<Flag>::new();
    let is_stopping = || stop.get().is_some_and(|stop| stop.load(Relaxed));
    loop {
        let tenure = Tenure::new(node);
        match vacant.open(broker, directory, &tenure) {
            Err(OpenError::Damaged(damage)) if tenure.handle_unopened(directory, &damage) => {}
            Err(error) => return Err(with_remedy(error)),
            Ok(opened) => {
                // Until now a signal simply kills the process, which recovery is built to survive.
                let is_first = stop.get().is_none() && stop.set(flag_on_signal()?).is_ok();
                let running = opened.start(config, broker, (node, &tenure), (desk, grpc));
                if is_first && !is_stopping() && !running.has_failed() {
                    announce(config);
                }
                wait_until(|| {
                    if hand_over.swap(false, Relaxed)
                        && let Err(reason) = tenure.hand_over()
                    {
                        tracing::warn!("not handing over: {reason}");
                    }
                    is_stopping()
                        || tenure.is_over()
                        || tenure.is_handing_over()
                        || running.has_failed()
                });
                if is_stopping() {
                    listeners.close();
                    resign_vote();
                }
                running.stop()?;
            }
        }
        if tenure.has_much_to_mend() {
            listeners.close();
        }
        if tenure.refusal().is_none() {
            tenure.mend(directory, is_stopping)?;
        }
        tenure.refusal().cloned().map_or(Ok(()), Err)?;
        if is_stopping() {
            return Ok(());
        }
        vacant = Vacant::new(&config.network, broker, &mut listeners)?;
    }
}

/// It knows the configuration's users, and those of the broker in this process.
fn name_server_guard(config: &Config, desk: Desk) -> kerolox_nameserver::Guard {
    let is_open = config.access.is_open();
    let cluster = config.broker.as_ref().map(|it| it.front_end.cluster.clone()).unwrap_or_default();
    Arc::new(
        move |frame, address| {
            if is_open { Ok(()) } else { admit_to_name_server(&desk, &cluster, frame, address) }
        },
    )
}

fn lock_store(root: &Path) -> Result<Arc<Directory>> {
    refuse_apache_store(root)?;
    Directory::lock(root, FORMATS).map(Arc::new).map_err(with_remedy)
}

pub fn refuse_apache_store(root: &Path) -> Result<()> {
    ensure!(
        root.join("commitlog").read_dir().map_or(true, |mut files| files.next().is_none()),
        "{} holds an Apache RocketMQ store, which Kerolox cannot read. Give storePathRootDir a \
         directory of its own",
        root.display()
    );
    Ok(())
}

fn with_remedy(error: OpenError) -> anyhow::Error {
    match error {
        OpenError::Io { .. } => anyhow!(
            "{error}. Set storePathRootDir to a directory that this user can write, on a disk with room"
        ),
        OpenError::Locked(_) => {
            anyhow!("{error}. Stop that one, or give this one its own storePathRootDir")
        }
        _ => error.into(),
    }
}

fn listen(network: &Network, port: u16, key: &str) -> Result<Vec<TcpListener>> {
    let addresses = network.listen_on.iter().map(|&ip| SocketAddr::new(ip, port));
    let listen = |address| net::listen(address).map_err(|error| cannot_listen(address, error, key));
    addresses.map(listen).collect()
}

pub fn cannot_listen(address: SocketAddr, error: std::io::Error, key: &str) -> anyhow::Error {
    let remedy = match error.kind() {
        ErrorKind::AddrInUse => format!("Stop the process that has the port, or change {key}"),
        ErrorKind::AddrNotAvailable => "Set bindAddress to an address of this machine".to_owned(),
        _ => format!("Change {key}"),
    };
    anyhow!("cannot listen on {address}: {error}. {remedy}")
}

fn announce(config: &Config) {
    let at = |port| SocketAddr::new(config.network.listen_on[0], port);
    let name_server = config.name_server_port.map(|port| format!("name server on {}", at(port)));
    let broker = config.broker.as_ref().zip(config.store.as_ref()).map(|(broker, store)| {
        let (port, http_port) = (at(broker.front_end.port), at(broker.http.port));
        let scheme = if config.network.tls.is_some() { "https" } else { "http" };
        let others = [
            ("gRPC", broker.front_end.grpc_port),
            ("Kafka", broker.front_end.kafka_port),
            ("AMQP", broker.front_end.amqp_port),
        ];
        let others = String::from_iter(
            others
                .into_iter()
                .filter_map(|(name, port)| Some(format!(", {name} on {}", at(port?)))),
        );
        format!(
            "broker on {port}{others}, console on {scheme}://{http_port}/, store in {}",
            store.display()
        )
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

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        next_tick().await;
    }
}

fn wait_until(holds: impl Fn() -> bool) {
    while !holds() {
        std::thread::sleep(Duration::from_millis(TICK_MS));
    }
}
