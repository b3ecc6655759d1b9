//! An HTTP client that sends exactly the headers it is told to.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_harness::Server;
use serde_json::Value;

pub const JSON: &str = "Content-Type: application/json";

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

pub fn connect(server: &Server) -> Result<TcpStream> {
    let stream = TcpStream::connect(server.ports.http_address())?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    Ok(stream)
}

/// `line` is a method and a path. The headers that every request needs are added, unless they are given.
pub fn request(line: &str, headers: &[&str], body: &str) -> String {
    let length = format!("Content-Length: {}", body.len());
    let is_missing =
        |usual: &&str| !headers.iter().any(|it| it.split(':').next() == usual.split(':').next());
    let usual = ["Host: localhost", "Connection: close", &length].into_iter().filter(is_missing);
    let headers: Vec<_> = usual.chain(headers.iter().copied()).collect();
    format!("{line} HTTP/1.1\r\n{}\r\n\r\n{body}", headers.join("\r\n"))
}

/// Reads until the server closes the connection.
pub fn exchange(mut stream: impl Read + Write, request: &str) -> Result<Response> {
    stream.write_all(request.as_bytes())?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let (head, body) = text.split_once("\r\n\r\n").context("there is no response")?;
    let status = head.split(' ').nth(1).context("there is no status")?.parse()?;
    Ok(Response { status, head: head.to_lowercase(), body: body.to_owned() })
}

pub fn call(server: &Server, line: &str, headers: &[&str], body: &str) -> Result<Response> {
    exchange(connect(server)?, &request(line, headers, body))
}

pub fn get(server: &Server, path: &str, headers: &[&str]) -> Result<Response> {
    call(server, &format!("GET {path}"), headers, "")
}

pub fn operate(server: &Server, operation: &Value) -> Result<Value> {
    let response = call(server, "POST /api", &[JSON], &operation.to_string())?;
    ensure!(response.status == 200, "{operation}: {response:?}");
    Ok(serde_json::from_str(&response.body)?)
}
