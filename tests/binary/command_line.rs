//! `kerolox send` and `kerolox consume`.

use std::io::{Read, Seek, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::{Ports, Process, Server, complaint_with, run};

use crate::{KEROLOX, assert_mentions, broker, connect};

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

#[test]
fn consuming_outlasts_a_reader_that_pauses_for_longer_than_a_request_may_take() -> Result<()> {
    let server = broker(&[])?;
    let mut client = connect(&server)?;
    for queue in (0..4).cycle().take(2_000) {
        client.send("t", queue, "", &[b'x'; 999]);
    }
    (0..2_000).try_for_each(|_| client.reply()?.success().map(drop))?;
    let mut consumer = kerolox(&server, &["consume", "t"]).stdout(Stdio::piped()).spawn()?;
    let mut output = consumer.stdout.take().expect("it is piped");
    // Into the second queue's first batch, when the first has asked for more.
    output.read_exact(&mut [0; 300_000])?;
    std::thread::sleep(Duration::from_secs(4));
    assert_eq!(std::io::copy(&mut output, &mut std::io::sink())?, 1_700_000);
    assert!(consumer.wait()?.success());
    Ok(())
}

#[test]
fn printing_settings_to_a_closed_pipe_is_no_crash() -> Result<()> {
    let (_, closed) = std::io::pipe()?;
    let status = Command::new(KEROLOX).args(["serve", "--print"]).stdout(closed).status()?;
    assert!(status.code().is_some_and(|code| code < 2), "{status}");
    Ok(())
}
