//! A published message, from its checks to its copies.

use amq_protocol::protocol::basic::Publish;
use amq_protocol::types::{FieldTable, ShortString};
use kerolox_broker::Error;
use kerolox_broker::post::{Letter, Outlet};
use kerolox_runtime::next_tick;

use crate::arguments::MOST_TTL_MS;
use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::{Lead, method};
use crate::properties::{Field, Properties};
use crate::replies::{self, Address};
use crate::session::Session;
use crate::{AmqpFormat, tables};

/// In `CC` and `BCC` together.
const MOST_KEY_BYTES: usize = 8 << 10;

impl Session {
    #[inline]
    pub async fn begin_publish(&self, channel: &Channel, publish: Publish) -> Result<(), Fault> {
        require(!publish.immediate, Code::NotImplemented, "immediate=true")?;
        self.has_published.set(true);
        channel.incoming.borrow_mut().begin(publish);
        match self.hindrance() {
            Some(reason) => Box::pin(self.wait_blocked(reason)).await,
            None => Ok(()),
        }
    }

    fn hindrance(&self) -> Option<String> {
        let may_write = self.front.messaging.allows_writes();
        let closed = || (!may_write).then(|| "brokerPermission allows no writes".to_owned());
        self.broker.hindrance().map(|error| error.to_string()).or_else(closed)
    }

    /// Nothing is read meanwhile, so the client's own buffers fill and stop it.
    async fn wait_blocked(&self, reason: String) -> Result<(), Fault> {
        self.send_settlements();
        let tell = |method| self.terms.hears_of_blocking.then(|| self.writer(0).method(method));
        tell(method!(connection::Blocked { reason: ShortString::truncated(reason) }));
        while self.hindrance().is_some() {
            if self.broker.is_stopping() || self.connection.is_broken() || self.is_closing.get() {
                return Err(Error::Stopping.into());
            }
            self.expect_heartbeats();
            next_tick().await;
        }
        tell(method!(connection::Unblocked {}));
        Ok(())
    }

    pub async fn until_stored(&self) {
        self.bell.stored.until(|| self.bell.storing.get() == 0).await;
    }

    #[inline]
    pub async fn publish(
        &self,
        channel: &Channel,
        publish: &Publish,
        (sent, body): (&[u8], &[u8]),
    ) -> Result<(), Fault> {
        let (exchange, key) = (publish.exchange.as_str(), publish.routing_key.as_str());
        let Checked { rewritten, headers, more_keys, priority, ttl_ms } =
            self.check_properties(channel, sent)?;
        let properties = rewritten.as_deref().unwrap_or(sent);
        let letter =
            Letter { exchange, key, priority, ttl_ms, properties, body, ..Letter::default() };
        let (mut outlets, requester) =
            (Vec::new(), Address::parse(key).filter(|_| exchange.is_empty()));
        if requester.is_none() {
            self.check_sending(exchange, Some(key))?;
            more_keys.iter().try_for_each(|key| self.check_sending(exchange, Some(key)))?;
            self.check_exchange_takes_publishes(exchange)?;
            let routed =
                self.broker.catalog().route(&self.terms.realm, (&letter, &more_keys), || {
                    tables::comparables(&headers)
                });
            outlets = routed.map_err(Error::from)?;
        }
        if outlets.is_empty() && requester.is_none() && publish.mandatory {
            self.writer(channel.number).content(Lead::Return, &letter, None);
        }
        if channel.transaction.borrow().is_some() {
            return Box::pin(self.stage(channel, &letter, (outlets, requester))).await;
        }
        requester
            .into_iter()
            .for_each(|it| self.broker.pass_on(it.peer, it.secret, letter.to_vec()));
        let request = channel.confirms.begin(publish.mandatory && !outlets.is_empty());
        let mut result = Ok(());
        for outlet in outlets {
            // One message may have very many copies.
            self.broker.credit().await;
            let sender = (channel.confirms.clone() as _, request);
            result = self.broker.append(outlet.destination(&letter, &AmqpFormat), sender, |out| {
                self.write_copy(&outlet, &letter, out);
                Ok::<_, Error>(())
            });
            if result.is_err() {
                break;
            }
            channel.confirms.add_copy();
        }
        channel.confirms.end(request, result.as_ref().err());
        Ok(())
    }

    #[inline]
    pub fn write_copy(&self, outlet: &Outlet, letter: &Letter, out: &mut Vec<u8>) {
        let store_host = self.front.messaging.settings.store_host(self.connection.local.ip());
        outlet.write(letter, (&AmqpFormat, store_host), out);
    }

    #[inline]
    fn check_properties(&self, channel: &Channel, sent: &[u8]) -> Result<Checked, Fault> {
        let malformed = || {
            Fault::new(
                Code::FrameError,
                "a message's properties are malformed, or nested too deeply",
            )
        };
        let mut properties = Properties::parse(sent).ok_or_else(malformed)?;
        let mut headers = properties.headers().ok_or_else(malformed)?;
        let text = |field| properties.get(field).map(String::from_utf8_lossy);
        if let Some(claimed) = text(Field::UserId).filter(|name| *name != self.terms.user_name) {
            let own = &self.terms.user_name;
            return Err(Fault::precondition(format_args!(
                "user_id property set to '{claimed}' but authenticated user was '{own}'"
            )));
        }
        let ttl_ms = text(Field::Expiration).map(|text| {
            let invalid = || {
                Fault::precondition(format_args!(
                    "invalid expiration '{text}': it is not 0 to {MOST_TTL_MS} milliseconds"
                ))
            };
            text.parse().ok().filter(|&ms| ms <= MOST_TTL_MS).ok_or_else(invalid)
        });
        let mut checked = Checked {
            ttl_ms: ttl_ms.transpose()?,
            priority: properties.get(Field::Priority).map_or(0, |it| it[0]),
            ..Checked::default()
        };
        for (name, value) in
            ["CC", "BCC"].into_iter().filter_map(|name| headers.inner().get_key_value(name))
        {
            let invalid = || {
                Fault::precondition(format_args!(
                    "invalid message: the header {name} is not an array"
                ))
            };
            checked
                .more_keys
                .extend(tables::texts(value).ok_or_else(invalid)?.filter(|key| key.len() <= 255));
        }
        let key_bytes: usize = checked.more_keys.iter().map(|key| key.len() + 1).sum();
        let reason =
            format_args!("invalid message: CC and BCC have at most {MOST_KEY_BYTES} bytes of keys");
        require(key_bytes <= MOST_KEY_BYTES, Code::PreconditionFailed, reason)?;

        let wants_reply = properties.get(Field::ReplyTo) == Some(replies::QUEUE.as_bytes());
        let has_blind_keys = headers.contains_key("BCC");
        if has_blind_keys {
            let mut shown = headers.inner().clone();
            shown.remove("BCC");
            headers = shown.into();
        }
        if wants_reply || has_blind_keys {
            let address = wants_reply.then(|| self.reply_address(channel)).transpose()?;
            let shown = has_blind_keys.then(|| tables::encode(&headers)).flatten();
            address.iter().for_each(|it| properties.set(Field::ReplyTo, Some(it.as_bytes())));
            shown.iter().for_each(|it| properties.set(Field::Headers, Some(it)));
            checked.rewritten = Some(properties.to_vec());
        }
        Ok(Checked { headers, ..checked })
    }
}

/// What a message's properties ask for.
#[derive(Default)]
struct Checked {
    rewritten: Option<Vec<u8>>,
    /// As consumers will see them.
    headers: FieldTable,
    more_keys: Vec<String>,
    priority: u8,
    ttl_ms: Option<u64>,
}
