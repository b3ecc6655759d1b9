//! Sends many ranges of files in one call, without copying them. Their pages are gathered in a pipe, which
//! costs a third of what a sendfile for each does if they are short.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::net::TcpStream;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::pipe::{
    IoSliceRaw, PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice, vmsplice,
};

use super::Part;

/// What a socket does not take has been gathered for nothing, so more is not always better.
const PIPE_BYTES: usize = 512 << 10;

thread_local! {
    /// It is empty between calls.
    static PIPE: Cell<Option<Pipe>> = const { Cell::new(None) };
    static IS_FORBIDDEN: Cell<bool> = const { Cell::new(false) };
}

struct Pipe {
    inlet: OwnedFd,
    outlet: OwnedFd,
    waste: File,
}

/// Sends some of the parts and then the `last` bytes. `None` if it cannot: there are no descriptors for a pipe,
/// or a sandbox forbids these calls.
pub(super) fn send(socket: &TcpStream, parts: &[Part], last: &[u8]) -> Option<io::Result<usize>> {
    (!IS_FORBIDDEN.get()).then_some(())?;
    let pipe = PIPE.take().or_else(|| Pipe::new().ok())?;
    let gathered = pipe.gather(parts, last);
    let sent = splice(&pipe.outlet, None, socket, None, gathered, SpliceFlags::NONBLOCK);
    // One that may still hold this peer's bytes must never serve another.
    let is_empty = pipe.discard(gathered - sent.unwrap_or(0));
    PIPE.set(is_empty.then_some(pipe));
    // If splice could empty the pipe, it is allowed, and may serve the next send.
    let is_refused = matches!(sent, Ok(0) | Err(Errno::PERM | Errno::NOSYS | Errno::INVAL));
    IS_FORBIDDEN.set(is_refused && !is_empty);
    (!is_refused).then(|| Ok(sent?))
}

impl Pipe {
    fn new() -> io::Result<Self> {
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // A user's pipes have a limit in all. A short one only takes more calls.
        let _ = fcntl_setpipe_size(&inlet, PIPE_BYTES);
        Ok(Self { inlet, outlet, waste: File::options().write(true).open("/dev/null")? })
    }

    /// Returns how many bytes the pipe has taken.
    fn gather(&self, parts: &[Part], last: &[u8]) -> usize {
        let mut gathered = 0;
        for alike in parts.chunk_by(|one, next| one.is_file() && next.is_file()) {
            // Memory is copied, since it may be used again before the peer has it.
            let taken =
                if alike[0].is_file() { self.lend(alike) } else { self.copy(alike[0].bytes()) };
            gathered += taken;
            if taken < alike.iter().map(|part| part.bytes().len()).sum() {
                return gathered;
            }
        }
        gathered + if last.is_empty() { 0 } else { self.copy(last) }
    }

    #[expect(unsafe_code)]
    fn lend(&self, files: &[Part]) -> usize {
        let ranges = Vec::from_iter(files.iter().map(|it| IoSliceRaw::from_slice(it.bytes())));
        // SAFETY: at a pipe's inlet it only reads. The pipe then holds the page cache's own pages, as after sendfile.
        unsafe { vmsplice(&self.inlet, &ranges, SpliceFlags::NONBLOCK) }.unwrap_or(0)
    }

    fn copy(&self, bytes: &[u8]) -> usize {
        rustix::io::write(&self.inlet, bytes).unwrap_or(0)
    }

    fn discard(&self, bytes: usize) -> bool {
        bytes == 0
            || splice(&self.outlet, None, &self.waste, None, bytes, SpliceFlags::NONBLOCK)
                == Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read, Write};
    use std::net::TcpListener;

    use super::super::outbox::Outbox;
    use super::*;
    use crate::disk::File as _;

    /// Both sockets fill, so each send leaves bytes in the pipe that the other must not get.
    #[test]
    fn slow_peers_each_get_their_own_bytes_in_order() -> io::Result<()> {
        let contents = Vec::from_iter((0..1_u32 << 20).flat_map(u32::to_le_bytes));
        let mut file = tempfile::tempfile()?;
        file.write_all(&contents)?;
        let mapping = Box::new(file).map(contents.len())?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut peers = Vec::new();
        for peer in 0..2 {
            let socket = TcpStream::connect(listener.local_addr()?)?;
            socket.set_nonblocking(true)?;
            rustix::net::sockopt::set_socket_send_buffer_size(&socket, 50_000)?;
            let (mut outbox, mut expected) = (Outbox::default(), Vec::new());
            for start in (peer * 20_000..4_000_000).step_by(40_000) {
                let (head, range) = (start.to_string(), start..start + 17_001);
                let head = if start % 3 == 0 { head.as_bytes() } else { &[] };
                outbox.buffer.extend(head);
                outbox.push(Part::File(mapping.clone(), range.clone()));
                expected.extend([head, &contents[range]].concat());
            }
            outbox.buffer.extend(b"end");
            expected.extend(b"end");
            peers.push((outbox, socket, listener.accept()?.0, expected, Vec::<u8>::new()));
        }
        while peers.iter().any(|(.., expected, received)| received.len() < expected.len()) {
            for (outbox, socket, reader, expected, received) in &mut peers {
                if outbox.len() > 0
                    && let Err(error) = outbox.write_to(socket, None)
                {
                    assert_eq!(error.kind(), ErrorKind::WouldBlock);
                }
                reader
                    .take(30_000.min(expected.len() - outbox.len() - received.len()) as u64)
                    .read_to_end(received)?;
            }
        }
        assert!(peers.iter().all(|(.., expected, received)| received == expected));
        assert!(PIPE.take().is_some(), "nothing was spliced");
        Ok(())
    }
}
