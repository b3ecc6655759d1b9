//! One call: who makes it, and the module for its method.

use std::rc::Rc;

use h2::RecvStream;
use h2::server::SendResponse;
use http::header::AsHeaderName;
use http::{HeaderMap, HeaderValue, Request};
use kerolox_admin::check_topic;
use kerolox_broker::{Actions, Caller, Kind};
use kerolox_proto::framing::frame;
use kerolox_proto::{Resource, SERVICE_PATH, Status, StatusResponse, code, name_of};
use kerolox_runtime::{Now, spawn};
use kerolox_wire::names;
use prost::Message;

use crate::session::Session;
use crate::status::{Failed, require};
use crate::transport::{Chunk, Input, MAX_STREAMS, Output};

/// Of any request but a send. Decoding can take fifty times as much.
pub(crate) const MAX_REQUEST_BYTES: usize = 128 << 10;
/// A call that its client has cancelled may take a moment to end, and no longer counts as a stream.
const MAX_CALLS: usize = 2 * MAX_STREAMS as usize;
const UNIMPLEMENTED: u16 = 12;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Send,
    Receive,
    Acknowledge,
    ChangeInvisibleTime,
    DeadLetter,
    EndTransaction,
    Recall,
    Route,
    Assignment,
    Telemetry,
    Heartbeat,
    Termination,
}

impl Method {
    fn of(path: &str) -> Option<Self> {
        Some(match path.strip_prefix(SERVICE_PATH)? {
            "SendMessage" => Self::Send,
            "ReceiveMessage" => Self::Receive,
            "AckMessage" => Self::Acknowledge,
            "ChangeInvisibleDuration" => Self::ChangeInvisibleTime,
            "ForwardMessageToDeadLetterQueue" => Self::DeadLetter,
            "EndTransaction" => Self::EndTransaction,
            "RecallMessage" => Self::Recall,
            "QueryRoute" => Self::Route,
            "QueryAssignment" => Self::Assignment,
            "Telemetry" => Self::Telemetry,
            "Heartbeat" => Self::Heartbeat,
            "NotifyClientTermination" => Self::Termination,
            _ => return None,
        })
    }
}

pub(crate) struct Call {
    pub session: Rc<Session>,
    pub caller: Caller,
    pub headers: HeaderMap,
    pub started_ms: u64,
    pub started_wall_ms: u64,
}

/// Sends and acknowledgements are most calls, and have tasks that carry no other method's state.
pub(crate) fn start(
    session: &Rc<Session>,
    request: Request<RecvStream>,
    response: SendResponse<Chunk>,
) {
    let (head, body) = request.into_parts();
    let mut input = Input::new(body, session.holdings.clone());
    let mut output = Output::new(response, session.holdings.clone());
    let Some(method) = Method::of(head.uri.path()) else {
        return output.fail(UNIMPLEMENTED, "Kerolox does not serve that method");
    };
    let mut call = match Call::start(session.clone(), head.headers) {
        Ok(call) => call,
        Err(failed) if method == Method::Telemetry => return session.end_with(failed, output),
        Err(failed) => return session.answer(Err(failed), output),
    };
    match method {
        Method::Send => spawn(async move {
            let framed = call.send(&mut input).await;
            call.session.answer(framed, output);
        }),
        Method::Acknowledge => spawn(async move {
            match input.only(MAX_REQUEST_BYTES).await {
                Ok(request) => call.acknowledge(request, output),
                Err(status) => call.session.answer(Err(status.into()), output),
            }
        }),
        Method::Telemetry => spawn(call.converse(input, output)),
        _ => spawn(async move {
            let framed = call.answer(method, &mut input, &mut output).await;
            call.session.answer(framed, output);
        }),
    }
}

pub(crate) fn reply(status: Status) -> Vec<u8> {
    frame(&StatusResponse { status: Some(status) })
}

impl Session {
    pub fn answer(&self, framed: Result<Vec<u8>, Failed>, mut output: Output) {
        output.send(framed.unwrap_or_else(|failed| reply(self.noted(failed).status)));
        output.finish();
    }

    pub fn end_with(&self, failed: Failed, output: Output) {
        let failed = self.noted(failed);
        output.fail(failed.grpc_status(), &failed.status.message);
    }

