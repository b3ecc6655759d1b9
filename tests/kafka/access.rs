//! Users, rights and certificates.

use anyhow::Result;
use kerolox_harness::{Authority, Server, eventually, run, side_by_side};
use kerolox_loadgen::kafka::{Batch, Connection, Fields};

use crate::rig::{bootstrap, java, kerolox, python, started};

const GUARDED: [&str; 3] = [
    "authenticationEnabled=true",
    "authorizationEnabled=true",
    r#"initAuthenticationUser={"username":"root","password":"secret"}"#,
];

fn as_root(server: &Server, arguments: &str) -> Result<String> {
    run(kerolox(server, arguments).env("KEROLOX_USER", "root").env("KEROLOX_SECRET", "secret"))
}

/// With the error code.
fn log_in(server: &Server, user: &str, password: &str) -> Result<(Connection, Option<i16>)> {
    let (mut connection, said) =
        (Connection::open(&server.ports.kafka_address())?, format!("\0{user}\0{password}"));
    connection.call(Fields::of(17, 1).text("PLAIN"))?;
    let code =
        connection.call(Fields::of(36, 0).i32(said.len() as i32).raw(said.as_bytes()))?.i16();
    Ok((connection, code))
}

#[test]
fn clients_log_in_with_each_mechanism_over_tls() -> Result<()> {
    let authority = Authority::new()?;
    let [certificate, key] = authority.issue("broker", &["127.0.0.1"])?.server_settings();
    let server = started(&[&GUARDED[..], &[&certificate, &key]].concat())?;
    let (bootstrap, trusted) =
        (bootstrap(&server), authority.own.certificate.display().to_string());
    let with_java = |mechanism: &str, module: &str, password: &str| {
        let mut command = java("Greeting")?;
        command.args([&bootstrap, "security.protocol=SASL_SSL", "ssl.truststore.type=PEM"]);
        command.args([
            format!("ssl.truststore.location={trusted}"),
            format!("sasl.mechanism={mechanism}"),
        ]);
        command.arg(format!("sasl.jaas.config=org.apache.kafka.common.security.{module}LoginModule required username=\"root\" password=\"{password}\";"));
        Ok(command)
    };
    let mut confluent = python("confluent.py");
    confluent.args([
        &bootstrap,
        "security.protocol=SASL_SSL",
        &format!("ssl.ca.location={trusted}"),
    ]);
    confluent.args(["sasl.mechanism=SCRAM-SHA-256", "sasl.username=root", "sasl.password=secret"]);
    let cases: [(Result<_>, _); 4] = [
        (with_java("PLAIN", "plain.Plain", "secret"), "welcome"),
        (with_java("SCRAM-SHA-512", "scram.Scram", "secret"), "welcome"),
        (with_java("SCRAM-SHA-256", "scram.Scram", "a guess"), "password is wrong"),
        (Ok(confluent), ""),
    ];
    side_by_side(cases, |(command, expected)| {
        run(&mut command?).map(|said| assert!(said.contains(expected), "{said}"))
    })
}

#[test]
fn a_stranger_can_do_nothing_and_a_user_only_what_is_granted() -> Result<()> {
    let server = started(&GUARDED)?;
    let password = tempfile::NamedTempFile::new()?;
    std::fs::write(&password, "theirs")?;
    as_root(&server, &format!("user create alice --password-file {}", password.path().display()))?;
    ["topic create own", "topic create other", "group create g", "user grant alice Topic:own Pub"]
        .iter()
        .try_for_each(|it| as_root(&server, it).map(drop))?;
    let (address, batch) = (server.ports.kafka_address(), Batch::of([&b"m"[..]]).encode());
    for key in (0..70).filter(|key| ![17, 18, 36].contains(key)) {
        let is_answered = |version| {
            Connection::open(&address).unwrap().call(Fields::of(key, version).raw(&[0; 64])).is_ok()
        };
        assert!(!(0..5).any(is_answered), "request {key}");
    }
    assert!(Connection::open(&address)?.produce("own", &batch).is_err());
    let (mut guesser, code) = log_in(&server, "alice", "a guess")?;
    assert_eq!((code, guesser.produce("own", &batch).is_ok()), (Some(58), false));

    let (mut alice, _) = log_in(&server, "alice", "theirs")?;
    assert_eq!([alice.produce("own", &batch)?.0, alice.produce("other", &batch)?.0], [0, 29]);
    assert_eq!(
        [alice.fetch("own", &[0], (0, 0))?[0].code, alice.create_topic("new", 1, &[])?],
        [29, 29]
    );
    assert!(alice.start_producer(Some(("id", 1_000)))?.is_none());
    let (topic, group) = (
        |key, version| Fields::of(key, version).i32(1),
        |key, version| Fields::of(key, version).text("g"),
    );
    // Each with how far into its reply the code is.
    let refused = [
        (topic(20, 1).text("own").i32(0), 13, 29),
        (topic(21, 0).text("own").i32(1).i32(0).i64(1).i32(0), 29, 29),
        (topic(37, 0).text("own").i32(99).i32(-1).i32(0).raw(&[0]), 13, 29),
        (topic(33, 0).raw(&[2]).text("own").i32(0).raw(&[0]), 8, 29),
        (topic(32, 1).raw(&[2]).text("other").i32(-1).raw(&[0]), 8, 29),
        (topic(15, 0).text("g"), 4, 30),
        (topic(42, 0).text("g"), 11, 30),
        (group(11, 0).i32(10_000).text("").text("consumer").i32(0), 0, 30),
        (group(12, 0).i32(1).text("m"), 0, 30),
        (group(13, 0).text("m"), 0, 30),
        (group(14, 0).i32(1).text("m").i32(0), 0, 30),
        (
            group(8, 2).i32(-1).text("").i64(-1).i32(1).text("own").i32(1).i32(0).i64(1).text(""),
            17,
            30,
        ),
        (group(9, 2).i32(-1), 4, 30),
        (group(47, 0).i32(0), 0, 30),
    ];
    for (number, (request, at, expected)) in refused.into_iter().enumerate() {
        let mut reply = alice.call(request)?;
        assert_eq!(reply.bytes(at).and(reply.i16()), Some(expected), "case {number}");
    }
    as_root(&server, "user grant alice Topic:own Pub,Sub")?;
    assert_eq!(alice.fetch("own", &[0], (0, 0))?[0].batches.len(), 1);
    as_root(&server, "user delete alice --yes")?;
    assert!(alice.produce("own", &batch).is_err());
    Ok(())
}

#[test]
fn guessing_is_held_back_for_a_moment_and_spares_those_who_are_logged_in() -> Result<()> {
    let server = started(&GUARDED)?;
    let (mut root, _) = log_in(&server, "root", "secret")?;
    // A client that is held back is hung up on, since an error would be final.
    let code = |password| log_in(&server, "root", password).ok().map(|(_, code)| code);
    let mut guesses = 0;
    while let Some(answer) = code("secret") {
        guesses += 1;
        assert!(answer == Some(0) && code("a guess") != Some(Some(0)) && guesses < 5_000);
    }
    assert!(guesses >= 100, "it took only {guesses} guesses");
    assert_eq!(root.create_topic("t", 1, &[])?, 0);
    eventually("the right password works again", || Ok(code("secret") == Some(Some(0))))
}
