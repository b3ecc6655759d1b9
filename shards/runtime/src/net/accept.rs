//! Takes connections from a listener, and refuses those that the process has no room for.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::future::{Either, select};
use glommio::io::PollableFd;

use super::seat::{self, Seat};
use crate::{Now, Signal, next_tick};

/// Enough to empty the backlog on a busy core, and few enough that the core's other work goes on.
const ACCEPTS_PER_TURN: usize = 32;
const WARNING_INTERVAL_MS: u64 = 60_000;

static AT_LIMIT: Warning = Warning::new();
static CANNOT_ACCEPT: Warning = Warning::new();

pub(super) type Accepted = (TcpStream, Seat);

/// Gives each connection to `deal`, until `stop`. Later ones stay in the backlog, for whoever has a clone of
/// the listener.
pub(super) async fn accept(
    listener: TcpListener,
    stop: &Signal,
    deal: impl Fn(Accepted),
) -> io::Result<()> {
    let listener = PollableFd::new(listener)?;
    loop {
        match select(pin!(stop.wait()), pin!(listener.readable())).await {
            Either::Left(_) => return Ok(()),
            Either::Right((readable, _)) => readable?,
        }
        if let Err(error) = accept_some(listener.get_ref(), &deal) {
            if CANNOT_ACCEPT.is_due() {
                tracing::warn!(%error, "cannot accept connections; is `ulimit -n` too low?");
            }
            // They wait in the backlog, which leaves the listener readable.
            next_tick().await;
        }
    }
}

fn accept_some(listener: &TcpListener, deal: impl Fn(Accepted)) -> io::Result<()> {
    for _ in 0..ACCEPTS_PER_TURN {
        let stream = match listener.accept() {
            Ok((stream, _)) => stream,
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => continue,
            Err(error) => return Err(error),
        };
        if let Some(seat) = Seat::take() {
            deal((stream, seat));
        } else if AT_LIMIT.is_due() {
            tracing::warn!(
                limit = *seat::LIMIT,
                "refusing connections past the limit, which `ulimit -n` sets up to 100,000"
            );
        }
    }
    Ok(())
}

/// Keeps a storm of connections from becoming a storm of log lines.
struct Warning {
    next_ms: AtomicU64,
}

impl Warning {
    const fn new() -> Self {
        Self { next_ms: AtomicU64::new(0) }
    }

    fn is_due(&self) -> bool {
        let now_ms = Now::read().steady_ms;
        let postpone = |next_ms| (now_ms >= next_ms).then_some(now_ms + WARNING_INTERVAL_MS);
        self.next_ms.try_update(Relaxed, Relaxed, postpone).is_ok()
    }
}
