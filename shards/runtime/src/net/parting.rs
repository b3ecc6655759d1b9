//! Ending a connection without losing its last output.

use super::{Connection, Inbox};

impl Connection {
    /// Ends the stream, and returns once the peer has hung up too, or has been silent for too long. A socket that is
    /// closed with input unread is reset, and the peer might then never read why.
    pub async fn part(&self) {
        self.finish();
        self.receive(&mut Inbox::default()).await;
    }
}
