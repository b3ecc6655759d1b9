//! Clients that ask for messages and never read them.

use anyhow::Result;
use kerolox_wire::code::{request, response};

use crate::bystander::Bystander;
use crate::usage::assert_peak_under;
use crate::{broker, connect, eventually, offer, open_sockets, requests, take_turn};

#[test]
fn readers_that_never_read_hold_bounded_memory_and_are_closed() -> Result<()> {
    let _turn = take_turn()?;
    let server = broker(4_096, &[])?;
    let (bystander, mut healthy) = (Bystander::start(&server)?, connect(&server)?);
    healthy.send("t", 0, "", &vec![7; 250_000]);
    healthy.reply()?.success()?;
    let mut read = || {
        healthy.pull("t", 0, 0, |_| {});
        healthy.reply()
    };
    let handle = read()?.success()?.records()?[0].handle.to_string();
    // A pull's reply shares the cache's bytes, and a look-up's is a copy.
    let greedy = requests(&server, |client| {
        for _ in 0..30 {
            client.pull("t", 0, 0, |_| {});
            client.request(request::VIEW_MESSAGE_BY_ID).text("offset", &handle).finish(&[]);
        }
    })?;
    let stuck = open_sockets(&server.ports.broker_address(), 100)?;
    for _ in 0..4 {
        offer(&stuck, &greedy)?;
        assert_eq!(read()?.head.code, response::SUCCESS);
    }
    eventually("some are closed", || {
        assert_eq!(read()?.head.code, response::SUCCESS);
        assert_peak_under(&server, 200);
        Ok(server.log().contains("closing stalled connections"))
    })?;
    assert!(stuck.iter().any(|socket| socket.take_error().is_ok_and(|reset| reset.is_some())));
    bystander.finish()
}
