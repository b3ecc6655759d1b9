//! The port of the console, the metrics and the probes.

use anyhow::{Context, Result};

use super::entries::Entries;
use super::network::Network;

pub struct Http {
    pub port: u16,
    /// A page on another site can point its own name at us, so a browser may use only these.
    pub host_names: Vec<String>,
}

impl Http {
    pub fn take(entries: &mut Entries, network: &Network, listen_port: u16) -> Result<Self> {
        let port = entries.number("httpListenPort", 1..=u16::MAX)?.or(listen_port.checked_add(3));
        let port = port.context("there is no port three above listenPort; set httpListenPort")?;
        let mut host_names = entries.take("httpHostNames", host_names)?.unwrap_or_default();
        host_names.extend(network.public.iter().map(|host| host.name.to_lowercase()));
        Ok(Self { port, host_names })
    }
}

fn host_names(text: &str) -> Result<Vec<String>, String> {
    let names = text.split([';', ',']).map(str::trim).filter(|name| !name.is_empty());
    let is_name =
        |name: &&str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b));
    let names: Option<_> =
        names.map(|name| Some(name).filter(is_name).map(str::to_lowercase)).collect();
    names.ok_or_else(|| "expected host names with no port, joined by ;".to_owned())
}
