//! Direct reply-to: a reply goes straight to the channel that asked, and is never stored.

use amq_protocol::types::ShortString;
use kerolox_broker::PeerId;
use kerolox_broker::post::Letter;

use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::Lead;
use crate::session::Session;

pub const QUEUE: &str = "amq.rabbitmq.reply-to";

pub struct ReplyConsumer {
    tag: ShortString,
    secret: u128,
}

/// Whoever has been told it may reply, and needs no right.
#[derive(Clone, Copy)]
pub struct Address {
    pub peer: PeerId,
    /// Its low bits are the channel's number.
    pub secret: u128,
}

impl Address {
    #[inline]
    pub fn parse(name: &str) -> Option<Self> {
        let [core, serial, secret] =
            Vec::from_iter(name.strip_prefix(QUEUE)?.strip_prefix('.')?.split('.'))[..]
        else {
            return None;
        };
        let peer = PeerId { core: core.parse().ok()?, serial: serial.parse().ok()? };
        Some(Self { peer, secret: secret.parse().ok()? })
    }
}

impl Channel {
    pub fn take_replies(&self, tag: ShortString, no_ack: bool) -> Result<(), Fault> {
        require(
            self.reply_consumer.borrow().is_none(),
            Code::PreconditionFailed,
            "reply consumer already set",
        )?;
        require(no_ack, Code::PreconditionFailed, "reply consumer cannot acknowledge")?;
        self.reply_consumer.replace(Some(ReplyConsumer {
            tag,
            secret: crate::random() << 16 | u128::from(self.number),
        }));
        Ok(())
    }

    pub fn takes_replies_as(&self, tag: &ShortString) -> bool {
        self.reply_consumer.borrow().as_ref().is_some_and(|it| it.tag == *tag)
    }
}

impl Session {
    pub fn reply_address(&self, channel: &Channel) -> Result<String, Fault> {
        let secret = channel.reply_consumer.borrow().as_ref().map(|it| it.secret);
        let secret =
            secret.ok_or_else(|| Fault::precondition("fast reply consumer does not exist"))?;
        Ok(format!("{QUEUE}.{}.{}.{secret}", self.peer.core, self.peer.serial))
    }

    pub fn write_reply(&self, secret: u128, record: &[u8]) {
        let Some(channel) = self.channels.borrow().get(&(secret as u16)).cloned() else { return };
        if let Some(consumer) =
            channel.reply_consumer.borrow().as_ref().filter(|it| it.secret == secret)
        {
            let lead = Lead::Deliver {
                consumer: consumer.tag.as_str(),
                tag: channel.next_tag(),
                is_repeat: false,
            };
            self.writer(channel.number).content(lead, &Letter::of(record), None);
        }
    }
}
