//! gRPC's messages over HTTP/2, in bounded memory. It knows nothing of RocketMQ but its status codes.

mod authority;
mod holdings;
mod input;
mod output;
mod socket;

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use h2::RecvStream;
use h2::server::{Builder, SendResponse};
use http::Request;
use kerolox_runtime::net::Connection;

pub use holdings::{Held, Holdings};
pub use input::Input;
pub use output::{Chunk, Output};
use socket::{Helping, Socket};

/// Past it, a client waits its turn. A FIFO push consumer has one for each queue.
pub const MAX_STREAMS: u32 = 4_096;
const MAX_HEADER_BYTES: u32 = 16 << 10;
/// What a stream may send before it is given room for the rest of its message.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
/// More than a connection may hold, so that streams that wait cannot hold up those that they wait for.
const CONNECTION_WINDOW_BYTES: u32 = 2 * holdings::CONNECTION_BYTES as u32;
/// h2 closes a connection whose short, unread frames take more. This is enough for every stream's.
const SHORT_FRAMES_BYTES: usize = 4 << 20;

/// Hands each stream to `start`, until the connection ends. Nothing more is read until `admission` returns.
pub async fn serve(
    connection: Rc<Connection>,
    admission: impl AsyncFn() + Clone + Unpin + 'static,
    start: impl Fn(Request<RecvStream>, SendResponse<Chunk>),
) -> Result<(), h2::Error> {
    let helping = Rc::new(Cell::new(Helping::Due));
    let mut serving = pin!(async {
        let mut streams = Builder::new()
            .max_concurrent_streams(MAX_STREAMS)
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .max_header_list_size(MAX_HEADER_BYTES)
            .initial_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .data_frame_budget(SHORT_FRAMES_BYTES)
            .handshake(Socket::new(connection, admission, helping.clone()))
            .await?;
        while let Some(stream) = streams.accept().await {
            let (request, response) = stream?;
            start(request, response);
        }
        Ok(())
    });
    poll_fn(|context| {
        loop {
            let polled = serving.as_mut().poll(context);
            if polled.is_ready() || helping.replace(Helping::Due) != Helping::Withheld {
                return polled;
            }
        }
    })
    .await
}
