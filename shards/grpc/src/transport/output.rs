//! The broker's side of one stream. Sending fails only if the client has gone, which is then of no interest.

use std::io::Cursor;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Buf;
use h2::SendStream;
use h2::server::SendResponse;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use kerolox_proto::framing;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::Holdings;
use super::holdings::Held;

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
/// Clients take only 8 KiB of trailers.
const MAX_REASON_CHARACTERS: usize = 512;

/// Framed messages, which count against their connection until h2 has written them.
pub struct Chunk {
    bytes: Cursor<Vec<u8>>,
    _held: Held,
}

pub struct Output {
    response: SendResponse<Chunk>,
    /// Once the headers have gone.
    stream: Option<SendStream<Chunk>>,
    holdings: Rc<Holdings>,
}

impl Output {
    pub fn new(response: SendResponse<Chunk>, holdings: Rc<Holdings>) -> Self {
        Self { response, stream: None, holdings }
    }

    /// Ready once the client has given up. Only until something is sent.
    pub fn poll_cancelled(&mut self, context: &mut Context) -> Poll<()> {
        self.response.poll_reset(context).map(drop)
    }

    pub fn send(&mut self, framed: Vec<u8>) {
        let chunk = Chunk { _held: self.holdings.hold(framed.len()), bytes: Cursor::new(framed) };
        if let Some(stream) = self.opened() {
            let _ = stream.send_data(chunk, false);
        }
    }

    pub fn finish(self) {
        self.end_with(only(STATUS, const { HeaderValue::from_static("0") }));
    }

    /// `status` is one of gRPC's own.
    pub fn fail(self, status: u16, reason: &str) {
        let reason = String::from_iter(reason.chars().take(MAX_REASON_CHARACTERS));
        let reason = utf8_percent_encode(&reason, &const { CONTROLS.add(b'%') }).to_string();
        let reason = HeaderValue::try_from(reason).ok().map(|reason| (MESSAGE, reason));
        self.end_with(reason.into_iter().chain([(STATUS, status.into())]).collect());
    }

    fn end_with(mut self, trailers: HeaderMap) {
        if let Some(stream) = self.opened() {
            let _ = stream.send_trailers(trailers);
        }
    }

    fn opened(&mut self) -> Option<&mut SendStream<Chunk>> {
        if self.stream.is_none() {
            let mut head = Response::new(());
            let content_type = const { HeaderValue::from_static(framing::CONTENT_TYPE) };
            *head.headers_mut() = only(CONTENT_TYPE, content_type);
            self.stream = self.response.send_response(head, false).ok();
        }
        self.stream.as_mut()
    }
}

/// A map left to size itself takes six times the memory.
fn only(name: HeaderName, value: HeaderValue) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(1);
    headers.insert(name, value);
    headers
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, length: usize) {
        self.bytes.advance(length);
    }
}
