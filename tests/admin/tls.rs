//! TLS between the real binary and the Rust and Java clients.

mod java;
mod nodes;
mod settings;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_client::{Client, Error, Filter, Message, Position, Tls};
use kerolox_harness::{Authority, Identity, RawClient, Server, assert_mentions, eventually};
use kerolox_tls::rustls::StreamOwned;
use kerolox_wire::code::request;

use crate::KEROLOX;

const ENFORCING: &str = "tls.server.mode=enforcing";
const MUTUAL: &str = "tls.server.need.client.auth=require";
const GUARDED: [&str; 4] = [
    MUTUAL,
    "authenticationEnabled=true",
    "authorizationEnabled=true",
    r#"initAuthenticationUser={"username":"operator","password":"a long secret"}"#,
];

/// It trusts the authority, and has a certificate from it for loopback. It has not been started.
fn server_of(authority: &Authority, name: &str, settings: &[&str]) -> Result<Server> {
    let mut server = Server::new(
        &[KEROLOX],
        &[&["cores=1", "clusterSecret=known to every node"], settings].concat(),
    )?;
    server.settings.extend(authority.issue(name, &["127.0.0.1"])?.server_settings());
    let trusted = authority.own.certificate.display();
    server.settings.push(format!("tls.server.trustCertPath={trusted}"));
    Ok(server)
}

fn started(authority: &Authority, settings: &[&str]) -> Result<Server> {
    let mut server = server_of(authority, "server", settings)?;
    server.start().map(|()| server)
}

fn trusting(authority: &Authority) -> Result<Tls> {
    Ok(Tls::trusting(&authority.own.certificate)?)
}

fn presenting(authority: &Authority, identity: &Identity) -> Result<Tls> {
    Ok(trusting(authority)?.identity(&identity.certificate, &identity.key)?)
}

fn client(server: &Server) -> Client {
    Client::new(&server.ports.name_server_address()).timeout(Duration::from_secs(30))
}

/// Sends bodies of these lengths to one queue, all at once, and reads them back.
async fn round_trip(client: Client, topic: &str, lengths: &[usize]) -> Result<()> {
    let random = |&length: &usize| {
        let mut body = vec![0; length];
        fastrand::fill(&mut body);
        body
    };
    let bodies = Vec::from_iter(lengths.iter().map(random));
    let producer = client.producer().compression(kerolox_client::Compression::None).build();
    let mut pending = Vec::new();
    for body in &bodies {
        pending.push(producer.enqueue(Message::new(topic, body.clone()).ordered_by(1)).await?);
    }
    let first = pending.remove(0).await?;
    let mut reader =
        client.reader(first.queue, None, Filter::all(), Position::Offset(first.offset)).await?;
    let mut read = Vec::new();
    while read.len() < bodies.len() {
        let more = reader.next(true).await?;
        ensure!(more.len() > 0, "only {} messages came back", read.len());
        read.extend(more);
    }
    for (delivery, body) in read.into_iter().zip(bodies) {
        ensure!(delivery?.body() == body, "a body of {} bytes has changed", body.len());
    }
    Ok(())
}

/// Why a send fails.
async fn failure(client: Client) -> Result<Error> {
    let sent = client.producer().build().send(Message::new("refused", "text")).await;
    sent.err().map(|error| error.cause).context("the send succeeded")
}

async fn assert_denied(client: Client, reason: &str) -> Result<()> {
    let error = failure(client).await?;
    ensure!(error.is_denial(), "{error:?}");
    assert_mentions(&error.to_string(), &[reason]);
    Ok(())
}

#[tokio::test]
async fn one_port_serves_both_and_bodies_survive_records_of_every_size() -> Result<()> {
    let authority = Authority::new()?;
    let server = started(&authority, &[])?;
    round_trip(client(&server), "plain", &[1, 200_000]).await?;
    // Around a record, a read buffer, and the length from which plain text would use sendfile.
    let edges = [1, 16_000, 16_384, 17_000, 131_072, 250_000, 262_144, 4_000_000, 1, 4_000_000];
    let lengths = [&edges[..], &[1_000; 3_000], &edges].concat();
    round_trip(client(&server).tls(trusting(&authority)?), "secret", &lengths).await
}

#[tokio::test]
async fn a_client_checks_the_servers_authority_and_name() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let mut server = started(&authority, &[ENFORCING, "tls.protocols=TLSv1.2"])?;
    round_trip(client(&server).tls(trusting(&authority)?), "t", &[100_000]).await?;
    assert_denied(client(&server).tls(trusting(&stranger)?), "UnknownIssuer").await?;
    let misnamed = trusting(&authority)?.server_name("elsewhere.example");
    assert_denied(client(&server).tls(misnamed), "not valid for name").await?;

    // As `openssl req -x509` makes it: self-signed, and marked as an authority's.
    server.kill();
    server.settings.extend(stranger.own.server_settings());
    server.start()?;
    assert_denied(client(&server).tls(trusting(&stranger)?), "not valid for name").await?;
    let by_name = |authority| trusting(authority).map(|tls| tls.server_name("localhost"));
    assert_denied(client(&server).tls(by_name(&authority)?), "invalid peer certificate").await?;
    round_trip(client(&server).tls(by_name(&stranger)?), "t", &[1]).await
}

