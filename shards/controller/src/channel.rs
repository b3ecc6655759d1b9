//! A connection between two nodes of a cluster, each of which has shown that it knows the secret.
//!
//! Each end sends 32 random bytes. The caller then sends an HMAC-SHA256 over both and the purpose, and only
//! if that is right does the other end send its own. What follows is frames, each after its length. They
//! are neither signed nor encrypted.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// For each step. A node that is slower than this is as good as gone.
const PATIENCE: Duration = Duration::from_secs(3);
/// One may hold a block of a log, which is at most a snapshot. This is far more than the largest.
const MAX_FRAME_BYTES: u32 = 1 << 30;
/// Connections that have yet to prove themselves.
const MAX_STRANGERS: usize = 256;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const REFUSAL: Token = [0; 32];

type Token = [u8; 32];

#[derive(Clone, Default)]
pub struct Secret(Arc<str>);

#[derive(Clone, Copy)]
pub enum Purpose {
    Replication = 1,
    Controller = 2,
}

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn proof(&self, purpose: Purpose, is_callers: bool, nonces: [Token; 2]) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.0.as_bytes()).expect("a key may have any length");
        mac.chain_update([purpose as u8, is_callers.into()]).chain_update(nonces.as_flattened())
    }
}

pub struct Channel(TcpStream);

impl Channel {
    pub async fn dial(address: &str, secret: &Secret, purpose: Purpose) -> io::Result<Self> {
        in_time(async {
            let mut channel = Self(TcpStream::connect(address).await?);
            let nonces = channel.swap_nonces().await?;
            channel
                .0
                .write_all(&secret.proof(purpose, true, nonces).finalize().into_bytes())
                .await?;
            check(secret.proof(purpose, false, nonces), channel.token().await?).map(|()| channel)
        })
        .await
    }

    async fn answer(stream: TcpStream, secret: &Secret, purpose: Purpose) -> io::Result<Self> {
        let mut channel = Self(stream);
        let [own, callers] = channel.swap_nonces().await?;
        let checked = check(secret.proof(purpose, true, [callers, own]), channel.token().await?);
        let proof: Token =
            secret.proof(purpose, false, [callers, own]).finalize().into_bytes().into();
        channel.0.write_all(if checked.is_ok() { &proof } else { &REFUSAL }).await?;
        checked.map(|()| channel)
    }

    /// Its own first.
    async fn swap_nonces(&mut self) -> io::Result<[Token; 2]> {
        let mut own = Token::default();
        getrandom::fill(&mut own).map_err(io::Error::other)?;
        self.0.set_nodelay(true)?;
        self.0.write_all(&own).await?;
        Ok([own, self.token().await?])
    }

    async fn token(&mut self) -> io::Result<Token> {
        let mut token = Token::default();
        self.0.read_exact(&mut token).await.map(|_| token)
    }

    /// What goes before a frame.
    pub fn prefix(frame: &[u8]) -> [u8; 4] {
        (frame.len() as u32).to_le_bytes()
    }

    pub async fn send_frame(&mut self, frame: &[u8]) -> io::Result<()> {
        in_time(self.0.write_all(&[&Self::prefix(frame), frame].concat())).await
    }

    pub async fn receive_frame(&mut self) -> io::Result<Vec<u8>> {
        in_time(async {
            let length = self.0.read_u32_le().await?;
            if length > MAX_FRAME_BYTES {
                return Err(io::Error::other("a frame is over 1 GiB"));
            }
            // It grows only as the bytes come.
            let mut frame = Vec::with_capacity(length.min(2 << 20) as usize);
            let read = (&mut self.0).take(length.into()).read_to_end(&mut frame).await?;
            (read == length as usize).then_some(frame).ok_or(io::ErrorKind::UnexpectedEof.into())
        })
        .await
    }

    pub async fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.send_frame(&serde_json::to_vec(value)?).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.receive_frame().await?)?)
    }

    /// Returns once the peer has sent something or has gone.
    pub async fn stirred(&self) {
        // The next read says which.
        let _ = self.0.peek(&mut [0]).await;
    }

    pub fn stream(&self) -> &TcpStream {
        &self.0
    }

    pub fn into_std(self) -> io::Result<std::net::TcpStream> {
        self.0.into_std()
    }
}

fn check(expected: Hmac<Sha256>, proof: Token) -> io::Result<()> {
    let reason =
        "the two ends have different values of clusterSecret, or the port is the wrong one";
    expected
        .verify_slice(&proof)
        .map_err(|_| io::Error::new(io::ErrorKind::PermissionDenied, reason))
}

async fn in_time<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(PATIENCE, step).await?
}

/// Runs `serve` for each connection that proves itself, for good.
pub async fn accept_each<F>(
    listener: TcpListener,
    secret: Secret,
    purpose: Purpose,
    serve: impl Fn(Channel) -> F + Clone + Send + 'static,
) where
    F: Future<Output = io::Result<()>> + Send,
{
    let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
    let warned = Arc::new(tokio::sync::Mutex::new(None::<Instant>));
    while let Ok(stranger) = strangers.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            // Such as for lack of descriptors. The connection waits in the backlog.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (secret, serve, warned) = (secret.clone(), serve.clone(), warned.clone());
        tokio::spawn(async move {
            let answered = in_time(Channel::answer(stream, &secret, purpose)).await;
            drop(stranger);
            match answered {
                Ok(channel) => {
                    _ = serve(channel)
                        .await
                        .inspect_err(|error| tracing::debug!(%peer, %error, "a node has gone"))
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    let mut warned = warned.lock().await;
                    if warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                        *warned = Some(Instant::now());
                        tracing::warn!(%peer, "refusing a node: {error}. Check that clusterSecret is the same on both");
                    }
                }
                Err(_) => {}
            }
        });
    }
}
