//! From the protocol's header to an open virtual host.

use std::sync::Arc;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, StartOk, TuneOk};
use amq_protocol::types::{AMQPValue, FieldTable};
use kerolox_broker::{Caller, Denied, Rebuff};
use kerolox_messaging::Messaging;
use kerolox_runtime::net::{Connection, Inbox};

use crate::fault::{Code, Fault, require};
use crate::frames::{self, Payload, Writer, method};
use crate::tables::{self, string, table};

const HEADER: &[u8] = b"AMQP\0\0\x09\x01";
/// RabbitMQ's.
const MOST_CHANNELS: u16 = 2_047;
const MOST_FRAME_BYTES: u32 = 128 << 10;
const HEARTBEAT_SECONDS: u16 = 60;
pub const LEAST_FRAME_BYTES: u32 = 4 << 10;
const STRANGERS_FRAME_BYTES: usize = 8 << 10;
const GUEST: &str = "guest";
const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// What has been agreed.
pub struct Terms {
    pub user_name: String,
    pub realm: Arc<str>,
    pub frame_bytes: usize,
    pub channels: u16,
    pub heartbeat_seconds: u16,
    pub hears_of_blocking: bool,
    pub hears_of_cancels: bool,
    /// Celery's client, which expects a new prefetch count to apply to consumers that are running.
    pub is_py_amqp: bool,
}

pub struct Handshake<'a> {
    pub messaging: &'a Messaging,
    pub connection: &'a Connection,
    pub inbox: &'a mut Inbox,
}

