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
    /// Since the window was last opened. h2's own count includes what it has yet to hand over.
    read_bytes: usize,
    holdings: Rc<Holdings>,
    /// For the last message.
    held: Option<Held>,
}

impl Input {
    pub fn new(stream: RecvStream, holdings: Rc<Holdings>) -> Self {
        Self { stream, unread: Bytes::new(), read_bytes: 0, holdings, held: None }
    }

    /// The only message of a call that does not stream its requests.
    pub async fn only(&mut self, limit_bytes: usize) -> Result<Bytes, Status> {
        let one = || Status::new(code::BAD_REQUEST, "this call takes one request");
        let message = self.next(limit_bytes).await?.ok_or_else(one)?;
        // Even when it is empty, it keeps h2 from using its buffer again.
        self.unread = Bytes::copy_from_slice(&self.unread);
        if self.fill().await? { Err(one()) } else { Ok(message) }
    }

    /// `None` at the end.
    pub async fn next(&mut self, limit_bytes: usize) -> Result<Option<Bytes>, Status> {
        if self.held.take().is_some() {
            self.open_window()?;
        }
        if !self.fill().await? {
            return Ok(None);
        }
        let prefix = Prefix::of(&self.take(PREFIX_BYTES).await?);
        let Some(Prefix { is_compressed: false, length }) = prefix else {
            return Err(Status::new(code::UNSUPPORTED, "gRPC's compression is not supported"));
        };
        if length > limit_bytes {
            let reason = format!("the request has {length} bytes, and the limit is {limit_bytes}");
            return Err(Status::new(code::PAYLOAD_TOO_LARGE, reason));
        }
        self.take(length).await.map(Some)
    }

    fn hold(&mut self, length: usize) -> Result<(), Status> {
        self.held = None;
        self.holdings.check_room_for(length)?;
        self.held = Some(self.holdings.hold(length));
        Ok(())
    }

    /// Only what has arrived is counted, so a length alone takes nothing from others.
    async fn take(&mut self, length: usize) -> Result<Bytes, Status> {
        if self.unread.len() >= length {
            self.hold(length)?;
            return Ok(self.unread.split_to(length));
        }
        let (mut whole, mut turn, window) = (Vec::new(), None, STREAM_WINDOW_BYTES as usize);
        while whole.len() < length {
            if turn.is_none() && whole.len() >= window / 2 {
                // The rest of the window may arrive meanwhile.
                self.hold(window)?;
                turn = Some(self.holdings.arriving.clone().take(length).await);
                whole.reserve_exact(length - whole.len());
            }
            if turn.is_some() {
                self.open_window()?;
            }
            if !self.fill().await? {
                return Err(Status::new(code::BAD_REQUEST, "the request is cut short"));
            }
            let taken = self.unread.len().min(length - whole.len());
            self.hold(whole.len() + taken)?;
            whole.extend_from_slice(&self.unread[..taken]);
            self.unread.advance(taken);
        }
        Ok(whole.into())
    }

    fn open_window(&mut self) -> Result<(), Status> {
        let read_bytes = std::mem::take(&mut self.read_bytes);
        self.stream.flow_control().release_capacity(read_bytes).map_err(broken)
    }

    /// Returns whether there is any more.
    async fn fill(&mut self) -> Result<bool, Status> {
        while self.unread.is_empty() {
            let Some(frame) = self.stream.data().await else { return Ok(false) };
            self.unread = frame.map_err(broken)?;
            self.read_bytes += self.unread.len();
        }
        Ok(true)
    }
}

fn broken(error: h2::Error) -> Status {
    Status::new(code::BAD_REQUEST, error)
}
