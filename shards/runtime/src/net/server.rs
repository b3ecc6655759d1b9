//! Deals connections to the cores, and ends them when they make no progress or we stop.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::{Duration, Instant};

use slab::Slab;

use super::Connection;
use super::accept::{Accepted, accept};
use super::connection::Stage;
use super::patience::Lapse;
use crate::{Mesh, MeshPort, TICK_MS, mesh, next_tick, spawn};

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
    streams: MeshPort<Accepted>,
}

/// A port for each of `cores` cores.
pub fn server(mut listeners: Vec<TcpListener>, cores: usize) -> Vec<ServerPort> {
    let port = |streams| ServerPort { listeners: std::mem::take(&mut listeners), streams };
    mesh(cores).into_iter().map(port).collect()
}

/// One core's share of a running server.
pub struct Server {
    listeners: Vec<Rc<TcpListener>>,
    streams: Rc<Mesh<Accepted>>,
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
            for connection in wanted.filter_map(|accepted| Connection::open(accepted).ok()) {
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
            let (streams, dealer, table) = (streams.clone(), table.clone(), table.clone());
            let deal = move |accepted| {
                streams.send(dealer.next_core.get(), accepted);
                dealer.next_core.update(|core| (core + 1) % streams.cores());
            };
            let accepting = accept(listener.clone(), move || table.stopping.get(), deal);
            spawn(async move { accepting.await.expect("the reactor outlives its tasks") });
        }
        spawn(close_lapsed(table.clone()));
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
    fn each(&self, mut visit: impl FnMut(&Connection)) {
        self.open.borrow().iter().for_each(|(_, connection)| visit(connection));
    }
}

async fn close_lapsed(table: Rc<Table>) {
    while !table.stopping.get() {
        for _ in 0..1_000 / TICK_MS {
            next_tick().await;
        }
        let (mut stalled_frames, mut unread_replies, mut example) = (0, 0, None);
        table.each(|connection| {
            match connection.handle_second() {
                None => return,
                Some(Lapse::Silent) => return connection.close(),
                Some(Lapse::StalledFrame) => stalled_frames += 1,
                Some(Lapse::UnreadReplies) => unread_replies += 1,
            }
            example = Some(connection.peer);
            connection.reset();
        });
        if let Some(example) = example {
            tracing::warn!(stalled_frames, unread_replies, %example, "closing stalled connections");
        }
    }
}
