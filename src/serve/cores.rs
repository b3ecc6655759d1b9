//! The cores for one tenure: vacant, then with the store opened, then running.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use kerolox_admin::{Desk, Operator};
use kerolox_broker::{BrokerPort, Directory, Flush, OpenError, Policies, Role, StoreOptions};
use kerolox_cluster::{Mode, Node, Tenure};
use kerolox_messaging::{Identity, Messaging, NameServer, Registrar, RocketMqFormat, Settings};
use kerolox_rocketmq::{FrontEnd, Questions, warn_of_overrides};
use kerolox_runtime::net::{self, ServerPort};
use kerolox_runtime::{Now, Running, Shard};
use kerolox_wire::signature::Credentials;

use super::grpc::Grpc;
use super::surroundings::Surroundings;
use super::{CLOSING_MS, Flag, listen, until};
use crate::config::{BrokerConfig, Config, Network};

/// In place of [`CLOSING_MS`], when other clients are waiting for the next tenure.
const HURRIED_CLOSING_MS: u64 = 10;

/// The clients' ports. They stay open between tenures, so that a client waits instead of being refused.
#[derive(Default)]
pub struct Listeners {
    remoting: Vec<TcpListener>,
    grpc: Vec<TcpListener>,
    kafka: Vec<TcpListener>,
    amqp: Vec<TcpListener>,
}

/// One core's share of each.
struct Ports {
    remoting: ServerPort,
    grpc: ServerPort,
    kafka: ServerPort,
    amqp: ServerPort,
}

impl Listeners {
    pub fn close(&mut self) {
        *self = Self::default();
    }

    fn lend(&mut self, network: &Network, settings: &Settings, cores: usize) -> Result<Vec<Ports>> {
        if self.remoting.is_empty() {
            let port = settings.port;
            self.remoting = listen(network, port, "listenPort")?;
            self.remoting.extend(listen(
                network,
                port - 2,
                "listenPort (the VIP port is two below it)",
            )?);
            let listen_if = |port: Option<u16>, key| {
                port.map_or(Ok(Vec::new()), |port| listen(network, port, key))
            };
            self.grpc = listen_if(settings.grpc_port, "grpcServerPort")?;
            self.kafka = listen_if(settings.kafka_port, "kafkaListenPort")?;
            self.amqp = listen_if(settings.amqp_port, "amqpListenPort")?;
        }
        let serve = |listeners: &[TcpListener], tls| {
            let lent = listeners.iter().map(TcpListener::try_clone).collect::<Result<_, _>>()?;
            anyhow::Ok(net::server(lent, cores, tls).into_iter())
        };
        let remoting = serve(&self.remoting, network.tls.clone())?;
        let grpc = serve(&self.grpc, network.tls.as_ref().map(kerolox_grpc::for_http2))?;
        let (kafka, amqp) =
            (serve(&self.kafka, network.tls.clone())?, serve(&self.amqp, network.tls.clone())?);
        let all = remoting.zip(grpc).zip(kafka).zip(amqp);
        Ok(all
            .map(|(((remoting, grpc), kafka), amqp)| Ports { remoting, grpc, kafka, amqp })
            .collect())
    }
}

pub struct Vacant(Vec<(Shard, Ports)>);

impl Vacant {
    pub fn new(
        network: &Network,
        config: &BrokerConfig,
        listeners: &mut Listeners,
    ) -> Result<Self> {
        let cpus = kerolox_runtime::usable_cpus().context("cannot list the CPUs")?;
        let count = config.cores.unwrap_or(cpus.len());
        let start = |(number, &cpu)| Shard::core(format!("core-{number}"), cpu);
        let shards: Vec<_> =
            cpus.iter().cycle().take(count).enumerate().map(start).collect::<Result<_, _>>()?;
        let ports = listeners.lend(network, &config.front_end, count)?;
        Ok(Self(shards.into_iter().zip(ports).collect()))
    }

