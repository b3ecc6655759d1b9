//! The console, the metrics and the probes.

use std::io;
use std::net::TcpListener;

use kerolox_admin::Desk;
use kerolox_tls::Tls;

pub struct Options {
    pub listeners: Vec<TcpListener>,
    pub desk: Desk,
    pub tls: Option<Tls>,
    /// The names by which a browser may know this node, besides `localhost` and any IP address. `None` for any
    /// name, which is safe where every request needs a login.
    pub host_names: Option<Vec<String>>,
}

/// Serves on a thread of its own until the process ends.
pub fn start(_: Options) -> io::Result<()> {
    Ok(())
}
