//! The console, the metrics and the probes.

mod connection;
mod files;
mod guard;
mod metrics;
mod reply;
mod routes;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use kerolox_admin::Desk;
use kerolox_tls::Tls;

use connection::Server;
use routes::Site;

pub struct Options {
    pub listeners: Vec<TcpListener>,
    pub desk: Desk,
    pub tls: Option<Tls>,
    /// The names by which a browser may know this node, besides `localhost` and any IP address. `None` for any
    /// name, which is safe where every request needs a login.
    pub host_names: Option<Vec<String>>,
}

/// Serves on a thread of its own until the process ends.
pub fn start(Options { listeners, desk, tls, host_names }: Options) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let server = Arc::new(Server::new(Site { desk, host_names }, tls));
    for listener in listeners {
        let _entered = runtime.enter();
        listener.set_nonblocking(true)?;
        runtime.spawn(server.clone().accept(tokio::net::TcpListener::from_std(listener)?));
    }
    let thread = std::thread::Builder::new().name("http".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(drop)
}
