//! What comes before a front end sees a connection to a port with TLS. Its first byte says which it speaks.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;

use kerolox_tls::rustls::{ServerConfig, ServerConnection};
use kerolox_tls::{ClientTls, Tls};

use super::session::Session;
use super::{Connection, Inbox};
use crate::Now;

/// As the first byte of a frame's length, it would be far over the limit.
const HANDSHAKE_RECORD: u8 = 0x16;
const WARNING_INTERVAL_MS: u64 = 1_000;

thread_local! {
    static NEXT_WARNING_MS: Cell<u64> = const { Cell::new(0) };
}

/// What a connection with TLS has.
pub(super) struct Secured {
    pub session: RefCell<Session>,
    /// For relaying it.
    pub onward: Option<ClientTls>,
}

impl Connection {
    /// Returns whether it is to be served.
    pub(super) async fn greet(&self, tls: &Tls) -> bool {
        self.greet_with(&tls.server, Some(&tls.client), tls.is_required).await
    }

    /// For a port that has no TLS of its own, before anything has been read. It cannot be relayed after this.
    pub async fn offer_tls(&self, config: &Arc<ServerConfig>) -> bool {
        self.greet_with(config, None, false).await
    }

    async fn greet_with(
        &self,
        config: &Arc<ServerConfig>,
        onward: Option<&ClientTls>,
        is_required: bool,
    ) -> bool {
        let Some(first) = self.first_byte().await else { return false };
        self.is_shaking_hands.set(true);
        let greeted = match first {
            HANDSHAKE_RECORD => self.secure(config, onward).await,
            _ if is_required => Err(io::Error::other(
                "it uses plain text, and tls.server.mode is enforcing. Turn on TLS in the client",
            )),
            _ => Ok(()),
        };
        if let Err(error) = &greeted {
            warn_of_failure(self.peer, error);
            // Until it hangs up, since a reset could overtake the alert.
            self.finish();
            self.receive(&mut Inbox::default()).await;
        }
        self.is_shaking_hands.set(false);
        greeted.is_ok()
    }

    async fn first_byte(&self) -> Option<u8> {
        loop {
            self.socket.readable().await.ok()?;
            let mut first = [0];
            match self.socket.get_ref().peek(&mut first) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return None,
                Ok(_) => return Some(first[0]),
            }
        }
    }

    async fn secure(
        &self,
        config: &Arc<ServerConfig>,
        onward: Option<&ClientTls>,
    ) -> io::Result<()> {
        let server = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
        let session = Session::shake_hands(server.into(), &self.socket).await?.into();
        self.secured.get_or_init(|| Box::new(Secured { session, onward: onward.cloned() }));
        Ok(())
    }
}

/// A client that tries again and again must not fill the log.
pub(super) fn warn_of_failure(peer: SocketAddr, error: &io::Error) {
    let now_ms = Now::read().steady_ms;
    if now_ms >= NEXT_WARNING_MS.get() {
        NEXT_WARNING_MS.set(now_ms + WARNING_INTERVAL_MS);
        tracing::warn!(%peer, %error, "no TLS with a peer; check both sides' TLS settings");
    }
}
