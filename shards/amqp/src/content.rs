//! Gathers a message from its method, its header and its body's frames.

use std::cell::Cell;
use std::rc::Rc;

use amq_protocol::protocol::basic::Publish;

use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::Payload;
use crate::session::Session;

/// Of one core's bodies that have come in part.
const MOST_GATHERED_BYTES: usize = 512 << 20;
/// What a channel keeps for its next message's properties.
const KEPT_BYTES: usize = 1 << 10;

#[derive(Default)]
pub struct Incoming {
    publish: Option<Publish>,
    /// Once the header has come.
    body_bytes: Option<usize>,
    properties: Vec<u8>,
    gathered: Option<Gathered>,
}

struct Gathered {
    body: Vec<u8>,
    core_bytes: Rc<Cell<usize>>,
}

impl Drop for Gathered {
    fn drop(&mut self) {
        self.core_bytes.update(|bytes| bytes - self.body.len());
    }
}

impl Incoming {
    pub fn is_idle(&self) -> bool {
        self.publish.is_none()
    }

    pub fn begin(&mut self, publish: Publish) {
        self.publish = Some(publish);
    }
}

impl Session {
    #[inline]
    pub async fn handle_content(
        &self,
        channel: &Channel,
        payload: Payload<'_>,
    ) -> Result<(), Fault> {
        let mut incoming = channel.incoming.take();
        let unexpected =
            |expected| Err(Fault::new(Code::UnexpectedFrame, format_args!("expected {expected}")));
        let Some(publish) = &incoming.publish else { return unexpected("a method") };
        let body = match (payload, incoming.body_bytes) {
            (Payload::Header { body_bytes, properties }, None) => {
                let most = self.front.messaging.settings.max_message_bytes;
                let reason = format_args!(
                    "message size {body_bytes} is larger than configured max size {most}"
                );
                require(body_bytes <= most as u64, Code::PreconditionFailed, reason)?;
                incoming.properties.extend_from_slice(properties);
                incoming.body_bytes = Some(body_bytes as usize);
                &[][..]
            }
            (Payload::Body(body), Some(bytes))
                if body.len() == bytes && incoming.gathered.is_none() =>
            {
                body
            }
            (Payload::Body(piece), Some(_)) => {
                let core_bytes = &self.front.gathered_bytes;
                let reason = "too many long messages are on their way in; try again";
                require(core_bytes.get() < MOST_GATHERED_BYTES, Code::ResourceError, reason)?;
                core_bytes.update(|bytes| bytes + piece.len());
                let new = || Gathered { body: Vec::new(), core_bytes: core_bytes.clone() };
                let gathered = incoming.gathered.get_or_insert_with(new);
                gathered.body.extend_from_slice(piece);
                &gathered.body
            }
            (_, None) => return unexpected("a content header"),
            (_, Some(_)) => return unexpected("a content body"),
        };
        require(
            Some(body.len()) <= incoming.body_bytes,
            Code::FrameError,
            "a body is longer than its header says",
        )?;
        if Some(body.len()) == incoming.body_bytes {
            self.publish(channel, publish, (&incoming.properties, body)).await?;
            (incoming.publish, incoming.body_bytes, incoming.gathered) = (None, None, None);
            incoming.properties.clear();
            incoming.properties.shrink_to(KEPT_BYTES);
        }
        channel.incoming.replace(incoming);
        Ok(())
    }
}
