//! Loopback ports that stay ours while a broker is killed and started again.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Result, bail};

/// Below the kernel's ephemeral range, so that no outgoing connection takes one.
const CANDIDATES: std::ops::Range<u16> = 20_000..30_000;
/// A name server, then a broker with its VIP port below and its other ports above.
const PORTS_PER_BROKER: u16 = 10;

/// A block of ports, reserved against other harness users by an abstract socket's name. Like a port,
/// and unlike a lock file, that is shared by every checkout on the machine.
pub struct Ports {
    /// Loopback, unless the ports are used on a [`Host`](crate::Host).
    pub ip: Ipv4Addr,
    pub name_server: u16,
    pub broker: u16,
    _lock: UnixDatagram,
}

impl Ports {
    pub fn reserve() -> Result<Self> {
        for first in CANDIDATES.step_by(PORTS_PER_BROKER.into()) {
            let name = SocketAddr::from_abstract_name(format!("kerolox-ports-{first}"))?;
            let free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
            if let Ok(lock) = UnixDatagram::bind_addr(&name)
                && (first..first + PORTS_PER_BROKER).all(free)
            {
                let ip = Ipv4Addr::LOCALHOST;
                return Ok(Self { ip, name_server: first, broker: first + 4, _lock: lock });
            }
        }
        bail!("no free ports in {CANDIDATES:?}")
    }

    pub fn name_server_address(&self) -> String {
        format!("{}:{}", self.ip, self.name_server)
    }

    pub fn replication(&self) -> u16 {
        self.broker + 1
    }

    pub fn http_address(&self) -> String {
        format!("{}:{}", self.ip, self.broker + 3)
    }

    pub fn grpc(&self) -> u16 {
        self.broker + 4
    }

    pub fn kafka_address(&self) -> String {
        format!("{}:{}", self.ip, self.grpc() + 1)
    }

    pub fn amqp_address(&self) -> String {
        format!("{}:{}", self.ip, self.broker + 2)
    }

    pub fn grpc_address(&self) -> String {
        format!("{}:{}", self.ip, self.grpc())
    }

    pub fn controller(&self) -> u16 {
        self.name_server + 1
    }

    pub fn broker_address(&self) -> String {
        format!("{}:{}", self.ip, self.broker)
    }
}
