//! Keeps out other sites that are open in the operator's browser.
//!
//! The browser can reach loopback, and adds a remembered login to their requests too.

use std::net::IpAddr;

use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

use crate::reply::Refusal;

/// A value that is not ASCII is read as empty, which nothing accepts.
pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A site that points its own name at us is the same origin to a browser, so only that name gives it away.
pub fn check_host(head: &Parts, names: &[String]) -> Result<(), Refusal> {
    let authority = header(head, "host").and_then(|host| host.parse::<Authority>().ok());
    let authority = authority.ok_or_else(|| {
        Refusal::new(StatusCode::BAD_REQUEST, "the Host header is missing or malformed")
    })?;
    let host = authority.host();
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let mut names = names.iter().map(String::as_str).chain(["localhost"]);
    if is_address || names.any(|name| name.eq_ignore_ascii_case(host)) {
        return Ok(());
    }
    let reason = format!(
        "this broker does not answer to the name {host}. Use its IP address, or add the name to httpHostNames"
    );
    Err(Refusal::new(StatusCode::FORBIDDEN, reason))
}

pub fn check_site(head: &Parts) -> Result<(), Refusal> {
    // Such as one in an alert. The page changes nothing until it is clicked on, and cannot be framed.
    let follows_link = head.method == Method::GET
        && head.uri.path() == "/"
        && header(head, "sec-fetch-dest") == Some("document");
    let is_own_site = matches!(header(head, "sec-fetch-site"), None | Some("same-origin" | "none"));
    // The scheme is left out, since a proxy may have ended TLS.
    let is_own_origin = header(head, "origin").is_none_or(|origin| {
        origin.split_once("://").is_some_and(|(_, host)| Some(host) == header(head, "host"))
    });
    if is_own_origin && (is_own_site || follows_link) {
        return Ok(());
    }
    let reason =
        "requests from other sites are refused. A proxy must pass the Host header on unchanged";
    Err(Refusal::new(StatusCode::FORBIDDEN, reason))
}

/// No form can send JSON, and another site's script would need our permission, which is never given.
pub fn check_json(head: &Parts) -> Result<(), Refusal> {
    let media_type = header(head, "content-type").and_then(|it| it.split(';').next());
    if media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send Content-Type: application/json"))
}
