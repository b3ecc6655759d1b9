//! Frames that are begun and never finished.

use std::net::Shutdown;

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

        // Peers that send no more, but never close, are let go too.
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
