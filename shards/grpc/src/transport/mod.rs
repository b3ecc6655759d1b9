//! gRPC's messages over HTTP/2, in bounded memory. It knows nothing of RocketMQ but its status codes.

mod authority;
mod holdings;
mod input;
mod output;
mod socket;

use std::rc::Rc;

use h2::server::Builder;
use kerolox_runtime::net::Connection;

pub use holdings::{Held, Holdings};
pub use input::Input;
pub use output::{Chunk, Output};
use socket::Socket;

/// Past it, a client waits its turn. A FIFO push consumer has one for each queue.
pub const MAX_STREAMS: u32 = 4_096;
const MAX_HEADER_BYTES: u32 = 16 << 10;
/// What a stream may send before it is given room for the rest of its message.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
/// More than a connection may hold, so that streams that wait cannot hold up those that they wait for.
const CONNECTION_WINDOW_BYTES: u32 = 2 * holdings::CONNECTION_BYTES as u32;
/// h2 closes a connection whose short, unread frames take more. This is enough for every stream's.
const SHORT_FRAMES_BYTES: usize = 4 << 20;

/// Nothing more is read from the connection until `admission` returns.
pub async fn shake_hands(
    connection: Rc<Connection>,
    admission: impl AsyncFn() + Clone + Unpin + 'static,
) -> Result<
    h2::server::Connection<Socket<impl AsyncFn() + Clone + Unpin + 'static>, Chunk>,
    h2::Error,
> {
    Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .data_frame_budget(SHORT_FRAMES_BYTES)
        .handshake(Socket::new(connection, admission))
        .await
}
