//! Accepts connections, deals them to the cores, and ends them when they fall silent or we stop.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use glommio::io::PollableFd;
use slab::Slab;

use super::Connection;
use super::connection::Stage;
use crate::{Mesh, MeshPort, TICK_MS, mesh, next_tick, spawn};

/// Clients send a heartbeat every 30 s.
const SILENCE_LIMIT_SECONDS: u32 = 120;
/// How long peers get to take their last replies and hang up.
const CLOSING_MS: u64 = 1_000;
const ACCEPT_BACKLOG: i32 = 4096;
/// A killed broker's rings keep its ports for some milliseconds after the process has gone.
const PORT_PATIENCE: Duration = Duration::from_secs(1);

/// Binds without SO_REUSEPORT, so that a second process on the port is refused.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let deadline = Instant::now() + PORT_PATIENCE;
    let listener = loop {
        match TcpListener::bind(address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(5));
            }
            bound => break bound?,
        }
    };
    rustix::net::listen(&listener, ACCEPT_BACKLOG)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// One core's share of a server, on its way to that core.
pub struct ServerPort {
    listeners: Vec<TcpListener>,
    streams: MeshPort<TcpStream>,
}

/// A port for each of `cores` cores.
pub fn server(mut listeners: Vec<TcpListener>, cores: usize) -> Vec<ServerPort> {
    let port = |streams| ServerPort { listeners: std::mem::take(&mut listeners), streams };
    mesh(cores).into_iter().map(port).collect()
}

/// One core's share of a running server.
pub struct Server {
    listeners: Vec<Rc<TcpListener>>,
    streams: Rc<Mesh<TcpStream>>,
    table: Rc<Table>,
}

#[derive(Default)]
struct Table {
    open: RefCell<Slab<Rc<Connection>>>,
    stopping: Cell<bool>,
    /// The core that gets the next connection.
    next_core: Cell<usize>,
}

impl ServerPort {
    /// Runs `serve` for each connection dealt to this core, and closes the connection after it.
    pub fn open<F>(self, serve: impl Fn(Rc<Connection>) -> F + 'static) -> Server
    where
        F: Future<Output = ()> + 'static,
    {
        let table = Rc::new(Table::default());
        let adopter = table.clone();
        let streams = Rc::new(self.streams.connect(move |streams| {
            // Opening fails only for a peer that has already gone.
            let wanted = streams.into_iter().filter(|_| !adopter.stopping.get());
            for connection in wanted.filter_map(|stream| Connection::open(stream).ok()) {
                let key = adopter.open.borrow_mut().insert(connection.clone());
                let (table, served) = (adopter.clone(), serve(connection));
                spawn(async move {
                    served.await;
                    table.open.borrow_mut().remove(key).close();
                });
            }
        }));
        let listeners: Vec<_> = self.listeners.into_iter().map(Rc::new).collect();
        for listener in &listeners {
            let accepting = accept(listener.clone(), streams.clone(), table.clone());
            spawn(async move { accepting.await.expect("the reactor outlives its tasks") });
        }
        spawn(close_silent(table.clone()));
        Server { listeners, streams, table }
    }
}

impl Server {
    /// Takes no more connections and no more input. Replies still go out.
    pub fn stop_reading(&self) {
        self.table.stopping.set(true);
        for listener in &self.listeners {
            // This wakes the accepting task. There is nothing to do if it fails.
            let _ = rustix::net::shutdown(&**listener, rustix::net::Shutdown::Both);
        }
        self.table.each(|connection| connection.advance_to(Stage::IgnoringInput));
    }

    /// Sends the last replies, and ends every connection.
    pub async fn close(self) {
        self.stop_reading();
        self.table.each(|connection| connection.advance_to(Stage::Finishing));
        for _ in 0..CLOSING_MS / TICK_MS {
            if self.table.open.borrow().is_empty() {
                break;
            }
            next_tick().await;
        }
        self.table.each(Connection::close);
        self.streams.close().await;
    }
}

impl Table {
    fn each(&self, visit: impl Fn(&Connection)) {
        self.open.borrow().iter().for_each(|(_, connection)| visit(connection));
    }
}

async fn accept(
    listener: Rc<TcpListener>,
    streams: Rc<Mesh<TcpStream>>,
    table: Rc<Table>,
) -> io::Result<()> {
    let listener = PollableFd::new(listener)?;
    let mut failing = false;
    loop {
        listener.readable().await?;
        if table.stopping.get() {
            return Ok(());
        }
        match listener.get_ref().accept() {
            Ok((stream, _)) => {
                streams.send(table.next_core.get(), stream);
                table.next_core.update(|core| (core + 1) % streams.cores());
                failing = false;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(%error, "cannot accept connections; is `ulimit -n` too low?");
                }
                next_tick().await;
            }
        }
    }
}

async fn close_silent(table: Rc<Table>) {
    while !table.stopping.get() {
        for _ in 0..1_000 / TICK_MS {
            next_tick().await;
        }
        table.each(|connection| {
            connection.silent_seconds.update(|seconds| seconds + 1);
            if connection.silent_seconds.get() > SILENCE_LIMIT_SECONDS {
                connection.close();
            }
        });
    }
}
