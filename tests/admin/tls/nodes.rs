//! A node's own connections: to name servers, and from a slave to its master.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use kerolox_client::Tls;
use kerolox_harness::{Authority, RawClient, Server, eventually};
use kerolox_tls::rustls::StreamOwned;
use kerolox_wire::Decoder;

use super::{MUTUAL, presenting, server_of, started, trusting};

/// It finds the master through the master's name server.
fn slave_of(master: &Server, mut slave: Server) -> Result<Server> {
    slave
        .settings
        .extend(["brokerRole=SLAVE", "brokerId=1", "brokerName=broker-a"].map(Into::into));
    slave.settings.push(format!("namesrvAddr={}", master.ports.name_server_address()));
    slave.start()?;
    eventually("the slave is in sync", || Ok(master.in_sync_replicas() == Some(2)))?;
    Ok(slave)
}

/// Makes the requests that `write` does, and returns the first reply's body if it is a success.
fn call(server: &Server, tls: &Tls, write: impl FnOnce(&mut RawClient)) -> Result<Vec<u8>> {
    let address = server.ports.broker_address();
    let mut raw = RawClient::connect(&address)?;
    write(&mut raw);
    let socket = TcpStream::connect(&address)?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut stream = StreamOwned::new(tls.session(&address)?, socket);
    stream.write_all(&raw.output)?;
    let mut reply = vec![0; 4];
    stream.read_exact(&mut reply)?;
    reply.resize(kerolox_wire::frame_length(&reply)?.unwrap(), 0);
    stream.read_exact(&mut reply[4..])?;
    let mut decoder = Decoder::default();
    let reply = decoder.decode(&reply)?.unwrap();
    anyhow::ensure!(reply.is_success(), "{}", reply.remark_text());
    Ok(reply.body.to_vec())
}

#[test]
fn a_slave_registers_and_relays_over_mutual_tls() -> Result<()> {
    let authority = Authority::new()?;
    let master = started(&authority, &[MUTUAL, "brokerRole=SYNC_MASTER"])?;
    let slave = slave_of(&master, server_of(&authority, "slave", &[MUTUAL])?)?;
    let member = presenting(&authority, &authority.issue("member", &[])?)?;
    let mut body = vec![0; 3 << 20];
    fastrand::fill(&mut body);
    call(&slave, &member, |raw| raw.send("t", 0, "", &body))?;
    let record = call(&master, &member, |raw| raw.pull("t", 0, 0, |_| {}))?;
    assert!(kerolox_wire::record::iter(&record).next().flatten().unwrap().body == body);
    Ok(())
}

#[test]
fn a_slave_does_not_relay_tls_to_a_master_that_it_cannot_trust() -> Result<()> {
    let (masters, slaves) = (Authority::new()?, Authority::new()?);
    let master = started(&masters, &["brokerRole=SYNC_MASTER"])?;
    let slave = slave_of(&master, server_of(&slaves, "slave", &[])?)?;
    assert!(call(&slave, &trusting(&slaves)?, |raw| raw.send("t", 0, "", b"secret")).is_err());
    eventually("the slave says why", || Ok(slave.log().contains("UnknownIssuer")))?;

    // The master does take plain text, and has had nothing else.
    let mut plain = RawClient::connect(&slave.ports.broker_address())?;
    plain.send("t", 0, "", b"plain");
    assert_eq!(plain.reply()?.success()?.number("queueOffset")?, 0);
    Ok(())
}
