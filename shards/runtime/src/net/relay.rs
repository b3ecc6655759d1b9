//! Passes the rest of a connection on to another server, byte for byte, and with TLS if it came with TLS.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;

use futures_util::future::join;

use super::greeting::warn_of_failure;
use super::seat::Seat;
use super::{Connection, Inbox, Link};
use crate::next_tick;

impl Connection {
    /// Sends `preface` and what `inbox` holds first. It goes on until either end hangs up, or it is no longer
    /// wanted. Nothing else may write to the connection meanwhile.
    pub async fn relay(
        &self,
        server: SocketAddr,
        (preface, inbox): (&[u8], &mut Inbox),
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let _seat =
            Seat::take().ok_or_else(|| io::Error::other("there are too many connections"))?;
        let (link, has_ended) = (Link::dial(server)?, Cell::new(false));
        inbox.expect_frame(None);
        let requests = async {
            let mut preface = Some(preface);
            loop {
                // After a failure, input is dropped until the peer has taken its last replies.
                if link.write_all(preface.take().unwrap_or_default(), inbox.bytes()).await.is_err()
                {
                    link.close();
                }
                inbox.consume(inbox.bytes().len());
                if !self.receive(inbox).await {
                    break has_ended.set(true);
                }
            }
        };
        let replies = async {
            while link.read_with(|bytes| self.write(|out| out.extend_from_slice(bytes))).await {
                self.output_drained().await;
            }
            self.finish();
        };
        let relaying = async {
            if let Some(onward) = self.secured.get().and_then(|secured| secured.onward.as_ref())
                && let Err(error) = Box::pin(link.secure(onward, server)).await
            {
                warn_of_failure(server, &error);
                return has_ended.set(true);
            }
            join(requests, replies).await;
        };
        let watching = async {
            while !has_ended.get() && !self.is_closed() && is_wanted() {
                next_tick().await;
            }
            link.close();
            if has_ended.get() {
                self.close();
            }
        };
        join(relaying, watching).await;
        Ok(())
    }
}
