//! Where to listen, and what address to give clients.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};

use anyhow::{Result, bail};
use kerolox_messaging::Advertised;
use kerolox_tls::Tls;

use super::entries::Entries;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const EVERYWHERE: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// An address or a host name, as it was written and as it resolves now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub ip: IpAddr,
}

impl Host {
    /// Prefers IPv4, which every client can use.
    fn resolve(name: &str) -> Result<Self, String> {
        let found =
            (name, 0).to_socket_addrs().map_err(|_| "not an IP address or a known host name")?;
        let ip = found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
        Ok(Self { name: name.to_owned(), ip: ip.ok_or("the name has no address")? })
    }
}

#[derive(Clone)]
pub struct Network {
    pub tls: Option<Tls>,
    pub listen_on: Vec<IpAddr>,
    /// `brokerIP1`.
    pub public: Option<Host>,
}

impl Network {
    /// `is_open` if clients need no credentials.
    pub fn take(entries: &mut Entries, is_open: bool) -> Result<Self> {
        let bound = entries.take("bindAddress", Host::resolve)?.map(|host| host.ip);
        let public = entries.take("brokerIP1", |name| {
            let host = Host::resolve(name)?;
            // Any other address may be one that is forwarded to ours.
            let unserved = |bound: &IpAddr| {
                !bound.is_unspecified()
                    && *bound != host.ip
                    && (bound.is_loopback() || host.ip.is_loopback())
            };
            match bound.filter(unserved) {
                _ if host.ip.is_unspecified() => {
                    Err("clients cannot connect to that; bindAddress is the key for it".to_owned())
                }
                Some(bound) => {
                    Err(format!("clients would be sent there, but bindAddress is {bound}"))
                }
                None => Ok(host),
            }
        })?;
        let (listen_on, cause) = match (bound, &public) {
            (Some(bound), _) => (vec![bound], "bindAddress"),
            (None, Some(host)) if !host.ip.is_loopback() => (vec![EVERYWHERE], "brokerIP1"),
            // Debian's own host name is 127.0.1.1.
            (None, Some(host)) if host.ip != LOOPBACK => (vec![LOOPBACK, host.ip], "brokerIP1"),
            (None, _) => (vec![LOOPBACK], ""),
        };
        let anonymous = entries.boolean("allowAnonymous")?.unwrap_or(false);
        if is_open && !anonymous && !listen_on[0].is_loopback() {
            bail!(
                "{cause} makes Kerolox listen on {}, where anyone who can connect could read, send and \
                 delete. Require credentials with authenticationEnabled=true and initAuthenticationUser, or set \
                 allowAnonymous=true to accept that, or remove {cause} to stay on loopback",
                listen_on[0]
            );
        }
        Ok(Self { tls: super::tls::take(entries)?, listen_on, public })
    }

    /// `own` is for the name server in this process.
    pub fn advertised(&self, own: bool) -> Advertised {
        match &self.public {
            Some(host) => host
                .name
                .parse()
                .map_or_else(|_| Advertised::Name(host.name.clone(), host.ip), Advertised::Ip),
            None if self.listen_on[0].is_unspecified() && !own => Advertised::Facing,
            None => Advertised::Ip(self.listen_on[0]),
        }
    }

    /// What other nodes can connect to, as it goes before a port, unless it listens everywhere and has no name.
    pub fn own_host(&self) -> Option<String> {
        match self.advertised(false) {
            Advertised::Name(name, _) => Some(name),
            Advertised::Ip(IpAddr::V6(ip)) => Some(format!("[{ip}]")),
            Advertised::Ip(ip) => Some(ip.to_string()),
            Advertised::Facing => None,
        }
    }

    /// An address at which this machine reaches its own listeners.
    pub fn local_ip(&self) -> IpAddr {
        Some(self.listen_on[0]).filter(|ip| !ip.is_unspecified()).unwrap_or(LOOPBACK)
    }

    pub fn store_ip(&self) -> Option<Ipv4Addr> {
        match self.public.as_ref()?.ip {
            IpAddr::V4(ip) => Some(ip),
            IpAddr::V6(_) => None,
        }
    }
}

/// `host:port;host:port…`. The names are resolved at each connection, and not here.
pub fn addresses(text: &str) -> Result<Vec<String>, String> {
    let is_host = |host: &str| {
        !host.is_empty()
            && host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_:[]".contains(&b))
    };
    let is_address = |address: &String| {
        address
            .rsplit_once(':')
            .is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
    };
    let addresses: Vec<_> =
        text.split(';').map(str::trim).filter(|a| !a.is_empty()).map(str::to_owned).collect();
    let valid = !addresses.is_empty() && addresses.iter().all(is_address);
    valid
        .then_some(addresses)
        .ok_or_else(|| "expected HOST:PORT, or several joined by ;".to_owned())
}
