//! What a slave and its master say to each other about one log.
//!
//! 1. The slave sends a [`Greeting`], and gets a [`Welcome`].
//! 2. It sends its wish, and gets a verdict, the pieces of a seed or an excerpt.
//! 3. If it is to follow, the master sends shipments and the slave positions, until either falls silent.

use std::cell::Cell;
use std::io;
use std::net::TcpStream;

use kerolox_controller::Channel;
use kerolox_runtime::net::Link;
use kerolox_runtime::{Now, next_tick};
use kerolox_store::codec::{self, Decode, Encode};
use kerolox_store::{ReplicaId, Shipment};
use serde::{Deserialize, Serialize};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// With nothing to say, each end repeats itself this often.
const KEEPALIVE_MS: u64 = 100;
const SILENT_TICKS: u64 = 3_000 / kerolox_runtime::TICK_MS;
/// A block is at most a snapshot, and this is far more than the largest.
const MAX_SHIPMENT_BYTES: u32 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    /// With its cluster's name.
    pub broker: String,
    pub replica: ReplicaId,
    /// Of the election that made the master one, or 0 without a controller.
    pub epoch: u64,
    pub log: u16,
}

/// It comes in a `Result`, whose error says why the master refuses.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    /// Of messages.
    pub logs: u16,
    pub client_port: u16,
    pub grpc_port: Option<u16>,
    pub kafka_port: Option<u16>,
    pub amqp_port: Option<u16>,
}

pub async fn receive_encoded<T: Decode>(channel: &mut Channel) -> io::Result<T> {
    codec::decode(&channel.receive_frame().await?)
        .ok_or_else(|| io::Error::other("a frame makes no sense"))
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct ShipmentHeader {
    confirmed: U64,
    position: U64,
    length: U32,
    starts_segment: U32,
}

/// A connection, once it is on its core.
pub struct Line {
    link: Link,
    silent_ticks: Cell<u64>,
    sent_ms: Cell<u64>,
    /// Why it ended, if it has.
    ending: Cell<Option<io::Error>>,
    is_closed: Cell<bool>,
}

impl Line {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        let (silent_ticks, sent_ms, ending, is_closed) = Default::default();
        Ok(Self { link: Link::new(stream)?, silent_ticks, sent_ms, ending, is_closed })
    }

    /// Runs both directions until either ends, the peer falls silent, or the line is no longer wanted.
    pub async fn run(
        &self,
        sending: impl Future<Output = io::Result<()>>,
        receiving: impl Future<Output = io::Result<()>>,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let watching = async {
            while !self.is_closed() && is_wanted() {
                next_tick().await;
                if self.silent_ticks.replace(self.silent_ticks.get() + 1) >= SILENT_TICKS {
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        "the other end has fallen silent",
                    ));
                }
            }
            Ok(())
        };
        futures_util::future::join3(
            self.close_after(sending),
            self.close_after(receiving),
            self.close_after(watching),
        )
        .await;
        self.ending.take().map_or(Ok(()), Err)
    }

    async fn close_after(&self, part: impl Future<Output = io::Result<()>>) {
        let result = part.await;
        if !self.is_closed.replace(true) {
            self.ending.set(result.err());
            self.link.close();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub fn is_keepalive_due(&self) -> bool {
        Now::read().steady_ms >= self.sent_ms.get() + KEEPALIVE_MS
    }

    /// The peer does not answer these, so its taking them counts as a sign of life.
    pub async fn send_encoded(&self, value: &impl Encode) -> io::Result<()> {
        let frame = codec::encode(value);
        self.send(&Channel::prefix(&frame), &frame).await.map(|()| self.silent_ticks.set(0))
    }

    pub async fn send_shipment(&self, shipment: &Shipment) -> io::Result<()> {
        let header = ShipmentHeader {
            confirmed: shipment.confirmed.into(),
            position: shipment.position.into(),
            length: (shipment.blocks.len() as u32).into(),
            starts_segment: u32::from(shipment.starts_segment).into(),
        };
        self.send(header.as_bytes(), &shipment.blocks).await
    }

    pub async fn receive_shipment(&self) -> io::Result<Shipment> {
        let mut header = ShipmentHeader::new_zeroed();
        self.receive(header.as_mut_bytes()).await?;
        if header.length > MAX_SHIPMENT_BYTES {
            return Err(io::Error::other("a shipment is over 1 GiB"));
        }
        let mut blocks = vec![0; header.length.get() as usize];
        for piece in blocks.chunks_mut(1 << 20) {
            self.receive(piece).await?;
        }
        Ok(Shipment {
            confirmed: header.confirmed.get(),
            position: header.position.get(),
            starts_segment: header.starts_segment != 0,
            blocks: blocks.into(),
        })
    }

    pub async fn send_position(&self, position: u64) -> io::Result<()> {
        self.send(&position.to_le_bytes(), &[]).await
    }

    pub async fn receive_position(&self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.receive(&mut bytes).await.map(|()| u64::from_le_bytes(bytes))
    }

    async fn send(&self, header: &[u8], body: &[u8]) -> io::Result<()> {
        self.sent_ms.set(Now::read().steady_ms);
        self.link.write_all(header, body).await
    }

    async fn receive(&self, buffer: &mut [u8]) -> io::Result<()> {
        self.link.read_exact(buffer).await.map(|()| self.silent_ticks.set(0))
    }
}
