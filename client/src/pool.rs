//! A connection to each server, made when it is first needed.
//!
//! Each producer and consumer has a pool of its own. A broker slows a sender by not reading from it, which
//! must not hold up a consumer's heartbeats.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use kerolox_wire::FrameWriter;
use kerolox_wire::code::request;
use parking_lot::Mutex;

use crate::Error;
use crate::access::Access;
use crate::connection::{Connection, Listener, Received};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Slot {
    connection: Mutex<Option<Arc<Connection>>>,
    opening: tokio::sync::Mutex<()>,
}

impl Slot {
    fn open_connection(&self) -> Option<Arc<Connection>> {
        self.connection.lock().clone().filter(|connection| !connection.is_closed())
    }
}

pub(crate) struct Pool {
    pub access: Access,
    /// The first request on each connection, so that a broker never hears from a stranger.
    heartbeat: Option<Arc<[u8]>>,
    listener: Listener,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
}

impl Pool {
    pub fn anonymous(access: Access) -> Self {
        Self { access, heartbeat: None, listener: Arc::new(|_| false), slots: Mutex::default() }
    }

    pub fn new(access: Access, heartbeat: &serde_json::Value, listener: Listener) -> Self {
        Self {
            heartbeat: Some(heartbeat.to_string().into_bytes().into()),
            listener,
            ..Self::anonymous(access)
        }
    }

    pub async fn call(
        &self,
        address: &str,
        code: i32,
        write: impl FnOnce(FrameWriter),
    ) -> Result<Received, Error> {
        self.poll(address, code, Duration::ZERO, write).await
    }

    /// For a request that the server may hold for as long as `wait`.
    pub async fn poll(
        &self,
        address: &str,
        code: i32,
        wait: Duration,
        write: impl FnOnce(FrameWriter),
    ) -> Result<Received, Error> {
        self.connect(address).await?.call(code, wait + self.access.timeout, write).await
    }

    pub async fn connect(&self, address: &str) -> Result<Arc<Connection>, Error> {
        let slot = self.slots.lock().get(address).cloned();
        let slot = slot
            .unwrap_or_else(|| self.slots.lock().entry(address.to_owned()).or_default().clone());
        if let Some(connection) = slot.open_connection() {
            return Ok(connection);
        }
        // Boxed, so that every call does not carry its state.
        let opened =
            Box::pin(tokio::time::timeout(self.access.timeout, self.open(address, &slot))).await;
        opened.unwrap_or_else(|_| Err(Error::connecting(address, io::ErrorKind::TimedOut.into())))
    }

    async fn open(&self, address: &str, slot: &Slot) -> Result<Arc<Connection>, Error> {
        let _alone = slot.opening.lock().await;
        if let Some(connection) = slot.open_connection() {
            return Ok(connection);
        }
        let connection = Connection::open(address, &self.access, self.listener.clone()).await;
        let connection = Arc::new(connection.map_err(|error| Error::connecting(address, error))?);
        if let Some(heartbeat) = self.heartbeat.clone() {
            let reply = connection
                .call(request::HEART_BEAT, self.access.timeout, |frame| frame.finish(&heartbeat));
            reply.await.and_then(|reply| reply.success(|_| Ok(()))).map_err(|error| {
                if error.is_denial() {
                    error
                } else {
                    Error::connecting(address, io::Error::other(error))
                }
            })?;
            tokio::spawn(keep_beating(&connection, heartbeat));
        }
        *slot.connection.lock() = Some(connection.clone());
        Ok(connection)
    }

    pub fn is_connected(&self, address: &str) -> bool {
        self.slots.lock().get(address).is_some_and(|slot| slot.open_connection().is_some())
    }

    /// Ends the calls that are waiting on it too.
    pub fn hang_up(&self, address: &str) {
        self.slots
            .lock()
            .remove(address)
            .and_then(|slot| slot.open_connection())
            .inspect(|it| it.close());
    }

    pub fn open_connections(&self) -> Vec<Arc<Connection>> {
        self.slots.lock().values().filter_map(|slot| slot.open_connection()).collect()
    }
}

fn keep_beating(
    connection: &Arc<Connection>,
    heartbeat: Arc<[u8]>,
) -> impl Future<Output = ()> + use<> {
    let (closed, connection) = (connection.closed(), Arc::downgrade(connection));
    async move {
        let mut closed = std::pin::pin!(closed);
        while tokio::time::timeout(HEARTBEAT_INTERVAL, &mut closed).await.is_err() {
            // It fails only once the connection is closed.
            let _ = connection
                .upgrade()
                .map(|it| it.tell(request::HEART_BEAT, |frame| frame.finish(&heartbeat)));
        }
    }
}