    pub fn noted(&self, failed: Failed) -> Failed {
        if failed.is_denial {
            self.messaging.note_denial(self.connection.peer, &failed.status.message);
        }
        failed
    }
}

impl Call {
    fn start(session: Rc<Session>, headers: HeaderMap) -> Result<Self, Failed> {
        let reason = "too many calls are waiting; try again";
        require(session.open_calls.has_room(MAX_CALLS), code::TOO_MANY_REQUESTS, reason)?;
        let caller = session.identify(&headers)?;
        session.open_calls.begin();
        let Now { steady_ms: started_ms, wall_ms: started_wall_ms } = Now::read();
        Ok(Self { session, caller, headers, started_ms, started_wall_ms })
    }

    /// For each request of a stream that stays open, since users and their rights change.
    pub fn start_again(&mut self) -> Result<(), Failed> {
        self.caller = self.session.identify(&self.headers)?;
        self.started_ms = Now::read().steady_ms;
        Ok(())
    }

    /// Returns the framed reply. Each is boxed, so that each task does not carry every one's state.
    async fn answer(
        &self,
        method: Method,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<Vec<u8>, Failed> {
        let request = input.only(MAX_REQUEST_BYTES).await?;
        match method {
            Method::Receive => Box::pin(self.receive(Message::decode(request)?, output)).await,
            Method::ChangeInvisibleTime => {
                Box::pin(self.change_invisible_time(Message::decode(request)?)).await
            }
            Method::DeadLetter => Box::pin(self.dead_letter(Message::decode(request)?)).await,
            Method::EndTransaction => {
                Box::pin(self.end_transaction(Message::decode(request)?)).await
            }
            Method::Recall => Box::pin(self.recall(Message::decode(request)?)).await,
            Method::Route => Box::pin(self.route(Message::decode(request)?)).await,
            Method::Assignment => Box::pin(self.assignment(Message::decode(request)?)).await,
            Method::Heartbeat => Box::pin(self.heartbeat(Message::decode(request)?)).await,
            _ => self.terminate(),
        }
    }

    /// Before a wait for the disk, so that the next request gets their memory while it is in the cache.
    pub fn drop_headers(&mut self) {
        self.headers = HeaderMap::new();
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name).map(HeaderValue::as_bytes).and_then(|it| str::from_utf8(it).ok())
    }

    /// When the client gives up, if it has said.
    pub fn deadline_ms(&self) -> Option<u64> {
        Some(self.started_ms.saturating_add(timeout_ms(self.header("grpc-timeout")?)?))
    }

    /// The name of a topic on which the caller has one of these rights.
    pub fn topic<'a>(
        &self,
        topic: &'a Option<Resource>,
        actions: Actions,
    ) -> Result<&'a str, Failed> {
        let name = name_of(topic);
        names::check_topic(name).map_err(|error| Failed::new(code::ILLEGAL_TOPIC, error))?;
        check_topic(&self.caller, actions, name)?;
        Ok(name)
    }

    /// The name of a group that the caller may consume as.
    pub fn group<'a>(&self, group: &'a Option<Resource>) -> Result<&'a str, Failed> {
        let name = name_of(group);
        names::check_group(name)
            .map_err(|error| Failed::new(code::ILLEGAL_CONSUMER_GROUP, error))?;
        self.caller.check(Actions::SUB, Kind::Group, name)?;
        Ok(name)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.session.open_calls.end();
    }
}

/// A number and one letter for its unit.
fn timeout_ms(text: &str) -> Option<u64> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let count = count.parse::<u64>().ok()?;
    Some(match unit {
        "H" => count.saturating_mul(3_600_000),
        "M" => count.saturating_mul(60_000),
        "S" => count.saturating_mul(1_000),
        "m" => count,
        "u" => count / 1_000,
        "n" => count / 1_000_000,
        _ => return None,
    })
}

#[test]
fn a_timeout_is_read_in_every_unit() {
    let read = ["2H", "2M", "2S", "2m", "2999u", "2999999n", "2", "S", "", "2é"].map(timeout_ms);
    let expected = [7_200_000, 120_000, 2_000, 2, 2, 2].map(Some);
    assert_eq!(read.split_at(6), (&expected[..], &[None; 4][..]));
}
