//! A [`Connection`], with the traits that h2 reads and writes through.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use futures_util::future::LocalBoxFuture;
use kerolox_runtime::net::{Connection, Inbox};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::authority::Mender;

/// h2 parses all that it can read before it hands over one request, by when the first has left the cache. So it is
/// given one helping, and the next once those requests have been started.
#[derive(Clone, Copy, PartialEq)]
pub enum Helping {
    Due,
    Given,
    /// h2 has asked for more, and nothing will wake it for that.
    Withheld,
}

pub struct Socket<A> {
    helping: Rc<Cell<Helping>>,
    connection: Rc<Connection>,
    admission: A,
    mender: Mender,
    /// `None` while it is being filled, and after the end.
    inbox: Option<Inbox>,
    filling: Option<LocalBoxFuture<'static, Option<Inbox>>>,
}

impl<A> Socket<A> {
    pub fn new(connection: Rc<Connection>, admission: A, helping: Rc<Cell<Helping>>) -> Self {
        Self {
            helping,
            connection,
            admission,
            mender: Mender::new(),
            inbox: Some(Inbox::default()),
            filling: None,
        }
    }
}

impl<A: AsyncFn() + Clone + Unpin + 'static> AsyncRead for Socket<A> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.helping.get() != Helping::Due {
            this.helping.set(Helping::Withheld);
            return Poll::Pending;
        }
        if let Some(mut inbox) = this.inbox.take_if(|inbox| inbox.bytes().is_empty()) {
            let (connection, admission) = (this.connection.clone(), this.admission.clone());
            this.filling = Some(Box::pin(async move {
                connection.receive_after(&mut inbox, admission).await.then_some(inbox)
            }));
        }
        if let Some(filling) = &mut this.filling {
            (this.inbox, this.filling) = (ready!(filling.as_mut().poll(context)), None);
        }
        if let Some(inbox) = &mut this.inbox {
            let length = inbox.bytes().len().min(out.remaining());
            let start = out.filled().len();
            out.put_slice(&inbox.bytes()[..length]);
            this.mender.mend(&mut out.filled_mut()[start..]);
            inbox.consume(length);
            this.helping.set(Helping::Given);
        }
        Poll::Ready(Ok(()))
    }
}

/// It never waits. The connection sends all that is ready in one call, and is not read while too much is.
impl<A> AsyncWrite for Socket<A> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.connection.write(|out| out.extend_from_slice(bytes));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.connection.finish();
        Poll::Ready(Ok(()))
    }
}
