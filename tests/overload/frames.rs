//! Frames that are begun and never finished.

use std::net::Shutdown;
use std::time::Duration;

use anyhow::Result;

use crate::bystander::Bystander;
use crate::usage::{assert_peak_under, descriptors};
use crate::{broker, connect, eventually, offer, open_sockets, requests, take_turn};

#[test]
fn half_sent_frames_hold_bounded_memory_on_either_port() -> Result<()> {
    let _turn = take_turn()?;
    for (count, length) in [(150, 2 << 20), (1_500, 200 << 10)] {
        let server = broker(4_096, &[])?;
        let bystander = Bystander::start(&server)?;
        let frame = requests(&server, |client| client.send("t", 0, "", &vec![7; length]))?;
        let before = descriptors(&server)?;
        let mut stalled = open_sockets(&server.ports.broker_address(), count)?;
        stalled.extend(open_sockets(&server.ports.name_server_address(), count)?);
        offer(&stalled, &frame[..length])?;
        bystander.finish()?;
        assert_peak_under(&server, 256);

        // Peers that close only their sending side are let go too.
        stalled.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Write));
        eventually("they are closed", || Ok(descriptors(&server)? < before + 16))?;
    }
    Ok(())
}

#[test]
fn stalled_frames_give_way_to_one_that_is_sent_whole() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(4_096, &[])?;
    let (mut sender, body) = (connect(&server)?, vec![7; 4_000_000]);
    let frame = requests(&server, |client| client.send("t", 0, "", &body))?;
    let mut send = |length| {
        sender.send("t", 0, "", &body[..length]);
        sender.reply()?.success()
    };
    // A length alone claims nothing, however many send one.
    let lengths = open_sockets(&server.ports.broker_address(), 1_000)?;
    offer(&lengths, &frame[..100])?;
    send(body.len())?;
    assert!(!server.log().contains("stalled"));

    let stalled = open_sockets(&server.ports.broker_address(), 24)?;
    offer(&stalled, &frame[..500_000])?;
    send(100_000)?;
    send(body.len())?;
    eventually("it says so", || Ok(server.log().contains("closing stalled connections")))
}

/// To the broker, a peer that has vanished is a socket on which nothing more ever comes.
#[test]
#[ignore = "it waits for two minutes"]
fn half_open_connections_are_closed_whatever_they_were_doing() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(4_096, &[])?;
    let bystander = Bystander::start(&server)?;
    let send = requests(&server, |client| client.send("t", 0, "", b"last words"))?;
    let poll =
        requests(&server, |client| client.pull("bystander", 1, 0, |pull| pull.wait_ms = 20_000))?;
    let (before, mut vanished) = (descriptors(&server)?, Vec::new());
    for address in [server.ports.broker_address(), server.ports.name_server_address()] {
        for last_bytes in [&[], &send[..20], &send, &poll] {
            vanished.push(open_sockets(&address, 100)?);
            offer(&vanished[vanished.len() - 1], last_bytes)?;
        }
    }
    std::thread::sleep(Duration::from_secs(100));
    assert!(descriptors(&server)? > before + 700, "they were closed early");
    eventually("they are closed", || Ok(descriptors(&server)? < before + 16))?;
    bystander.finish()
}