    pub fn open(
        self,
        config: &BrokerConfig,
        directory: &Arc<Directory>,
        tenure: &Arc<Tenure>,
    ) -> Result<Opened, OpenError> {
        let options = StoreOptions {
            role: tenure.role(),
            flush: config.flush,
            segment_bytes: config.segment_bytes,
            disk: config.retention.disk_policy(),
            policies: Policies { checks: config.checks, retention: config.retention.ages },
            post_format: &kerolox_amqp::AmqpFormat,
        };
        let brokers = kerolox_broker::open(directory.clone(), &options, self.0.len())?;
        tenure.begin(&brokers);
        Ok(Opened(self.0.into_iter().zip(brokers).collect()))
    }
}

pub struct Opened(Vec<((Shard, Ports), BrokerPort)>);

/// What every core is given.
#[derive(Clone)]
struct Shared {
    settings: Settings,
    operating: kerolox_admin::Settings,
    desk: Desk,
    grpc: Grpc,
    kafka: kerolox_kafka::Settings,
    questions: Arc<Questions>,
    registrar: Arc<Registrar>,
    node: Arc<Node>,
    tenure: Arc<Tenure>,
    replication_port: Option<u16>,
    stop: Flag,
}

impl Opened {
    /// Returns once the broker is registered, has failed, or is waiting to be given an id.
    pub fn start(
        self,
        config: &Config,
        broker: &BrokerConfig,
        (node, tenure): (&Arc<Node>, &Arc<Tenure>),
        (desk, grpc): (&Desk, &Grpc),
    ) -> Cores {
        if matches!(broker.replica.mode, Mode::Elected { .. }) {
            tracing::info!(
                "serving as {}",
                if tenure.role() == Role::Slave { "a slave" } else { "the master" }
            );
        }
        let shared = Shared {
            settings: broker.front_end.clone(),
            operating: operating(&config.network, &broker.front_end),
            desk: desk.clone(),
            grpc: grpc.clone(),
            kafka: for_kafka(&config.network, broker, tenure.role()),
            questions: Arc::default(),
            registrar: Arc::new(Registrar::new(name_servers(config, broker))),
            node: node.clone(),
            tenure: tenure.clone(),
            replication_port: broker.replica.port,
            stop: Flag::default(),
        };
        let (advertised, wait) = mpsc::channel::<()>();
        let mut advertised = Some(advertised);
        let start = |((shard, ports), broker): ((Shard, _), _)| {
            let (shared, advertised) = (shared.clone(), advertised.take());
            shard.run(async move || run_core(broker, ports, &shared, advertised).await)
        };
        let running = self.0.into_iter().map(start).collect();
        // It ends when the first core drops its sender.
        let _ = wait.recv();
        Cores { running, stop: shared.stop }
    }
}

pub struct Cores {
    running: Vec<Running<Result<()>>>,
    stop: Flag,
}

impl Cores {
    pub fn has_failed(&self) -> bool {
        self.stop.load(Relaxed)
    }

    pub fn stop(self) -> Result<()> {
        self.stop.store(true, Relaxed);
        Vec::from_iter(self.running.into_iter().map(Running::join)).into_iter().collect()
    }
}

fn operating(network: &Network, settings: &Settings) -> kerolox_admin::Settings {
    kerolox_admin::Settings {
        cluster: settings.cluster.clone(),
        broker_name: settings.broker_name.clone(),
        store_host: settings.store_host(network.local_ip()),
        format: RocketMqFormat::ID,
        max_message_bytes: settings.max_message_bytes,
        retention: settings.retention,
        started_ms: Now::read().wall_ms,
    }
}

fn for_kafka(network: &Network, broker: &BrokerConfig, role: Role) -> kerolox_kafka::Settings {
    kerolox_kafka::Settings {
        host: network.public.as_ref().map(|host| host.name.clone()),
        is_replicated: role == Role::SyncMaster,
        least_copies: if role == Role::SyncMaster {
            broker.replica.least_in_sync as u64
        } else {
            1
        },
        is_durable: role == Role::SyncMaster || broker.flush == Flush::Sync,
    }
}

