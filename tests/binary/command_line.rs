//! `kerolox send` and `kerolox consume`.

use std::io::{Seek, Write};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::{Ports, Process, Server, complaint_with, run};

use crate::{KEROLOX, assert_mentions, broker};

fn kerolox(server: &Server, arguments: &[&str]) -> Command {
    let mut command = Command::new(KEROLOX);
    command.args(arguments).env("NAMESRV_ADDR", server.ports.name_server_address());
    command
}

#[test]
fn what_is_sent_is_consumed_in_order_by_tag_and_once_by_a_group() -> Result<()> {
    let server = broker(&[])?;
    let consume =
        |arguments: &[&str]| run(kerolox(&server, &["consume", "orders"]).args(arguments));
    let sent = run(&mut kerolox(
        &server,
        &["send", "orders", "one", "二", "--tag", "paid", "--key", "k"],
    ))?;
    assert_mentions(&sent, &["orders queue 0 at offset 0", "offset 1"]);
    assert_eq!(consume(&["--group", "billing"])?, "one\n二\n");

    let lines: String = (0..3_000).map(|n| format!("{n} {}\n", "x".repeat(n % 300))).collect();
    let mut input = tempfile::tempfile()?;
    write!(input, "{}\nlast", lines.replace('\n', "\r\n"))?;
    input.rewind()?;
    assert_eq!(run(kerolox(&server, &["send", "orders"]).stdin(input))?.lines().count(), 3_001);
    assert!(consume(&["--group", "billing"])? == format!("{lines}last\n"));
    assert_eq!(consume(&["--group", "billing"])?, "");
    assert_eq!(consume(&["--from-end"])?, "");
    assert_eq!(consume(&["--tags", "paid || other"])?, "one\n二\n");
    assert_mentions(
        &consume(&["--tags", "paid", "--verbose"])?,
        &["queue 0 offset 1", r#""KEYS": "k""#],
    );
    Ok(())
}

#[test]
fn following_prints_what_arrives() -> Result<()> {
    let server = broker(&["autoCreateSubscriptionGroup=false"])?;
    run(&mut kerolox(&server, &["send", "orders", "before"]))?;
    let follower = Process::spawn(&mut kerolox(&server, &["consume", "orders", "--follow"]))?;
    follower.wait_for_line("before", Duration::from_secs(10))?;
    run(&mut kerolox(&server, &["send", "orders", "after", "--queue", "3"]))?;
    follower.wait_for_line("after", Duration::from_secs(10)).map(drop)
}

#[test]
fn failures_say_what_is_wrong() -> Result<()> {
    let (server, unused) = (broker(&["autoCreateTopicEnable=false"])?, Ports::reserve()?);
    let nowhere = unused.name_server_address();
    let cases: [(&[&str], i32, &str); 4] = [
        (&["consume", "missing"], 3, "no broker has the topic missing"),
        (&["send", "missing", "body"], 3, "no broker has the topic missing"),
        (&["send", "a.b", "body"], 1, "topic name"),
        (&["send", "t", "body", "-n", &nowhere], 5, "cannot connect"),
    ];
    for (arguments, code, reason) in cases {
        assert_mentions(&complaint_with(code, &mut kerolox(&server, arguments))?, &[reason]);
    }
    Ok(())
}
