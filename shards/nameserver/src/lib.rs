//! The name server. Brokers register their topics with it, and clients ask it for routes. It stores
//! nothing and shares nothing, so any number of them, ours or Apache's, can serve one cluster.

mod requests;
mod routes;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kerolox_runtime::net::{Connection, Inbox, Server, ServerPort};
use kerolox_runtime::{Now, next_tick, spawn};
use kerolox_wire::code::request;
use kerolox_wire::{Decoder, Frame, FrameError, Refusal, frame_length};

use requests::Caller;
use routes::Routes;

const LONG_REPLY_BYTES: usize = 16 << 10;

/// Judges each request that is more than a look-up, given where it comes from.
pub type Guard = Arc<dyn Fn(&Frame, std::net::IpAddr) -> Result<(), Refusal> + Send + Sync>;

/// Starts serving on the current shard.
///
/// While `is_adrift`, its node may be cut off from the others, and its routes stale. It then hangs up after each
/// route that it gives, since clients turn to their next name server for nothing less.
pub fn start(port: ServerPort, guard: Guard, is_adrift: Arc<AtomicBool>) -> Server {
    let routes = Rc::new(RefCell::new(Routes::default()));
    let expiring = Rc::downgrade(&routes);
    spawn(async move {
        while let Some(routes) = expiring.upgrade() {
            routes.borrow_mut().expire(Now::read().steady_ms);
            next_tick().await;
        }
    });
    let connections = Cell::new(0);
    port.open(move |connection| {
        connections.update(|count| count + 1);
        let caller = Caller { connection: connections.get(), reached_us_at: connection.local.ip() };
        let (routes, guard, is_adrift) = (routes.clone(), guard.clone(), is_adrift.clone());
        async move {
            if let Err(error) = serve(&connection, caller, &routes, &guard, &is_adrift).await {
                tracing::warn!(peer = %connection.peer, %error, "closing a connection; check that client's address and TLS setting");
            }
            routes.borrow_mut().disconnect(caller.connection);
        }
    })
}

async fn serve(
    connection: &Connection,
    caller: Caller,
    routes: &RefCell<Routes>,
    guard: &Guard,
    is_adrift: &AtomicBool,
) -> Result<(), FrameError> {
    let (mut inbox, mut is_broker) = (Inbox::default(), false);
    while connection.receive(&mut inbox).await {
        // Not kept, because a long header would leave it large.
        let mut decoder = Decoder::default();
        while let Some(frame) = decoder.decode(inbox.bytes())? {
            // A reply can be thousands of times the size of its request.
            connection.room_for_output().await;
            let now_ms = Now::read().steady_ms;
            let made_bytes = requests::answer(
                &mut routes.borrow_mut(),
                caller,
                &frame,
                now_ms,
                (connection, guard),
            );
            // Anyone may ask for a list, over and over, and must not hold up routes.
            if made_bytes >= LONG_REPLY_BYTES || frame.head.code == request::GET_TOPICS_BY_CLUSTER {
                next_tick().await;
            }
            is_broker |= frame.head.code == request::REGISTER_BROKER;
            if frame.head.code == request::GET_ROUTEINFO_BY_TOPIC
                && !is_broker
                && is_adrift.load(Relaxed)
            {
                connection.finish();
            }
            let length = frame.length;
            inbox.consume(length);
        }
        inbox.expect_frame(frame_length(inbox.bytes())?);
    }
    Ok(())
}