fn name_servers(config: &Config, broker: &BrokerConfig) -> Vec<NameServer> {
    let network = &config.network;
    let name_server = |address, own| NameServer {
        address,
        own,
        advertised: network.advertised(own),
        tls: network.tls.clone(),
        credentials: config
            .own_user
            .as_ref()
            .map(|user| Credentials::new(&user.name, &user.secret)),
    };
    let own =
        config.name_server_port.map(|port| SocketAddr::new(network.local_ip(), port).to_string());
    let others = broker.name_servers.iter().filter(|address| Some(*address) != own.as_ref());
    let others = others.map(|address| name_server(address.clone(), false));
    others.chain(own.clone().map(|address| name_server(address, true))).collect()
}

/// The core that is given `advertised` registers the broker, and attends the desk.
async fn run_core(
    broker: BrokerPort,
    ports: Ports,
    shared: &Shared,
    mut advertised: Option<mpsc::Sender<()>>,
) -> Result<()> {
    let Shared { settings, desk, registrar, tenure, stop, .. } = shared;
    let is_over = || stop.load(Relaxed) || tenure.is_over();
    let broker = broker.start();
    broker.name_host(shared.operating.store_host);
    let replication = tenure.start(broker.clone());
    let surroundings = Surroundings(tenure.clone(), registrar.clone());
    let operator =
        Operator::new(broker.clone(), shared.operating.clone(), desk.clone(), surroundings);
    advertised.iter().for_each(|_| desk.attend(operator.clone()));
    let messaging = Messaging {
        broker: broker.clone(),
        settings: settings.clone(),
        registrar: registrar.clone(),
        whereabouts: tenure.whereabouts.clone(),
    };
    let (messaging, questions) = (messaging.start(), shared.questions.clone());
    let remoting =
        FrontEnd { messaging: messaging.clone(), operator, questions }.serve(ports.remoting);
    let grpc = shared.grpc.front_end(messaging.clone()).serve(ports.grpc);
    let kafka =
        kerolox_kafka::FrontEnd { messaging: messaging.clone(), settings: shared.kafka.clone() }
            .serve(ports.kafka);
    let amqp = kerolox_amqp::FrontEnd::new(messaging.clone());
    let servers = [remoting, grpc, kafka, amqp.serve(ports.amqp)];
    let advertising = async {
        if advertised.is_none() {
            return Ok(());
        }
        let _done = advertised.take().filter(|_| tenure.broker_id().is_some());
        until(|| tenure.broker_id().is_some() || is_over()).await;
        let Some((id, epoch)) = tenure.broker_id() else { return Ok(()) };
        let node = shared.node.clone();
        let on_master = Arc::new(move |address: &str| node.handle_registered_master(address));
        warn_of_overrides(settings, &broker.catalog().overrides);
        match messaging
            .advertise(Identity { id, epoch, replication_port: shared.replication_port, on_master })
            .await
        {
            Err(_) if is_over() => Ok(()),
            advertised => advertised.inspect_err(|_| stop.store(true, Relaxed)),
        }
    };
    let serving = async {
        until(is_over).await;
        if tenure.is_over() {
            broker.step_down();
        }
        registrar.stop();
        servers.iter().for_each(net::Server::stop_reading);
        broker.drain().await;
        amqp.dismiss_clients();
    };
    let (started, ()) = tokio::join!(advertising, serving);
    desk.close();
    // Again, in case it was only starting.
    registrar.stop();
    let is_hurried = tenure.is_over() || tenure.is_handing_over();
    let closing = async {
        let closed = broker.close().await;
        replication.stop().await;
        closed
    };
    let patience_ms = if is_hurried { HURRIED_CLOSING_MS } else { CLOSING_MS };
    let hanging_up = futures_util::future::join_all(servers.map(|it| it.close(patience_ms)));
    let (_, closed) = tokio::join!(hanging_up, closing);
    started.context("cannot start. The store needs room, and a file system with direct I/O, such as ext4 or XFS")?;
    Ok(closed?)
}
