//! Accepts connections, and bounds their number and their time.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kerolox_tls::Tls;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::reply::Refusal;
use crate::routes::{READ_TIME, Site};

const MAX_CONNECTIONS: usize = 256;
/// So many more are each good for one probe or one refusal. Any others are closed.
const SPARE_CONNECTIONS: usize = 64;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// From the start of one request to that of the next. Only a peer that does not read its answer gets this far.
const EXCHANGE_TIME: Duration = Duration::from_secs(60);
const LINGER_TIME: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);
const TLS_HANDSHAKE_BYTE: u8 = 0x16;

pub struct Server {
    site: Site,
    tls: Option<Tls>,
    places: Arc<Semaphore>,
    spare_places: Arc<Semaphore>,
}

impl Server {
    pub fn new(site: Site, tls: Option<Tls>) -> Self {
        let places = |count| Arc::new(Semaphore::new(count));
        Self { site, tls, places: places(MAX_CONNECTIONS), spare_places: places(SPARE_CONNECTIONS) }
    }

    pub async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept an HTTP connection; check the limit on open files");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let place = self.places.clone().try_acquire_owned();
            let refusal = place.is_err().then(|| {
                let reason = format!(
                    "{MAX_CONNECTIONS} HTTP connections are open, which is the limit; close some and try again"
                );
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason)
            });
            let Ok(place) = place.or_else(|_| self.spare_places.clone().try_acquire_owned()) else {
                continue;
            };
            let server = self.clone();
            tokio::spawn(async move {
                if let Err(error) = server.greet(stream, peer.ip().to_canonical(), refusal).await {
                    tracing::debug!(%peer, %error, "an HTTP connection failed");
                }
                drop(place);
            });
        }
    }

    async fn greet(
        &self,
        stream: TcpStream,
        peer: IpAddr,
        refusal: Option<Refusal>,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return self.converse(stream, peer, refusal).await };
        let mut first = [0];
        timeout(READ_TIME, stream.peek(&mut first)).await??;
        if first == [TLS_HANDSHAKE_BYTE] {
            let handshake = TlsAcceptor::from(tls.server.clone()).accept(stream);
            return self.converse(timeout(READ_TIME, handshake).await??, peer, refusal).await;
        }
        let needs_tls =
            || Refusal::new(StatusCode::FORBIDDEN, "this broker requires TLS; use https://");
        self.converse(stream, peer, refusal.or(tls.is_required.then(needs_tls))).await
    }

    /// With a `refusal`, there is one request, and that is its answer unless it is a probe.
    async fn converse(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: IpAddr,
        refusal: Option<Refusal>,
    ) -> io::Result<()> {
        let requests = Notify::new();
        let service = service_fn(|request| {
            requests.notify_one();
            async { Ok::<_, Infallible>(self.site.answer(request, peer, refusal.as_ref()).await) }
        });
        let exchanges = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(READ_TIME)
            .max_header_size(MAX_HEAD_BYTES)
            .keep_alive(refusal.is_none())
            .serve_connection(TokioIo::new(&mut stream), service);
        let stall = async { while timeout(EXCHANGE_TIME, requests.notified()).await.is_ok() {} };
        let outcome = tokio::select! {
            outcome = exchanges => outcome.map_err(io::Error::other),
            () = stall => Err(io::ErrorKind::TimedOut.into()),
        };
        // Closing with input unread resets the connection, and the peer would never see why it was refused.
        let _ = timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        outcome
    }
}
