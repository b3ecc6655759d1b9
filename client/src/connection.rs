//! One socket, shared by any number of calls at once.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use kerolox_wire::{Decoder, Encoding, Frame, FrameWriter, Head, MAX_FRAME_BYTES, Refusal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::Error;

/// For connecting, and for an answer beyond any wait that the request asks for.
const TIMEOUT: Duration = Duration::from_secs(10);
const QUEUED_CALLS: usize = 1024;
const READ_BYTES: usize = 64 << 10;

struct Call {
    opaque: i32,
    request: Vec<u8>,
    reply: oneshot::Sender<Vec<u8>>,
}

pub(crate) struct Connection {
    address: String,
    calls: mpsc::Sender<Call>,
    next_opaque: AtomicI32,
}

impl Connection {
    pub async fn open(address: &str) -> Result<Self, Error> {
        let connect = async {
            let stream = timeout(TIMEOUT, TcpStream::connect(address)).await??;
            stream.set_nodelay(true).map(|()| stream)
        };
        let stream =
            connect.await.map_err(|error| Error::Connect { address: address.to_owned(), error })?;
        let (calls, queued) = mpsc::channel(QUEUED_CALLS);
        // When the task ends, for whatever reason, every call that is waiting finds out.
        tokio::spawn(exchange(stream, queued));
        Ok(Self { address: address.to_owned(), calls, next_opaque: AtomicI32::new(0) })
    }

    pub fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    /// `write` finishes the request, and `read` is given the reply, whatever its code.
    pub async fn call<T>(
        &self,
        code: i32,
        wait: Duration,
        write: impl FnOnce(FrameWriter),
        read: impl FnOnce(&Frame) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (opaque, mut request) = (self.next_opaque.fetch_add(1, Relaxed), Vec::new());
        write(FrameWriter::new(&mut request, Head::request(Encoding::Json, code, opaque)));
        if request.len() > MAX_FRAME_BYTES {
            return Err(Error::Unsendable("the request is over 16 MiB"));
        }
        let (reply, replied) = oneshot::channel();
        let answer = timeout(wait + TIMEOUT, async {
            self.calls.send(Call { opaque, request, reply }).await.ok()?;
            replied.await.ok()
        });
        let no_answer = || Error::NoAnswer { address: self.address.clone() };
        let bytes = answer.await.ok().flatten().ok_or_else(no_answer)?;
        read(&Decoder::default().decode(&bytes).map_err(Error::bad_reply)?.ok_or_else(no_answer)?)
    }
}

pub(crate) fn successful<'a>(reply: &'a Frame<'a>) -> Result<&'a Frame<'a>, Error> {
    if reply.is_success() { Ok(reply) } else { Err(Refusal::from_reply(reply).into()) }
}

/// Reads while it writes: a broker stops reading from a client that does not.
async fn exchange(mut stream: TcpStream, mut calls: mpsc::Receiver<Call>) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    let (mut input, mut output, mut written) = (Vec::new(), Vec::new(), 0);
    let (mut waiting, mut decoder) = (HashMap::new(), Decoder::default());
    loop {
        input.reserve(READ_BYTES);
        tokio::select! {
            call = calls.recv(), if written == output.len() => {
                let Some(Call { opaque, request, reply }) = call else { return Ok(()) };
                waiting.insert(opaque, reply);
                (output, written) = (request, 0);
            }
            sent = writer.write(&output[written..]), if written < output.len() => written += sent?,
            received = reader.read_buf(&mut input) => {
                if received? == 0 {
                    return Ok(());
                }
                let mut used = 0;
                while let Some(frame) = decoder.decode(&input[used..]).map_err(io::Error::other)? {
                    if frame.head.is_reply() && let Some(reply) = waiting.remove(&frame.head.opaque) {
                        // The caller may have given up.
                        let _ = reply.send(input[used..used + frame.length].to_vec());
                    }
                    used += frame.length;
                }
                input.drain(..used);
            }
        }
    }
}
