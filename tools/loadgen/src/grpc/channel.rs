//! One HTTP/2 connection, whose calls have the headers that the Java client's have.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::{HeaderMap, Request};
use kerolox_proto::framing::{CONTENT_TYPE, PREFIX_BYTES, Prefix, frame};
use kerolox_proto::{SERVICE_PATH, Status, code};
use prost::Message;
use tokio::io::{copy_bidirectional_with_sizes, duplex};
use tokio::net::TcpStream;

/// The Java client's.
const WINDOW_BYTES: u32 = 1 << 20;
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Bytes>,
    address: SocketAddr,
    pub headers: HeaderMap,
}

/// The replies to one call.
pub struct Replies {
    stream: RecvStream,
    unread: BytesMut,
    /// Where a server has nothing else to say, the status is among these.
    headers: HeaderMap,
}

impl Channel {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let mut builder = Builder::new();
        builder.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES);
        Self::connect_with(address, &builder).await
    }

    pub async fn connect_with(address: SocketAddr, builder: &Builder) -> Result<Self> {
        let mut socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        // h2 makes a system call for each message, where the Java client makes one for all that are ready.
        let (near, mut far) = duplex(BUFFER_BYTES);
        tokio::spawn(async move {
            copy_bidirectional_with_sizes(&mut far, &mut socket, BUFFER_BYTES, BUFFER_BYTES).await
        });
        let (sender, connection) = builder.handshake(near).await?;
        tokio::spawn(connection);
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("content-type", CONTENT_TYPE),
            ("te", "trailers"),
            ("user-agent", "kerolox-loadgen"),
            ("grpc-accept-encoding", "gzip"),
            ("grpc-timeout", "60S"),
            ("x-mq-language", "JAVA"),
            ("x-mq-protocol", "v2"),
            ("x-mq-client-version", "5.2.2"),
            ("x-mq-date-time", "20270101T000000Z"),
            ("x-mq-namespace", ""),
            ("x-mq-client-id", &format!("loadgen@{:016x}", fastrand::u64(..))),
        ] {
            headers.insert(name, value.parse()?);
        }
        Ok(Self { sender, address, headers })
    }

    pub async fn open(&self, method: &str) -> Result<(ResponseFuture, SendStream<Bytes>)> {
        let mut request =
            Request::post(format!("http://{}{SERVICE_PATH}{method}", self.address)).body(())?;
        *request.headers_mut() = self.headers.clone();
        let id = format!("{:036x}", fastrand::u128(..));
        request.headers_mut().insert("x-mq-request-id", id.try_into()?);
        Ok(self.sender.clone().ready().await?.send_request(request, false)?)
    }

    /// `framed` may be any bytes.
    pub async fn start(&self, method: &str, framed: Vec<u8>) -> Result<Replies> {
        let (response, mut requests) = self.open(method).await?;
        requests.send_data(framed.into(), true)?;
        Replies::of(response).await
    }

    pub async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let mut replies = self.start(method, frame(request)).await?;
        let reply = replies.next().await?.context("the call has no reply")?;
        ensure!(replies.next::<R>().await?.is_none(), "the call has two replies");
        Ok(reply)
    }
}

impl Replies {
    pub async fn of(response: ResponseFuture) -> Result<Self> {
        let (head, stream) = response.await?.into_parts();
        ensure!(head.status.is_success(), "HTTP status {}", head.status);
        Ok(Self { stream, unread: BytesMut::new(), headers: head.headers })
    }

    /// `None` at the end of a call that has succeeded.
    pub async fn next<R: Message + Default>(&mut self) -> Result<Option<R>> {
        loop {
            if let Some(Prefix { length, .. }) = Prefix::of(&self.unread)
                && self.unread.len() >= PREFIX_BYTES + length
            {
                self.unread.advance(PREFIX_BYTES);
                return Ok(Some(R::decode(self.unread.split_to(length).freeze())?));
            }
            let Some(data) = self.stream.data().await.transpose()? else { break };
            self.stream.flow_control().release_capacity(data.len())?;
            self.unread.extend_from_slice(&data);
        }
        let trailers = self.stream.trailers().await?;
        let [status, reason] = ["grpc-status", "grpc-message"]
            .map(|name| trailers.as_ref().unwrap_or(&self.headers).get(name));
        ensure!(status.is_some_and(|it| it == "0"), "grpc-status {status:?}: {reason:?}");
        ensure!(self.unread.is_empty(), "a reply is cut short");
        Ok(None)
    }
}

pub fn check(status: &Option<Status>) -> Result<()> {
    ensure!(status.as_ref().is_some_and(|it| it.code == code::OK), "refused: {status:?}");
    Ok(())
}