impl Handshake<'_> {
    /// `None` if the peer has gone, or speaks something else.
    pub async fn run(mut self) -> Result<Option<(Terms, Caller)>, Fault> {
        while self.inbox.bytes().len() < HEADER.len() {
            if !self.connection.receive(self.inbox).await {
                return Ok(None);
            }
        }
        if !self.inbox.bytes().starts_with(HEADER) {
            self.connection.write(|out| out.extend_from_slice(HEADER));
            return Ok(None);
        }
        self.inbox.consume(HEADER.len());
        let Some(start) = self.ask(Some(self.start())).await? else { return Ok(None) };
        let AMQPMethod::StartOk(start) = start else { return Err(unexpected("start-ok")) };
        let (user_name, caller) = self.log_in(&start)?;

        let tune = method!(connection::Tune {
            channel_max: MOST_CHANNELS,
            frame_max: MOST_FRAME_BYTES,
            heartbeat: HEARTBEAT_SECONDS
        });
        let Some(tuned) = self.ask(Some(tune)).await? else { return Ok(None) };
        let AMQPMethod::TuneOk(TuneOk { channel_max, frame_max, heartbeat }) = tuned else {
            return Err(unexpected("tune-ok"));
        };
        let frame_max = if frame_max == 0 { MOST_FRAME_BYTES } else { frame_max };
        let reason = format_args!(
            "frame_max is {LEAST_FRAME_BYTES} to {MOST_FRAME_BYTES}, and channel_max at most {MOST_CHANNELS}"
        );
        let is_within = (LEAST_FRAME_BYTES..=MOST_FRAME_BYTES).contains(&frame_max)
            && channel_max <= MOST_CHANNELS;
        require(is_within, Code::NotAllowed, reason)?;

        let Some(open) = self.ask(None).await? else { return Ok(None) };
        let AMQPMethod::Open(open) = open else { return Err(unexpected("open")) };
        let realm = open.virtual_host.as_str();
        // A right's name is the virtual host's, a slash, and then the queue's or the exchange's.
        let is_plain = !realm.is_empty() && realm.rfind('/').is_none_or(|at| at == 0);
        let reason = "a vhost's name is not empty, and has no / but at its start";
        require(is_plain, Code::NotAllowed, reason).map_err(|fault| fault.about((10, 40)))?;

        let client = start.client_properties.inner();
        let capabilities = client.get("capabilities").and_then(AMQPValue::as_field_table);
        let can =
            |name| capabilities.and_then(|it| it.inner().get(name)?.as_bool()).unwrap_or(false);
        let terms = Terms {
            user_name,
            realm: realm.into(),
            frame_bytes: frame_max as usize,
            channels: if channel_max == 0 { MOST_CHANNELS } else { channel_max },
            heartbeat_seconds: heartbeat,
            hears_of_blocking: can("connection.blocked"),
            hears_of_cancels: can("consumer_cancel_notify"),
            is_py_amqp: client.get("product").and_then(tables::text) == Some("py-amqp"),
        };
        Ok(Some((terms, caller)))
    }

    fn start(&self) -> AMQPClass {
        let capabilities = table(CAPABILITIES.map(|name| (name, true.into())));
        let server_properties = table([
            ("product", string("Kerolox")),
            // Some tools choose their features by it, so it is that of the RabbitMQ which this is like.
            ("version", string("4.2.0")),
            ("information", string(concat!("Kerolox ", env!("CARGO_PKG_VERSION")))),
            ("cluster_name", string(&self.messaging.settings.cluster)),
            ("capabilities", capabilities.into()),
        ]);
        let (mechanisms, locales) = ("PLAIN AMQPLAIN".into(), "en_US".into());
        method!(connection::Start {
            version_major: 0,
            version_minor: 9,
            server_properties,
            mechanisms,
            locales
        })
    }

    fn log_in(&self, start: &StartOk) -> Result<(String, Caller), Fault> {
        let (access, address) = (&self.messaging.settings.access, self.connection.peer);
        let said = start.response.as_bytes();
        let fields = tables::decode(&[&(said.len() as u32).to_be_bytes(), said].concat());
        let field = |name| fields.as_ref().map(FieldTable::inner)?.get(name).and_then(tables::text);
        let credentials = match start.mechanism.as_str() {
            "PLAIN" => kerolox_messaging::plain_credentials(said),
            "AMQPLAIN" => field("LOGIN").zip(field("PASSWORD")),
            _ => None,
        };
        let caller = if access.is_open() {
            let is_guest =
                credentials == Some((GUEST, GUEST)) && address.ip().to_canonical().is_loopback();
            let reason = "until users are configured, only guest may log in, with the password guest and from loopback";
            is_guest.then_some(Caller::ANYONE).ok_or_else(|| Denied(reason.into()))
        } else {
            let checked = credentials.map(|it| self.messaging.check_password(it, address.ip()));
            checked.unwrap_or(Err(Rebuff::Wrong)).map_err(|rebuff| rebuff.denied("password"))
        };
        let caller = caller.map_err(|Denied(reason)| {
            self.messaging.note_denial(address, &reason);
            Fault::new(Code::AccessRefused, format_args!("Login was refused: {reason}"))
        })?;
        Ok((credentials.unwrap_or_default().0.to_owned(), caller))
    }

    /// Sends the question, if there is one, and returns the next method.
    async fn ask(&mut self, question: Option<AMQPClass>) -> Result<Option<AMQPMethod>, Fault> {
        let writer =
            Writer { connection: self.connection, frame_bytes: STRANGERS_FRAME_BYTES, channel: 0 };
        question.into_iter().for_each(|method| writer.method(method));
        loop {
            let input = self.inbox.bytes();
            let Some(frame) =
                frames::length(input, STRANGERS_FRAME_BYTES)?.and_then(|it| input.get(..it))
            else {
                if self.connection.receive(self.inbox).await {
                    continue;
                }
                return Ok(None);
            };
            let method = match frames::parse(frame)? {
                (_, Payload::Heartbeat) => None,
                (0, Payload::Method(AMQPClass::Connection(method))) => Some(method),
                _ => return Err(unexpected("a method of the connection")),
            };
            self.inbox.consume(frame.len());
            if method.is_some() {
                return Ok(method);
            }
        }
    }
}

fn unexpected(expected: &str) -> Fault {
    Fault::new(Code::CommandInvalid, format_args!("expected {expected}"))
}