#[tokio::test]
async fn mutual_tls_lets_in_only_the_authoritys_clients_on_every_port() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let server = started(&authority, &[MUTUAL])?;
    let (member, outsider) = (authority.issue("member", &[])?, stranger.issue("outsider", &[])?);
    round_trip(client(&server).tls(presenting(&authority, &member)?), "t", &[1]).await?;
    for port in [server.ports.name_server, server.ports.broker, server.ports.broker - 2] {
        let address = format!("127.0.0.1:{port}");
        let mut plain = RawClient::connect(&address)?;
        plain.request(request::GET_BROKER_CLUSTER_INFO).finish(&[]);
        assert!(plain.next_frame()?.is_none());
        let there = |tls| Client::new(&address).timeout(Duration::from_secs(30)).tls(tls);
        assert_denied(there(trusting(&authority)?), "needs a client certificate").await?;
        assert_denied(there(presenting(&authority, &outsider)?), "does not accept").await?;
    }
    assert_mentions(&server.log(), &["it uses plain text"]);
    Ok(())
}

#[tokio::test]
async fn the_rust_client_signs_and_a_wrong_secret_is_not_tried_again() -> Result<()> {
    let authority = Authority::new()?;
    let server = started(&authority, &GUARDED)?;
    let member = client(&server).tls(presenting(&authority, &authority.issue("member", &[])?)?);
    round_trip(member.clone().credentials("operator", "a long secret"), "t", &[1, 1, 1, 100_000])
        .await?;
    for denied in [member.clone(), member.credentials("operator", "a guess")] {
        assert_denied(denied.clone(), "code 16").await?;
        let consumer = denied.consumer("g").subscribe("t", Filter::all()).stream().await;
        assert!(consumer.is_err_and(|error| error.is_denial()));
    }
    Ok(())
}

#[tokio::test]
async fn an_optional_certificate_is_still_checked() -> Result<()> {
    let (authority, stranger) = (Authority::new()?, Authority::new()?);
    let server = started(&authority, &["tls.server.need.client.auth=optional"])?;
    round_trip(client(&server).tls(trusting(&authority)?), "t", &[1]).await?;
    let outsider = presenting(&authority, &stranger.issue("outsider", &[])?)?;
    assert_denied(client(&server).tls(outsider), "does not accept").await
}

#[test]
fn replies_wait_for_a_slow_reader_and_a_stop_ends_the_stream_cleanly() -> Result<()> {
    const PULLS: usize = 12;
    let authority = Authority::new()?;
    let mut server = started(&authority, &[])?;
    let (address, body) = (server.ports.broker_address(), vec![7; 2 << 20]);
    let mut raw = RawClient::connect(&address)?;
    raw.send("t", 0, "", &body);
    raw.reply()?.success()?;
    raw.pull("t", 0, 0, |_| {});
    let pull = raw.output.clone();
    let record = raw.reply()?.success()?.body;

    let socket = TcpStream::connect(&address)?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut stream = StreamOwned::new(trusting(&authority)?.session(&address)?, socket);
    // Far more than the sockets hold, so the broker's writes stop within records.
    stream.write_all(&pull.repeat(PULLS))?;
    stream.flush()?;
    for _ in 0..PULLS {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut reply = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut reply)?;
        assert!(reply.ends_with(&record));
    }
    // Without the broker's close_notify, this would be an error.
    let reader = std::thread::spawn(move || stream.read(&mut [0]));
    assert!(server.terminate()?.success());
    assert_eq!(reader.join().unwrap()?, 0);
    Ok(())
}

#[test]
fn a_handshake_that_stalls_or_makes_no_sense_is_closed() -> Result<()> {
    let authority = Authority::new()?;
    let server = started(&authority, &[])?;
    // A hello that claims 60,000 bytes, in records of 1,000.
    let record =
        |start: &[u8]| [&[0x16, 3, 1, 0x03, 0xe8], start, &vec![0; 1_000 - start.len()]].concat();
    let endless = [record(&[1, 0, 0xea, 0x60]), record(&[]).repeat(40)].concat();
    for opening in [&endless[..], b"\x16 is not TLS", b"\x16\x03"] {
        let mut socket = TcpStream::connect(server.ports.broker_address())?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        socket.write_all(opening)?;
        let ended = socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(ended, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ended:?}");
    }
    assert_mentions(&server.log(), &["over 32 KiB"]);
    eventually("the stall is logged", || Ok(server.log().contains("stalled_handshakes=1")))
}
