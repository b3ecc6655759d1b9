//! What each path answers, and to whom.

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use kerolox_admin::{Desk, Failure, Visitor};
use kerolox_wire::operation::{Answer, Operation};
use tokio::time::timeout;

use crate::reply::{Refusal, Response, TEXT, respond};
use crate::{files, guard, metrics};

/// For each of a TLS handshake, a request's head and its body. A connection may be idle for as long.
pub const READ_TIME: Duration = Duration::from_secs(10);
const ANSWER_TIME: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Site {
    pub desk: Desk,
    pub host_names: Option<Vec<String>>,
}

impl Site {
    /// Anything but a probe gets the `refusal`, if there is one.
    pub async fn answer(
        &self,
        request: Request<Incoming>,
        peer: IpAddr,
        refusal: Option<&Refusal>,
    ) -> Response {
        let (head, body) = request.into_parts();
        let answering = async {
            match (head.uri.path(), refusal) {
                ("/healthz", _) if reads(&head) => Ok(respond(TEXT, "ok\n")),
                ("/readyz", _) if reads(&head) => {
                    self.desk.check_ready().await?;
                    Ok(respond(TEXT, "ok\n"))
                }
                (_, Some(refusal)) => Err(refusal.clone()),
                (_, None) => self.guarded(&head, body, peer).await,
            }
        };
        let outcome = timeout(ANSWER_TIME, answering).await.unwrap_or_else(|_| {
            let reason = format!(
                "the broker has not answered in {ANSWER_TIME:?}. A change may yet take effect, so look before repeating it"
            );
            Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason))
        });
        outcome.unwrap_or_else(Refusal::into_response)
    }

    async fn guarded(
        &self,
        head: &Parts,
        body: Incoming,
        peer: IpAddr,
    ) -> Result<Response, Refusal> {
        // These come first, so that another site cannot even have the browser ask for a password.
        self.host_names.iter().try_for_each(|names| guard::check_host(head, names))?;
        guard::check_site(head)?;
        let visitor = Visitor { address: peer, login: login(head) };
        self.desk.admit(visitor.clone())?;

        let path = head.uri.path();
        let response = match path {
            "/api" if head.method == Method::POST => {
                guard::check_json(head)?;
                Some(self.operate(visitor, &read(body).await?).await?)
            }
            "/metrics" if reads(head) => Some(self.scrape(visitor).await?),
            _ => files::find(path).filter(|_| reads(head)),
        };
        response.ok_or_else(|| {
            let reason =
                "there is nothing here. Try GET /, /metrics, /healthz or /readyz, or POST /api";
            Refusal::new(StatusCode::NOT_FOUND, reason)
        })
    }

    async fn operate(&self, visitor: Visitor, json: &[u8]) -> Result<Response, Failure> {
        let operation = serde_json::from_slice(json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(json))
            .map_err(|error| Failure::Invalid(format!("the body is not an operation: {error}")))?;
        let answer = self.desk.perform(visitor, operation).await?;
        let json = serde_json::to_vec(&answer).expect("an answer's maps have text for keys");
        Ok(respond("application/json", json))
    }

    async fn scrape(&self, visitor: Visitor) -> Result<Response, Failure> {
        let Answer::Metrics(figures) = self.desk.perform(visitor, Operation::Metrics).await? else {
            unreachable!("each operation has one kind of answer");
        };
        let is_ready = self.desk.check_ready().await.is_ok();
        Ok(respond(metrics::CONTENT_TYPE, metrics::render(&figures, is_ready)))
    }
}

fn reads(head: &Parts) -> bool {
    matches!(head.method, Method::GET | Method::HEAD)
}

fn login(head: &Parts) -> Option<(String, String)> {
    let (scheme, encoded) = guard::header(head, "authorization")?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let (user, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| (user.into(), password.into()))
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    let too_large = || {
        let reason = format!("a request's body may have at most {MAX_BODY_BYTES} bytes");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match timeout(READ_TIME, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Refusal::new(StatusCode::BAD_REQUEST, error.to_string())),
        Err(_) => {
            let reason = format!("a request's body must arrive within {READ_TIME:?}");
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, reason))
        }
    }
}
