//! A broker's place among its replicas, and a process's among the voters.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{ToSocketAddrs, UdpSocket};

use anyhow::{Context, Result, bail, ensure};
use kerolox_cluster::{MAX_MEMBERS, Mode, Secret, Settings, Voters};

use super::entries::{Entries, choose};
use super::network::{Network, addresses};

const LEAST_SECRET_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BrokerRole {
    AsyncMaster,
    SyncMaster,
    Slave,
}

/// What brokers and name servers both take.
pub struct Cluster {
    secret: Secret,
    voters: Option<Voters>,
    pub vote: Option<Vote>,
    needs_secret: bool,
}

pub struct Vote {
    pub voters: Voters,
    /// Which of them this process is.
    pub id: usize,
    pub port: u16,
}

impl Cluster {
    /// `is_open` if clients need no credentials.
    pub fn take(entries: &mut Entries, network: &Network, is_open: bool) -> Result<Self> {
        // Judged here, since the usual message about a value would show it.
        let secret = entries.take_secret("clusterSecret")?.unwrap_or_default();
        ensure!(
            secret.is_empty() || secret.len() >= LEAST_SECRET_BYTES,
            "clusterSecret needs at least 16 characters. `openssl rand -hex 32` makes a good one"
        );
        let secret = Secret::new(&secret);
        let voters = entries.take("controllerAddr", addresses)?.map(|mut addresses| {
            addresses.sort();
            addresses.dedup();
            Voters { addresses, secret: secret.clone() }
        });
        let port = entries.number("controllerListenPort", 1..=u16::MAX)?;
        let is_asked = entries.boolean("enableControllerInNamesrv")? == Some(true);
        ensure!(
            !is_asked || port.is_some(),
            "enableControllerInNamesrv needs controllerListenPort and controllerAddr"
        );
        let vote = port.map(|port| Vote::find(voters.clone(), port, network)).transpose()?;
        // A slave is given every message and password, so that port must be no easier to use than the clients'.
        let is_guarded = !is_open || network.tls.as_ref().is_some_and(|tls| tls.is_required);
        let cluster = Self {
            secret,
            voters,
            vote,
            needs_secret: is_guarded || !network.listen_on[0].is_loopback(),
        };
        cluster.vote.iter().try_for_each(|_| cluster.check_secret("controllerListenPort"))?;
        Ok(cluster)
    }

    /// `broker` is its cluster's name and its own.
    pub fn take_replica(
        &self,
        entries: &mut Entries,
        network: &Network,
        broker: String,
        clients: &kerolox_messaging::Settings,
    ) -> Result<Settings> {
        let roles = [
            ("ASYNC_MASTER", BrokerRole::AsyncMaster),
            ("SYNC_MASTER", BrokerRole::SyncMaster),
            ("SLAVE", BrokerRole::Slave),
        ];
        let role = entries.take("brokerRole", |text| choose(text, &roles))?;
        let id = entries.number("brokerId", -1..=i64::from(i32::MAX))?;
        let master = entries.take("haMasterAddress", |text| {
            let [only] = addresses(text)?.try_into().map_err(|_| "expected one HOST:PORT")?;
            Ok::<String, String>(only)
        })?;
        let may_lose_messages = entries.boolean("enableElectUncleanMaster")?.unwrap_or(false);
        let mode = match (entries.boolean("enableControllerMode")?, role, id) {
            // As in Apache, the controller assigns the id and the role, whatever the file says.
            (Some(true), ..) => {
                let voters =
                    self.voters.clone().context("enableControllerMode needs controllerAddr")?;
                // A voter gives out the address that it hears a replica from, which over loopback is no use.
                let is_loopback = |address: &String| {
                    Some(address.to_socket_addrs().ok()?.next()?.ip().is_loopback())
                };
                let kinds = || BTreeSet::from_iter(voters.addresses.iter().filter_map(is_loopback));
                ensure!(
                    network.own_host().is_some() || kinds().len() < 2,
                    "a name in controllerAddr is a loopback address on this machine, so set brokerIP1"
                );
                Mode::Elected { voters, may_lose_messages }
            }
            (_, Some(BrokerRole::Slave), Some(id @ 1..)) => {
                Mode::Slave { broker_id: id as u64, master }
            }
            (_, Some(BrokerRole::Slave), _) => {
                bail!("brokerRole=SLAVE needs a brokerId of 1 or more")
            }
            (_, _, None | Some(0)) => {
                Mode::Master { is_synchronous: role == Some(BrokerRole::SyncMaster) }
            }
            (_, _, Some(id)) => bail!(
                "a master's brokerId is 0. For brokerId={id}, set brokerRole=SLAVE or enableControllerMode=true"
            ),
        };

        let least = entries.number("minInSyncReplicas", 1..=MAX_MEMBERS)?;
        let wanted = entries.number("inSyncReplicas", 1..=MAX_MEMBERS)?;
        // Every replica that is in sync is always waited for, so these two ask for nothing more.
        entries.number("totalReplicas", 1..=MAX_MEMBERS)?;
        entries.boolean("allAckInSyncStateSet")?;
        let least = least.max(wanted.filter(|&wanted| wanted > 1));
        let is_alone = matches!(mode, Mode::Master { is_synchronous: false });
        ensure!(
            !is_alone || least.is_none_or(|least| least == 1),
            "an ASYNC_MASTER waits for no replica. For inSyncReplicas or minInSyncReplicas over 1, set brokerRole=SYNC_MASTER"
        );

        let port = entries.number("haListenPort", 1..=u16::MAX)?;
        if !is_alone || port.is_some() {
            self.check_secret("replication")?;
        }
        let port = port.or(clients.port.checked_add(1)).filter(|_| self.check_secret("").is_ok());
        ensure!(is_alone || port.is_some(), "there is no port above listenPort; set haListenPort");
        Ok(Settings {
            port: port.filter(|_| !matches!(mode, Mode::Slave { .. })),
            mode,
            broker,
            secret: self.secret.clone(),
            host: network.own_host(),
            client_port: clients.port,
            grpc_port: clients.grpc_port,
            kafka_port: clients.kafka_port,
            amqp_port: clients.amqp_port,
            least_in_sync: least.unwrap_or(2),
            slaves_serve_backlogs: entries.boolean("slaveReadEnable")?.unwrap_or(false),
        })
    }

