//! Apache's own tool and Java client, with access control and TLS. `mqadmin/Tour.java` has the steps.

use std::process::Command;

use anyhow::Result;
use kerolox_harness::{Authority, JVM, classpath, compile_java, run, temporary_directory};

use crate::rig::{ROOT, guarded, secret_of};

#[test]
fn mqadmin_and_the_dashboards_requests_work_with_access_control_and_tls() -> Result<()> {
    let (authority, home) = (Authority::new()?, temporary_directory()?);
    let [certificate, key] = authority.issue("broker", &["127.0.0.1"])?.server_settings();
    let server = guarded(&[
        &certificate,
        &key,
        "tls.server.mode=enforcing",
        "transactionTimeOut=0",
        "messageDelayLevel=0s",
    ])?;
    std::fs::create_dir(home.path().join("conf"))?;
    std::fs::write(
        home.path().join("conf/tools.yml"),
        format!("accessKey: {ROOT}\nsecretKey: {}\n", secret_of(ROOT)),
    )?;
    let classes = compile_java(
        &["tests/admin/mqadmin"],
        &classpath("bench/apache", "5.5.1")?,
        &home.path().join("classes"),
    )?;
    let printed = run(Command::new(JVM[0])
        .args(&JVM[1..])
        .args(["-Dtls.enable=true", "-Dtls.test.mode.enable=false", "-Dtls.client.authServer=true"])
        .arg(format!("-Dtls.client.trustCertPath={}", authority.own.certificate.display()))
        .arg(format!("-Duser.home={}", home.path().display()))
        // Where a client with no name server would look for one is a public host.
        .arg("-Drocketmq.namesrv.domain=127.0.0.1")
        .args(["-cp", &classes, "Tour", &server.ports.broker_address(), &secret_of(ROOT)])
        .env("ROCKETMQ_HOME", home.path())
        .env("NAMESRV_ADDR", server.ports.name_server_address())
        .current_dir(home.path()))?;
    println!("{printed}");
    assert!(printed.ends_with("the tour is over\n"));
    Ok(())
}
