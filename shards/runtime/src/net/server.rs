//! Deals connections to the cores, and ends them when they make no progress or we stop.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::{Duration, Instant};

use kerolox_tls::Tls;
use slab::Slab;

use super::Connection;
use super::accept::{Accepted, accept};
use super::connection::Stage;
use super::patience::Lapse;
use crate::{Mesh, MeshPort, Now, Signal, TICK_MS, mesh, next_moment, next_tick, spawn};

const TICKS_PER_SECOND: usize = (1_000 / TICK_MS) as usize;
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
    tls: Option<Tls>,
}

/// A port for each of `cores` cores.
pub fn server(mut listeners: Vec<TcpListener>, cores: usize, tls: Option<Tls>) -> Vec<ServerPort> {
    let port = |streams| ServerPort {
        listeners: std::mem::take(&mut listeners),
        streams,
        tls: tls.clone(),
    };
    mesh(cores).into_iter().map(port).collect()
}

/// One core's share of a running server.
pub struct Server {
    /// Each stops a task that accepts, which has a clone.
    stops: Vec<Rc<Signal>>,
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
        let (adopter, serve, tls) = (table.clone(), Rc::new(serve), self.tls.map(Rc::new));
        let streams = Rc::new(self.streams.connect(move |streams| {
            // Opening fails only for a peer that has already gone.
            let wanted = streams.into_iter().filter(|_| !adopter.stopping.get());
            for connection in wanted.filter_map(|accepted| Connection::open(accepted).ok()) {
                let key = adopter.open.borrow_mut().insert(connection.clone());
                let (table, serve, tls) = (adopter.clone(), serve.clone(), tls.clone());
                spawn(async move {
                    let is_welcome = match &tls {
                        // Boxed, so that no connection carries a handshake's state for life.
                        Some(tls) => Box::pin(connection.greet(tls)).await && !table.stopping.get(),
                        None => true,
                    };
                    if is_welcome {
                        serve(connection).await;
                    }
                    table.open.borrow_mut().remove(key).close();
                });
            }
        }));
        let mut stops = Vec::new();
        for listener in self.listeners {
            let (streams, dealer, stop) = (streams.clone(), table.clone(), Rc::<Signal>::default());
            stops.push(stop.clone());
            let deal = move |accepted| {
                streams.send(dealer.next_core.get(), accepted);
                dealer.next_core.update(|core| (core + 1) % streams.cores());
            };
            spawn(async move {
                accept(listener, &stop, deal).await.expect("the reactor outlives its tasks")
            });
        }
        spawn(close_lapsed(table.clone()));
        Server { stops, streams, table }
    }
}

impl Server {
    /// Takes no more connections and no more input. Replies still go out.
    pub fn stop_reading(&self) {
        self.table.stopping.set(true);
        self.stops.iter().for_each(|stop| stop.raise());
        self.table.each(|connection| connection.advance_to(Stage::IgnoringInput));
    }

    /// Sends the last replies, and ends every connection. Peers get `patience_ms` to take those and hang up.
    pub async fn close(self, patience_ms: u64) {
        self.stop_reading();
        self.table.each(|connection| connection.advance_to(Stage::Finishing));
        let deadline_ms = Now::read().steady_ms + patience_ms;
        while !self.table.open.borrow().is_empty() && Now::read().steady_ms < deadline_ms {
            next_moment().await;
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
    let mut round = Round::default();
    while !table.stopping.get() {
        next_tick().await;
        round.handle_tick(&table.open.borrow());
    }
}

/// One second's visits to the connections. Each tick makes a share of them, because thousands in
/// one go would stall the core for milliseconds.
#[derive(Default)]
struct Round {
    ticks: usize,
    stalled_handshakes: usize,
    stalled_frames: usize,
    unread_replies: usize,
    example: Option<SocketAddr>,
}

impl Round {
    fn handle_tick(&mut self, open: &Slab<Rc<Connection>>) {
        // A connection keeps its key, so its turn comes at the same tick of every round.
        let keys = (self.ticks..open.capacity()).step_by(TICKS_PER_SECOND);
        keys.filter_map(|key| open.get(key)).for_each(|connection| self.visit(connection));
        self.ticks += 1;
        if self.ticks == TICKS_PER_SECOND
            && let Self {
                stalled_handshakes,
                stalled_frames,
                unread_replies,
                example: Some(example),
                ..
            } = std::mem::take(self)
        {
            tracing::warn!(stalled_handshakes, stalled_frames, unread_replies, %example, "closing stalled connections; see whether those clients are paused or overloaded");
        }
    }

    fn visit(&mut self, connection: &Connection) {
        match connection.handle_second() {
            None => return,
            Some(Lapse::Silent) => return connection.close(),
            Some(Lapse::StalledHandshake) => self.stalled_handshakes += 1,
            Some(Lapse::StalledFrame) => self.stalled_frames += 1,
            Some(Lapse::UnreadReplies) => self.unread_replies += 1,
        }
        self.example = Some(connection.peer);
        connection.reset();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::TcpStream;

    use super::*;
    use crate::Shard;
    use crate::net::seat::Seat;

    /// Peers that neither send nor hang up, which is all that a half-open connection shows.
    #[test]
    fn silent_peers_are_closed_after_two_minutes_and_a_few_at_each_tick() {
        let closed_by_tick = Shard::light("test".into()).unwrap().run(async || {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let (mut open, mut peers, mut round) = (Slab::new(), Vec::new(), Round::default());
            for _ in 0..2 * TICKS_PER_SECOND {
                let peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                peer.set_nonblocking(true).unwrap();
                peers.push(peer);
                let accepted = (listener.accept().unwrap().0, Seat::take().unwrap());
                open.insert(Connection::open(accepted).unwrap());
            }
            (0..120 * TICKS_PER_SECOND).for_each(|_| round.handle_tick(&open));
            let mut closed_by_tick = Vec::new();
            for _ in 0..=TICKS_PER_SECOND {
                // The kernel may take a moment to pass on the end of a stream.
                next_tick().await;
                let is_closed = |mut peer: &TcpStream| matches!(peer.read(&mut [0]), Ok(0));
                closed_by_tick.push(peers.iter().filter(|peer| is_closed(peer)).count());
                round.handle_tick(&open);
            }
            closed_by_tick
        });
        let expected = Vec::from_iter((0..=TICKS_PER_SECOND).map(|ticks| 2 * ticks));
        assert_eq!(closed_by_tick.join(), expected);
    }
}
