//! Gathers a message from its method, its header and its body's frames.

use amq_protocol::protocol::basic::Publish;

use crate::channel::Channel;
use crate::claims::Claim;
use crate::fault::{Code, Fault, require};
use crate::frames::Payload;
use crate::session::Session;

/// What a channel keeps for its next message's properties, without counting it.
const KEPT_BYTES: usize = 1 << 10;

#[derive(Default)]
pub struct Incoming {
    publish: Option<Publish>,
    /// Once the header has come.
    body_bytes: Option<usize>,
    properties: Vec<u8>,
    body: Vec<u8>,
    pub claim: Option<Claim>,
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
                if properties.len() > KEPT_BYTES {
                    self.claim(&mut incoming.claim, properties.len())?;
                }
                incoming.properties.extend_from_slice(properties);
                incoming.body_bytes = Some(body_bytes as usize);
                &[][..]
            }
            (Payload::Body(body), Some(bytes))
                if body.len() == bytes && incoming.body.is_empty() =>
            {
                body
            }
            (Payload::Body(piece), Some(_)) => {
                self.claim(&mut incoming.claim, piece.len())?;
                incoming.body.extend_from_slice(piece);
                &incoming.body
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
            incoming = Incoming { properties: incoming.properties, ..Incoming::default() };
            incoming.properties.clear();
            incoming.properties.shrink_to(KEPT_BYTES);
        }
        channel.incoming.replace(incoming);
        Ok(())
    }
}
