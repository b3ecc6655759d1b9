//! Sends that come faster than the disk takes them.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Result, ensure};
use kerolox_harness::{RawClient, Server};

use crate::bystander::Bystander;
use crate::usage::{assert_peak_under, descriptors};
use crate::{broker, connect, eventually, take_turn};

const SLOW_DISK: [&str; 2] = ["flushDiskType=SYNC_FLUSH", "mappedFileSizeCommitLog=4194304"];

/// Each message's body is its number, over and over.
fn body(number: u32, length: usize) -> Vec<u8> {
    number.to_be_bytes().repeat(length / 4)
}

/// `acknowledged` has each message's number and length, by its offset.
fn assert_stored(server: &Server, acknowledged: &BTreeMap<u64, (u32, usize)>) -> Result<()> {
    let (mut client, mut offset) = (connect(server)?, 0);
    while offset < acknowledged.len() as u64 {
        client.pull("bystander", 1, offset as i64, |_| {});
        for record in client.reply()?.success()?.records()? {
            let (number, length) = acknowledged[&offset];
            ensure!(record.body == body(number, length), "offset {offset} has another message");
            offset += 1;
        }
    }
    Ok(())
}

fn signal(server: &Server, name: &str) -> Result<()> {
    let command = format!("kill -s {name} {}", server.process_id()?);
    kerolox_harness::run(Command::new("sh").args(["-c", &command])).map(drop)
}

#[test]
fn a_flood_of_every_size_is_slowed_and_all_of_it_is_stored() -> Result<()> {
    const SENDERS: u32 = 150;
    const LENGTHS: [usize; 4] = [1_000, 64 << 10, 200 << 10, 3 << 20];
    let _turn = take_turn()?;
    let server = broker(4_096, &SLOW_DISK)?;
    let bystander = Bystander::start(&server)?;
    let flood = |sender: u32, mut client: RawClient| {
        let sent: Vec<_> = (sender * 4..).zip(LENGTHS).collect();
        for &(number, length) in &sent {
            client.send("bystander", 1, "", &body(number, length));
        }
        let acknowledge = |sent| Ok((client.reply()?.success()?.number("queueOffset")?, sent));
        sent.into_iter().map(acknowledge).collect::<Result<Vec<_>>>()
    };
    let clients = (0..SENDERS).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
    let start = |(sender, client)| std::thread::spawn(move || flood(sender, client));
    let mut acknowledged = BTreeMap::new();
    for thread in (0..).zip(clients).map(start).collect::<Vec<_>>() {
        acknowledged.extend(thread.join().expect("a sender does not panic")?);
    }
    assert_peak_under(&server, 320);
    assert_eq!(acknowledged.len(), SENDERS as usize * LENGTHS.len());
    assert_stored(&server, &acknowledged)?;
    bystander.finish()
}

#[test]
fn the_first_sends_of_new_connections_wait_for_the_disk_too() -> Result<()> {
    const LENGTH: usize = 56 << 10;
    let _turn = take_turn()?;
    let server = broker(20_000, &SLOW_DISK)?;
    let bystander = Bystander::start(&server)?;
    let before = descriptors(&server)?;
    let mut clients = (0..5_000).map(|_| connect(&server)).collect::<Result<Vec<_>>>()?;
    eventually("they are accepted", || Ok(descriptors(&server)? >= before + clients.len()))?;
    // The broker then finds them all at once, which no disk keeps up with.
    signal(&server, "STOP")?;
    for (number, client) in (0..).zip(&mut clients) {
        client.send("bystander", 1, "", &body(number, LENGTH));
        client.flush()?;
    }
    signal(&server, "CONT")?;
    let mut acknowledged = BTreeMap::new();
    for (number, client) in (0..).zip(&mut clients) {
        acknowledged.insert(client.reply()?.success()?.number("queueOffset")?, (number, LENGTH));
    }
    assert_peak_under(&server, 290);
    assert_eq!(acknowledged.len(), clients.len());
    assert_stored(&server, &acknowledged)?;
    bystander.finish()
}
