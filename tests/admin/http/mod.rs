//! The HTTP port: its probes, its API, its guards and its limits.

mod metrics;
pub mod stage;
mod web;

use std::io::{Read, Write};
use std::process::Stdio;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use kerolox_harness::{Authority, Ports, Process, Server, assert_mentions, eventually};
use kerolox_tls::ClientTls;
use kerolox_tls::rustls::StreamOwned;
use serde_json::json;

use crate::KEROLOX;
use stage::{ACCESS_CONTROL, Stage};
use web::{JSON, call, connect, exchange, get, operate, request};

const SEND: &str = r#"{"op":"send","topic":"orders","body":"2 lamps"}"#;
const GUARDED: [&str; 6] =
    ["GET /", "GET /main.js", "GET /metrics", "POST /api", "GET /unknown", "POST /healthz"];

fn basic(login: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(login))
}

/// It has one message, in `orders`.
fn broker(settings: &[&str]) -> Result<Server> {
    let mut server = Server::started(&[KEROLOX], &["cores=1"])?;
    Stage::on(&server)?.send(&["orders"], &[], "1 chair")?;
    if !settings.is_empty() {
        server.terminate()?;
        server.settings.extend(settings.iter().map(ToString::to_string));
        server.start()?;
    }
    Ok(server)
}

