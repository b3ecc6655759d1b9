//! One socket, shared by any number of calls at once.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use kerolox_wire::code::response;
use kerolox_wire::signature::Credentials;
use kerolox_wire::{
    Decoder, Encoding, Frame, FrameWriter, Head, MAX_FRAME_BYTES, Refusal, frame_length,
};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, oneshot};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::access::Access;
use crate::input::Input;

/// What a burst of large requests left allocated is not kept.
const KEPT_OUTPUT_BYTES: usize = 4 << 20;

/// A whole frame that has been decoded once, and whose parts can be kept without copying.
pub(crate) struct Received(pub Bytes);

impl Received {
    pub fn read<T>(&self, read: impl FnOnce(&Frame) -> Result<T, Error>) -> Result<T, Error> {
        let mut decoder = Decoder::default();
        let frame = decoder.decode(&self.0).map_err(Error::bad_reply)?;
        read(&frame.ok_or_else(|| Error::bad_reply("it is cut short"))?)
    }

    /// Any other code is an error.
    pub fn success<T>(&self, read: impl FnOnce(&Frame) -> Result<T, Error>) -> Result<T, Error> {
        self.read(|reply| {
            if reply.is_success() { read(reply) } else { Err(Refusal::from_reply(reply).into()) }
        })
    }
}

/// A request that a server makes of us.
pub(crate) struct Question {
    pub code: i32,
    pub address: String,
    pub frame: Received,
}

/// Returns whether it has taken the question.
pub(crate) type Listener = Arc<dyn Fn(Question) -> bool + Send + Sync>;

pub(crate) struct Connection {
    address: String,
    credentials: Option<Credentials>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    output_ready: Notify,
    closed: CancellationToken,
    /// Why, if it was closed because the server does not trust us.
    rejection: OnceLock<Error>,
}

#[derive(Default)]
struct State {
    output: Vec<u8>,
    waiting: HashMap<i32, oneshot::Sender<Received>>,
    last_opaque: i32,
    reads: u64,
    is_closed: bool,
}

/// Forgets a call whose caller has given up.
struct Waiting<'a>(&'a Shared, i32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state.lock().waiting.remove(&self.1);
    }
}

