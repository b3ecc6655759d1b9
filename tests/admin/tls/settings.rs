//! The `tls.*` keys, and the files that they name.

use std::fs;

use anyhow::Result;
use kerolox_harness::{Authority, Server, assert_mentions, complaint};

use super::{ENFORCING, MUTUAL, client, round_trip, server_of, trusting};
use crate::KEROLOX;

#[test]
fn what_would_leave_a_port_more_open_than_was_meant_stops_the_start() -> Result<()> {
    let bare = Server::new(&[KEROLOX], &[])?;
    for setting in [ENFORCING, MUTUAL, "useTLS=true", "tls.server.keyPath=key.pem"] {
        assert_mentions(&complaint(bare.command().arg(setting))?, &["tls.server.certPath"]);
    }
    let authority = Authority::new()?;
    let server = server_of(&authority, "server", &[])?;
    for (settings, reason) in [
        (&[MUTUAL, "tls.server.mode=permissive"][..], "plain text would get round it"),
        (&[MUTUAL, "tls.server.mode=disabled"], "other than disabled"),
        (&[MUTUAL, "tls.server.trustCertPath="], "needs tls.server.trustCertPath"),
        (&["tls.server.authClient=true"], "checks nobody"),
        (&["tls.server.Mode=enforcing"], "not a TLS setting"),
        (&["tls.test.mode.enable=true"], "no certificate is made up"),
        (&["tls.config.file=tls.properties"], "Copy its keys"),
        (&["tls.ciphers=TLS_AES_256_GCM_SHA384"], "ciphers are fixed"),
        (&["tls.protocols=TLSv1.2,TLSv1.1"], "TLSv1.2 or TLSv1.3"),
        (&["tls.client.serverName=two words"], "not a host name"),
    ] {
        assert_mentions(&complaint(server.command().args(settings))?, &[reason]);
    }
    Ok(())
}

#[test]
fn a_file_that_will_not_do_is_named_with_the_cause() -> Result<()> {
    let authority = Authority::new()?;
    let (server, other) = (server_of(&authority, "server", &[])?, authority.issue("other", &[])?);
    let (certificate, key) =
        (fs::read_to_string(&other.certificate)?, fs::read_to_string(&other.key)?);
    let utf_16 = Vec::from_iter(certificate.encode_utf16().flat_map(u16::to_le_bytes));
    let path = other.key.with_file_name("flawed");
    for (setting, content, cause) in [
        ("keyPath", key.clone().into_bytes(), "is not the key of"),
        ("keyPath", key.replace("PRIVATE", "ENCRYPTED PRIVATE").into(), "encrypted key"),
        ("keyPath", certificate.clone().into(), "BEGIN PRIVATE KEY"),
        ("certPath", utf_16, "PEM in ASCII or UTF-8"),
        ("certPath", certificate[..200].into(), "cut short"),
        ("certPath", certificate.replacen("MII", "M!I", 1).into(), "damaged"),
        ("certPath", vec![b'\n'; 2 << 20], "over 1 MiB"),
    ] {
        fs::write(&path, content)?;
        let setting = format!("tls.server.{setting}={}", path.display());
        assert_mentions(&complaint(server.command().arg(setting))?, &["flawed", cause]);
    }
    Ok(())
}

#[tokio::test]
async fn one_file_as_windows_saves_it_can_hold_both_key_and_certificate() -> Result<()> {
    let authority = Authority::new()?;
    let mut identity = authority.issue("server", &["127.0.0.1"])?;
    let both = fs::read_to_string(&identity.key)? + &fs::read_to_string(&identity.certificate)?;
    fs::write(&identity.key, format!("\u{feff}{}", both.replace('\n', " \r\n  ")))?;
    identity.certificate.clone_from(&identity.key);
    // With no authority to trust, it knows its own name server by the certificate.
    let mut server = Server::new(&[KEROLOX], &["cores=1", ENFORCING])?;
    server.settings.extend(identity.server_settings());
    server.start()?;
    round_trip(client(&server).tls(trusting(&authority)?), "t", &[1]).await
}
