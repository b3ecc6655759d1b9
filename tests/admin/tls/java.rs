//! Apache's own client, with its own ACL hook.

use std::process::Command;

use anyhow::Result;
use kerolox_harness::{
    Authority, JVM, assert_mentions, classpath, compile_java, run, temporary_directory,
};

use super::{GUARDED, started};

const EXPECTED: [&str; 6] = [
    "usual port: read back",
    "vip port: read back",
    "wrong-secret: refused with code 16",
    "plain-text: refused",
    "wrong-authority: refused",
    "no-certificate: refused",
];

fn check(release: &str, headers: &str) -> Result<()> {
    let (authority, stranger, home) =
        (Authority::new()?, Authority::new()?, temporary_directory()?);
    let (server, member) = (started(&authority, &GUARDED)?, authority.issue("member", &[])?);
    let jars = classpath("tests/clients/java", release)?;
    let classes = compile_java(&["tests/admin/java"], &jars, home.path())?;
    let paths = [
        ("user.home", home.path()),
        ("tls.client.trustCertPath", &authority.own.certificate),
        ("tls.client.certPath", &member.certificate),
        ("tls.client.keyPath", &member.key),
    ];
    let printed = run(Command::new(JVM[0])
        .args(&JVM[1..])
        .args(["-Dtls.test.mode.enable=false", "-Dtls.client.authServer=true"])
        // Where a client with no name server would look for one is a public host.
        .arg("-Drocketmq.namesrv.domain=127.0.0.1")
        .arg(format!("-Drocketmq.serialize.type={headers}"))
        .args(paths.map(|(key, path)| format!("-D{key}={}", path.display())))
        .args(["-cp", &classes, "Secure", &server.ports.name_server_address()])
        .args(["orders", "operator", "a long secret"])
        .arg(&stranger.own.certificate))?;
    assert_mentions(&printed, &EXPECTED);
    Ok(())
}

#[test]
fn java_5_signs_over_mutual_tls() -> Result<()> {
    check("5.5.1", "ROCKETMQ")
}

#[test]
fn java_4_signs_over_mutual_tls() -> Result<()> {
    check("4.9.8", "JSON")
}