    fn check_secret(&self, what: &str) -> Result<()> {
        ensure!(
            !self.needs_secret || !self.secret.is_empty(),
            "off loopback, or with access control or enforced TLS, {what} needs clusterSecret, with the same value on every node"
        );
        Ok(())
    }

    /// The settings that are in force, but for the secret.
    pub fn show(&self, replica: Option<&Settings>, out: &mut fmt::Formatter) -> fmt::Result {
        let mut line = |key, value: &dyn fmt::Display| writeln!(out, "{key}={value}");
        self.voters
            .iter()
            .try_for_each(|voters| line("controllerAddr", &voters.addresses.join(";")))?;
        self.vote.iter().try_for_each(|vote| line("controllerListenPort", &vote.port))?;
        let Some(replica) = replica else { return Ok(()) };
        replica.port.iter().try_for_each(|port| line("haListenPort", port))?;
        line("slaveReadEnable", &replica.slaves_serve_backlogs)?;
        match &replica.mode {
            Mode::Master { is_synchronous: false } => return line("brokerRole", &"ASYNC_MASTER"),
            Mode::Master { .. } => line("brokerRole", &"SYNC_MASTER")?,
            Mode::Slave { broker_id, master } => {
                line("brokerRole", &"SLAVE")?;
                master.iter().try_for_each(|master| line("haMasterAddress", master))?;
                return line("brokerId", broker_id);
            }
            Mode::Elected { may_lose_messages, .. } => {
                line("enableControllerMode", &true)?;
                line("enableElectUncleanMaster", may_lose_messages)?;
            }
        }
        line("minInSyncReplicas", &replica.least_in_sync)
    }
}

impl Vote {
    /// It is the voter with that port. Among several, it is the one at an address of ours.
    fn find(voters: Option<Voters>, port: u16, network: &Network) -> Result<Self> {
        let voters = voters.context("controllerListenPort needs controllerAddr")?;
        let with_port = |(_, address): &(usize, &String)| {
            address.rsplit_once(':').is_some_and(|(_, own)| own.parse() == Ok(port))
        };
        let mut own: Vec<_> = voters.addresses.iter().enumerate().filter(with_port).collect();
        if own.len() > 1 {
            let named = network
                .public
                .as_ref()
                .map(|host| host.ip)
                .or(Some(network.listen_on[0]).filter(|ip| !ip.is_unspecified()));
            let is_ours =
                |ip| named.map_or_else(|| UdpSocket::bind((ip, 0)).is_ok(), |named| named == ip);
            own.retain(|(_, address)| {
                address.to_socket_addrs().into_iter().flatten().any(|found| is_ours(found.ip()))
            });
        }
        let &[(id, _)] = &own[..] else {
            bail!(
                "exactly one address in controllerAddr must be this machine's with the port {port}, and {} are",
                own.len()
            );
        };
        Ok(Self { voters, id, port })
    }
}