impl Connection {
    pub async fn open(address: &str, access: &Access, listener: Listener) -> io::Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (shared, address) = (Arc::<Shared>::default(), address.to_owned());
        match &access.tls {
            None => {
                tokio::spawn(shared.clone().run(stream.into_split(), address.clone(), listener))
            }
            Some(tls) => {
                let (config, name) = tls.towards(&address)?;
                let stream = TlsConnector::from(config).connect(name, stream).await?;
                tokio::spawn(shared.clone().run(
                    tokio::io::split(stream),
                    address.clone(),
                    listener,
                ))
            }
        };
        Ok(Self { address, credentials: access.credentials.clone(), shared })
    }

    pub fn is_closed(&self) -> bool {
        self.shared.state.lock().is_closed
    }

    /// Every call that is waiting finds out.
    pub fn close(&self) {
        self.shared.close();
    }

    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.shared.closed.clone().cancelled_owned()
    }

    /// `write` finishes the request. The reply may have any code.
    pub async fn call(
        &self,
        code: i32,
        patience: Duration,
        write: impl FnOnce(FrameWriter),
    ) -> Result<Received, Error> {
        let (reply, replied) = oneshot::channel();
        let (opaque, reads) = self.request(code, Some(reply), write)?;
        let _waiting = Waiting(&self.shared, opaque);
        let answer = tokio::time::timeout(patience, replied).await;
        // A peer that is frozen or cut off never closes it.
        if answer.is_err() && self.shared.state.lock().reads == reads {
            self.close();
        }
        answer.ok().and_then(Result::ok).ok_or_else(|| {
            let rejection = self.shared.rejection.get().cloned();
            rejection.unwrap_or_else(|| Error::NoAnswer { address: self.address.clone() })
        })
    }

    /// A request that gets no reply.
    pub fn tell(&self, code: i32, write: impl FnOnce(FrameWriter)) -> Result<(), Error> {
        self.request(code, None, write).map(drop)
    }

    fn request(
        &self,
        code: i32,
        reply: Option<oneshot::Sender<Received>>,
        write: impl FnOnce(FrameWriter),
    ) -> Result<(i32, u64), Error> {
        let state = &mut *self.shared.state.lock();
        if state.is_closed {
            let unconnected =
                || Error::connecting(&self.address, io::ErrorKind::NotConnected.into());
            return Err(self.shared.rejection.get().cloned().unwrap_or_else(unconnected));
        }
        state.last_opaque = state.last_opaque.wrapping_add(1);
        let (head, start) =
            (Head::request(Encoding::Json, code, state.last_opaque), state.output.len());
        write(FrameWriter::new(
            &mut state.output,
            if reply.is_some() { head } else { head.one_way() },
        ));
        if let Some(credentials) = &self.credentials {
            credentials.sign(&mut state.output, start);
        }
        if state.output.len() - start > MAX_FRAME_BYTES {
            state.output.truncate(start);
            return Err(Error::Invalid("the request is over 16 MiB"));
        }
        state.waiting.extend(reply.map(|reply| (head.opaque, reply)));
        self.shared.output_ready.notify_one();
        Ok((head.opaque, state.reads))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn close(&self) {
        *self.state.lock() = State { is_closed: true, ..State::default() };
        self.closed.cancel();
    }

    /// It reads while it writes: a broker stops reading from a client that does not.
    async fn run(
        self: Arc<Self>,
        (reader, writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        address: String,
        listener: Listener,
    ) {
        let writing = async {
            if let Err(error) = self.keep_writing(writer).await {
                tracing::debug!(address, %error, "cannot write");
            }
            // Reading ends too, and may yet find the server's reason.
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = writing => {}
            Err(error) = self.keep_reading(reader, (&address, &listener)) => {
                tracing::debug!(address, %error, "cannot read");
                if let Some(rejection) = Error::of_handshake(&address, &error) {
                    self.rejection.get_or_init(|| rejection);
                }
            }
            () = self.closed.cancelled() => {}
        }
        self.close();
    }

    async fn keep_writing(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut output = Vec::new();
        loop {
            self.output_ready.notified().await;
            std::mem::swap(&mut output, &mut self.state.lock().output);
            writer.write_all(&output).await?;
            writer.flush().await?;
            output.clear();
            output.shrink_to(KEPT_OUTPUT_BYTES);
        }
    }

    async fn keep_reading(
        &self,
        mut reader: impl AsyncRead + Unpin,
        listening: (&str, &Listener),
    ) -> io::Result<()> {
        let (mut input, mut decoder) = (Input::default(), Decoder::default());
        loop {
            input.make_room(frame_length(&input.bytes).map_err(io::Error::other)?);
            if reader.read_buf(&mut input.bytes).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.state.lock().reads += 1;
            while let Some(Frame { head, length, .. }) =
                decoder.decode(&input.bytes).map_err(io::Error::other)?
            {
                self.handle_frame(head, Received(input.bytes.split_to(length).freeze()), listening);
            }
        }
    }

    fn handle_frame(&self, head: Head, frame: Received, (address, listener): (&str, &Listener)) {
        if head.is_reply() {
            // The caller may have given up.
            let _ = self.state.lock().waiting.remove(&head.opaque).map(|reply| reply.send(frame));
            return;
        }
        let answer = if listener(Question { code: head.code, address: address.to_owned(), frame }) {
            Refusal::new(response::SUCCESS, "")
        } else {
            Refusal::unsupported(head)
        };
        answer.write(&mut self.state.lock().output, head);
        self.output_ready.notify_one();
    }
}
