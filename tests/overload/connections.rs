//! Many connections, too many, and many that come and go.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::Result;
use kerolox_harness::{RawClient, Server};
use kerolox_wire::code::request;

use crate::bystander::{self, Bystander};
use crate::usage::{anonymous_mib, assert_peak_under, descriptors};
use crate::{PATIENCE, broker, connect, eventually, open_sockets, requests, take_turn};

fn serves_a_new_connection(server: &Server) -> Result<bool> {
    Ok(bystander::round(&mut connect(server)?).is_ok())
}

#[test]
fn ten_thousand_silent_connections_cost_little_and_each_is_served() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(20_000, &["cores=2"])?;
    let bystander = Bystander::start(&server)?;
    let mut clients = (0..10_000).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
    for client in &mut clients {
        client.send("bystander", 1, "", b"small");
        client.flush()?;
    }
    for client in &mut clients {
        client.reply()?.success()?;
    }
    assert_peak_under(&server, 160);
    bystander.finish()
}

#[test]
fn a_connection_that_falls_quiet_gives_its_buffers_back() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(4_096, &[])?;
    let mut client = connect(&server)?;
    client.send("t", 0, "", &[7; 120_000]);
    client.reply()?.success()?;
    client.pull("t", 0, 0, |_| {});
    let handle = client.reply()?.success()?.records()?[0].handle.to_string();
    let (before_mib, escapes) = (anonymous_mib(&server)?, "x".repeat(100_000) + "\x01");
    let mut clients = (0..1_000).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
    for client in &mut clients {
        let fields = [("offset", handle.as_str()), ("padding", &escapes)];
        client.call(request::VIEW_MESSAGE_BY_ID, &fields, b"")?.success()?;
    }
    eventually("its memory is back down", || {
        // The allocator returns memory only while it is in use.
        bystander::round(&mut client)?;
        Ok(anonymous_mib(&server)? < before_mib + 64)
    })
}

#[test]
fn a_reconnect_storm_leaves_nothing_behind() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(4_096, &["cores=2"])?;
    let bystander = Bystander::start(&server)?;
    let last_words = [
        Vec::new(),
        requests(&server, |client| client.send("bystander", 1, "", b"small"))?,
        requests(&server, |client| client.send("bystander", 1, "", &[7; 60_000]))?[..30_000].into(),
        requests(&server, |client| client.pull("bystander", 2, 0, |pull| pull.wait_ms = 60_000))?,
        requests(&server, |client| {
            let member = br#"{"clientID":"c","consumerDataSet":[{"groupName":"raw"}]}"#;
            client.request(request::HEART_BEAT).finish(member);
        })?,
    ];
    let addresses = [server.ports.broker_address(), server.ports.name_server_address()];
    let (before, before_mib) = (descriptors(&server)?, anonymous_mib(&server)?);
    for _ in 0..20 {
        for address in &addresses {
            for (mut socket, words) in
                open_sockets(address, 250)?.iter().zip(last_words.iter().cycle())
            {
                socket.write_all(words)?;
            }
            // Once this is answered, all that came before it have been accepted.
            RawClient::connect(address)?.call(9_999, &[], b"")?;
        }
    }
    // The store may have opened a few files meanwhile.
    eventually("its descriptors are closed", || Ok(descriptors(&server)? < before + 16))?;
    eventually("its memory is back down", || Ok(anonymous_mib(&server)? < before_mib + 32))?;
    bystander.finish()
}

#[test]
fn past_the_limit_a_connection_is_closed_at_once_and_the_store_goes_on() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(512, &["cores=2", "mappedFileSizeCommitLog=1048576"])?;
    let (bystander, mut sender) = (Bystander::start(&server)?, connect(&server)?);
    let crowd = open_sockets(&server.ports.broker_address(), 600)?;
    let assert_closed = |mut socket: &TcpStream| {
        socket.set_read_timeout(Some(PATIENCE))?;
        assert_eq!(socket.read(&mut [0])?, 0);
        anyhow::Ok(())
    };
    crowd[400..].iter().try_for_each(assert_closed)?;
    assert_closed(&TcpStream::connect(server.ports.name_server_address())?)?;
    // These need new segment files.
    for _ in 0..8 {
        sender.send("bystander", 1, "", &[7; 600_000]);
        sender.reply()?.success()?;
    }
    assert_eq!(server.log().matches("refusing connections").count(), 1);
    drop(crowd);
    eventually("there is room again", || serves_a_new_connection(&server))?;
    bystander.finish()
}

#[test]
fn accepting_resumes_after_descriptors_run_out() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(4_096, &[])?;
    let bystander = Bystander::start(&server)?;
    // Far below what the limit on connections was worked out from.
    let lowered = format!("--nofile={}:", descriptors(&server)? + 20);
    let process = format!("--pid={}", server.process_id()?);
    kerolox_harness::run(Command::new("prlimit").args([process, lowered]))?;
    let crowd = open_sockets(&server.ports.broker_address(), 200)?;
    eventually("accepting fails", || Ok(server.log().contains("cannot accept")))?;
    bystander.finish()?;
    drop(crowd);
    assert!(serves_a_new_connection(&server)?);
    assert_eq!(server.log().matches("cannot accept").count(), 1);
    Ok(())
}
