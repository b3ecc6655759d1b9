//! The messages that a client sends on one stream.

use std::rc::Rc;

use bytes::{Buf, Bytes};
use h2::RecvStream;
use kerolox_proto::framing::{PREFIX_BYTES, Prefix};
use kerolox_proto::{Status, code};

use super::holdings::Held;
use super::{Holdings, STREAM_WINDOW_BYTES};

pub struct Input {
    stream: RecvStream,
    /// What is left of the last frame.
    unread: Bytes,
    holdings: Rc<Holdings>,
    /// For the last message.
    held: Option<Held>,
}

impl Input {
    pub fn new(stream: RecvStream, holdings: Rc<Holdings>) -> Self {
        Self { stream, unread: Bytes::new(), holdings, held: None }
    }

    /// The only message of a call that does not stream its requests.
    pub async fn only(&mut self, limit_bytes: usize) -> Result<Bytes, Status> {
        let one = || Status::new(code::BAD_REQUEST, "this call takes one request");
        let message = self.next(limit_bytes).await?.ok_or_else(one)?;
        if self.fill().await? { Err(one()) } else { Ok(message) }
    }

    /// `None` at the end.
    pub async fn next(&mut self, limit_bytes: usize) -> Result<Option<Bytes>, Status> {
        self.held = None;
        if !self.fill().await? {
            return Ok(None);
        }
        let prefix = self.take(PREFIX_BYTES).await?;
        let Some(Prefix { is_compressed: false, length }) = Prefix::of(&prefix) else {
            return Err(Status::new(code::UNSUPPORTED, "gRPC's compression is not supported"));
        };
        if length > limit_bytes {
            let reason = format!("the request has {length} bytes, and the limit is {limit_bytes}");
            return Err(Status::new(code::PAYLOAD_TOO_LARGE, reason));
        }
        let window = STREAM_WINDOW_BYTES as usize;
        let mut _turn = None;
        if length > window {
            self.hold(window)?;
            _turn = Some(self.holdings.arriving.clone().take(length).await);
        }
        self.hold(length)?;
        self.take(length).await.map(Some)
    }

    fn hold(&mut self, length: usize) -> Result<(), Status> {
        self.held = None;
        self.holdings.check_room_for(length)?;
        self.held = Some(self.holdings.hold(length));
        Ok(())
    }

    async fn take(&mut self, length: usize) -> Result<Bytes, Status> {
        if self.unread.len() >= length {
            return Ok(self.unread.split_to(length));
        }
        let mut whole = Vec::with_capacity(length);
        while whole.len() < length {
            if !self.fill().await? {
                return Err(Status::new(code::BAD_REQUEST, "the request is cut short"));
            }
            let taken = self.unread.len().min(length - whole.len());
            whole.extend_from_slice(&self.unread[..taken]);
            self.unread.advance(taken);
        }
        Ok(whole.into())
    }

    /// Returns whether there is any more.
    async fn fill(&mut self) -> Result<bool, Status> {
        let broken = |error: h2::Error| Status::new(code::BAD_REQUEST, error);
        while self.unread.is_empty() {
            let Some(frame) = self.stream.data().await else { return Ok(false) };
            self.unread = frame.map_err(broken)?;
            self.stream.flow_control().release_capacity(self.unread.len()).map_err(broken)?;
        }
        Ok(true)
    }
}