#[test]
fn the_api_performs_operations_and_says_why_it_will_not() -> Result<()> {
    let server = broker(&[])?;
    let sent = call(
        &server,
        "POST /api",
        &["Content-Type: Application/JSON; charset=utf-8"],
        &format!("\u{feff}{SEND}\r\n"),
    )?;
    assert_eq!(sent.status, 200, "{sent:?}");
    assert_eq!(operate(&server, &json!({"op": "topic", "topic": "orders"}))?["messages"], 2);
    for (body, status, reason) in [
        ("", 400, "not an operation"),
        (r#"{"op":"explode"}"#, 400, "unknown variant `explode`"),
        (r#"{"op":"topic"}"#, 400, "missing field `topic`"),
        (r#"{"op":"topic","topic":"absent"}"#, 404, "absent"),
    ] {
        let response = call(&server, "POST /api", &[JSON], body)?;
        assert_eq!(response.status, status, "{body}: {response:?}");
        assert_mentions(&response.body, &[reason]);
    }
    for path in ["/api", "/../Cargo.toml", "/wire.d.ts"] {
        assert_eq!(get(&server, path, &[])?.status, 404, "{path}");
    }
    Ok(())
}

#[test]
fn a_broker_that_cannot_take_sends_is_alive_but_not_ready() -> Result<()> {
    let settings = ["enableControllerMode=true", "brokerName=broker-a", "cores=1"];
    let absent = Ports::reserve()?;
    let mut server = Server::new(&[KEROLOX], &settings)?;
    server.settings.push(format!("controllerAddr=127.0.0.1:{}", absent.controller()));
    let _process = Process::spawn(server.command().stderr(Stdio::null()))?;
    eventually("it is alive", || {
        Ok(get(&server, "/healthz", &[]).is_ok_and(|it| it.status == 200))
    })?;
    assert_eq!(get(&server, "/readyz", &[])?.status, 503);
    Ok(())
}

#[test]
fn with_access_control_only_the_probes_are_open() -> Result<()> {
    let server = broker(&ACCESS_CONTROL)?;
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(get(&server, probe, &[])?.body, "ok\n");
    }
    let wrong = ["operator:open", "operator:", "nobody:open:sesame", "operator"].map(basic);
    let malformed = ["Accept: */*", "Authorization: Basic !", "Authorization: Bearer x"];
    for header in wrong.iter().map(String::as_str).chain(malformed) {
        for line in GUARDED {
            let response = call(&server, line, &[JSON, header], SEND)?;
            assert_eq!(response.status, 401, "{line} with {header}");
            assert_mentions(&response.head, &["www-authenticate: basic"]);
        }
    }
    let login = basic("operator:open:sesame");
    for (line, status) in GUARDED.into_iter().zip([200, 200, 200, 200, 404, 404]) {
        assert_eq!(call(&server, line, &[JSON, &login], SEND)?.status, status, "{line}");
    }
    refuses_other_sites(&server, &login, 2)
}

#[test]
fn without_access_control_other_sites_are_refused() -> Result<()> {
    refuses_other_sites(&broker(&[])?, "Accept: */*", 1)
}

fn refuses_other_sites(server: &Server, login: &str, messages: u64) -> Result<()> {
    for sign in [
        "Origin: http://other.test",
        "Origin: http://localhost:1",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
    ] {
        for line in GUARDED.into_iter().chain(["OPTIONS /api"]) {
            let response = call(server, line, &[JSON, login, sign], SEND)?;
            assert_eq!(response.status, 403, "{line} with {sign}");
            assert!(!response.head.contains("access-control-"), "{response:?}");
        }
    }
    for kind in [
        "Content-Type: text/plain; application/json",
        "Content-Type: multipart/form-data",
        "Age: 0",
    ] {
        assert_eq!(call(server, "POST /api", &[login, kind], SEND)?.status, 415, "{kind}");
    }
    let link = [login, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"];
    assert_eq!(get(server, "/metrics", &link)?.status, 403);
    let page = get(server, "/", &link)?;
    assert_eq!(page.status, 200);

    let own = [JSON, login, "Origin: http://localhost", "Sec-Fetch-Site: same-origin"];
    let topic = call(server, "POST /api", &own, r#"{"op":"topic","topic":"orders"}"#)?;
    assert_mentions(&topic.body, &[&format!(r#""messages":{messages},"#)]);
    let policies = [
        "default-src 'none'",
        "frame-ancestors 'none'",
        "nosniff",
        "resource-policy: same-origin",
        "no-store",
    ];
    [page, topic].iter().for_each(|response| assert_mentions(&response.head, &policies));
    Ok(())
}

#[test]
fn only_known_host_names_are_answered() -> Result<()> {
    let server = broker(&["httpHostNames=mq.test"])?;
    for host in ["localhost:80", "127.0.0.1", "[::1]:8080", "MQ.test:1"] {
        assert_eq!(get(&server, "/metrics", &[&format!("Host: {host}")])?.status, 200, "{host}");
    }
    for host in ["other.test", "mq.test.other.test", "127.0.0.1.other.test", "localhost.other.test"]
    {
        let headers = [JSON, &format!("Host: {host}"), &format!("Origin: http://{host}")];
        for line in GUARDED {
            let response = call(&server, line, &headers, SEND)?;
            assert_eq!(response.status, 403, "{line} at {host}");
            assert_mentions(&response.body, &[host, "httpHostNames"]);
        }
        assert_eq!(get(&server, "/readyz", &headers)?.status, 200);
    }
    assert_eq!(get(&server, "/", &["Host: "])?.status, 400);
    Ok(())
}

#[test]
fn one_port_serves_tls_and_plain_text_unless_tls_is_required() -> Result<()> {
    let authority = Authority::new()?;
    let [certificate, key] = authority.issue("broker", &["127.0.0.1"])?.server_settings();
    let trust = ClientTls::trusting(&authority.own.certificate)?;
    for (mode, plain_status) in [("permissive", 200), ("enforcing", 403)] {
        let mode = format!("tls.server.mode={mode}");
        let server = Server::started(&[KEROLOX], &["cores=1", &certificate, &key, &mode])?;
        let stream =
            StreamOwned::new(trust.session(&server.ports.http_address())?, connect(&server)?);
        assert_mentions(
            &exchange(stream, &request("GET /metrics", &[], ""))?.body,
            &["kerolox_ready"],
        );
        assert_eq!(get(&server, "/metrics", &[])?.status, plain_status, "{mode}");
        assert_eq!(get(&server, "/readyz", &[])?.status, 200, "{mode}");
    }
    Ok(())
}

#[test]
fn what_is_too_large_is_refused() -> Result<()> {
    let server = broker(&[])?;
    let at_limit = SEND.to_owned() + &" ".repeat((1 << 20) - SEND.len());
    assert_eq!(call(&server, "POST /api", &[JSON], &at_limit)?.status, 200);
    let chunked = format!(
        "POST /api HTTP/1.1\r\nHost: localhost\r\n{JSON}\r\nTransfer-Encoding: chunked\r\n\r\n100001\r\n{at_limit} \r\n"
    );
    let announced = request("POST /api", &[JSON, "Content-Length: 9000000000"], "");
    for large in [request("POST /api", &[JSON], &(at_limit + " ")), chunked, announced] {
        let response = exchange(connect(&server)?, &large)?;
        assert_eq!(response.status, 413);
        assert_mentions(&response.body, &["1048576 bytes"]);
    }
    assert_eq!(get(&server, "/", &[&format!("Cookie: {}", "c".repeat(32 << 10))])?.status, 431);
    Ok(())
}

#[test]
fn idle_connections_do_not_stop_the_probes_and_are_closed() -> Result<()> {
    let server = broker(&[])?;
    let idle = (0..256).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
    let refused = get(&server, "/metrics", &[])?;
    assert_eq!(refused.status, 503);
    assert_mentions(&refused.body, &["256 HTTP connections"]);
    assert_eq!(get(&server, "/readyz", &[])?.status, 200);

    let unfinished_body = request("POST /api", &[JSON, "Content-Length: 2"], "{");
    (&idle[1]).write_all(b"GET / HTTP/1.1\r\nHo")?;
    assert_eq!(exchange(&idle[0], &unfinished_body)?.status, 408);
    for mut stream in idle {
        assert_eq!(stream.read(&mut [0])?, 0);
    }
    eventually("there is room again", || Ok(get(&server, "/metrics", &[])?.status == 200))
}
