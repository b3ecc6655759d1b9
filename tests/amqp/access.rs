//! Users, rights and certificates.

use anyhow::Result;
use kerolox_harness::{Authority, Server, run};

use crate::rig::{kerolox, python, started};

const GUARDED: [&str; 3] = [
    "authenticationEnabled=true",
    "authorizationEnabled=true",
    r#"initAuthenticationUser={"username":"root","password":"secret"}"#,
];

fn url_of_root(scheme: &str, server: &Server) -> String {
    format!("{scheme}://root:secret@{}/%2F", server.ports.amqp_address())
}

#[test]
fn only_users_log_in_with_tls_or_without() -> Result<()> {
    let authority = Authority::new()?;
    let [certificate, key] = authority.issue("broker", &["127.0.0.1"])?.server_settings();
    let server = started(&[&GUARDED[..], &[&certificate, &key]].concat())?;
    for scheme in ["amqp", "amqps"] {
        for step in ["round_trip", "strangers_are_refused"] {
            run(python("steps.py")
                .arg(url_of_root(scheme, &server))
                .arg(step)
                .env("SSL_CERT_FILE", &authority.own.certificate))?;
        }
    }
    Ok(())
}

#[test]
fn queues_and_exchanges_need_the_rights_of_a_topic_of_their_name() -> Result<()> {
    let server = started(&GUARDED)?;
    let password = tempfile::NamedTempFile::new()?;
    std::fs::write(&password, "theirs")?;
    let create = format!("user create alice --password-file {}", password.path().display());
    for arguments in [
        create.as_str(),
        "user grant alice Topic:outbox Pub",
        "user grant alice Topic:events Pub",
        "user grant alice Topic:inbox Sub",
        "user grant alice Topic:news Sub",
        "topic create Secrets",
    ] {
        run(kerolox(&server, arguments)
            .env("KEROLOX_USER", "root")
            .env("KEROLOX_SECRET", "secret"))?;
    }
    let url = url_of_root("amqp", &server);
    run(python("steps.py").arg(url).arg("rights_are_those_of_topics")).map(drop)
}
