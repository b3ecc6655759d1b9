//! Routes, from the name server in the process and from one outside it.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::{Ports, Process, RawClient};
use kerolox_wire::body::{self, BrokerData, Route};
use kerolox_wire::code::request;

use crate::{KEROLOX, broker, connect, eventually};

fn master_of(topic: &str, name_server: &str) -> Result<Option<String>> {
    let reply = RawClient::connect(name_server)?.call(
        request::GET_ROUTEINFO_BY_TOPIC,
        &[("topic", topic)],
        b"",
    )?;
    let route = reply.success().ok().map(|reply| body::decode::<Route>(&reply.body)).transpose()?;
    Ok(route.and_then(|route| route.master_address("broker-a").map(str::to_owned)))
}

fn name_server(ports: &Ports) -> Result<Process> {
    let process = Process::spawn(
        Command::new(KEROLOX).args(["namesrv", &format!("listenPort={}", ports.name_server)]),
    )?;
    process.wait_for_line("Kerolox is ready", Duration::from_secs(60))?;
    Ok(process)
}

#[test]
fn a_broker_keeps_an_outside_name_server_told_whichever_starts_first() -> Result<()> {
    let outside = Ports::reserve()?;
    let address = outside.name_server_address();
    let mut server =
        broker(&[&format!("namesrvAddr={address}"), "namesrvListenPort=", "brokerName=broker-a"])?;
    let mut client = connect(&server)?;
    client.send("t", 0, "", b"body");
    client.reply()?.success()?;
    let listed = || Ok(master_of("t", &address)? == Some(server.ports.broker_address()));

    let mut first = name_server(&outside)?;
    eventually("the broker registers", listed)?;
    assert!(first.terminate(Duration::from_secs(60))?.success());
    let _second = name_server(&outside)?;
    eventually("the broker registers again", listed)?;

    let topic = [("topic", "new"), ("readQueueNums", "1"), ("writeQueueNums", "1"), ("perm", "6")];
    client.call(request::UPDATE_AND_CREATE_TOPIC, &topic, b"")?.success()?;
    assert!(master_of("new", &address)?.is_some());
    server.kill();
    eventually("the route goes", || Ok(master_of("t", &address)?.is_none()))
}

#[test]
fn on_every_interface_each_client_gets_the_address_that_it_used() -> Result<()> {
    let server = broker(&["bindAddress=0.0.0.0", "allowAnonymous=true"])?;
    for ip in ["127.0.0.1", "127.0.0.9"] {
        let given = master_of("DefaultCluster", &format!("{ip}:{}", server.ports.name_server))?;
        assert_eq!(given, Some(format!("{ip}:{}", server.ports.broker)));
    }
    Ok(())
}

#[test]
fn by_default_only_one_loopback_address_is_served() -> Result<()> {
    let server = broker(&[])?;
    for port in [server.ports.name_server, server.ports.broker, server.ports.broker - 2] {
        RawClient::connect(&format!("127.0.0.1:{port}"))?;
        assert!(RawClient::connect(&format!("127.0.0.9:{port}")).is_err());
    }
    Ok(())
}

#[test]
fn broker_ip_may_be_a_host_name() -> Result<()> {
    let server = broker(&["brokerIP1=localhost"])?;
    let given = master_of("broker-a", &server.ports.name_server_address())?.unwrap();
    assert_eq!(given, format!("localhost:{}", server.ports.broker));
    let mut client = RawClient::connect(&given)?;
    client.send("t", 0, "", b"body");
    assert!(
        client.reply()?.fields["msgId"]
            .starts_with(&format!("7F000001{:08X}", server.ports.broker))
    );
    Ok(())
}

#[test]
fn an_apache_broker_is_told_its_replicas_and_always_to_register() -> Result<()> {
    let server = broker(&[])?;
    let (address, mut client) =
        (server.ports.broker_address(), RawClient::connect(&server.ports.name_server_address())?);
    let own = [("brokerName", "broker-a"), ("brokerAddr", &address)];
    let reply = client.call(request::QUERY_DATA_VERSION, &own, b"")?.success()?;
    assert_eq!(reply.fields["changed"], "true");
    for (name, replicas) in [("broker-a", [(0, address.clone())].into()), ("other", [].into())] {
        let reply = client.call(request::GET_BROKER_MEMBER_GROUP, &[("brokerName", name)], b"")?;
        let groups: BTreeMap<String, BrokerData> = body::decode(&reply.success()?.body)?;
        assert_eq!(groups["brokerMemberGroup"].broker_addrs, replicas);
    }
    Ok(())
}
