//! Brokers that freeze, restart and fail over under a running producer and consumer.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use kerolox_client::{Client, Producer};
use kerolox_harness::{RawClient, Server, Signal, Trio};
use tokio::task::block_in_place;

use crate::rig::{
    Calls, KEROLOX, Site, TIMEOUT, number, numbered, runtime, send_all, subscriber, until,
    within_time,
};

/// Sends numbers until ten have been acknowledged, and waits until the consumer has had those.
struct Traffic {
    topic: &'static str,
    producer: Producer,
    calls: Calls,
    sent: u32,
}

impl Traffic {
    async fn start(client: &Client, topic: &'static str) -> Result<Self> {
        let calls = Calls::of(subscriber(client, topic)).await?;
        let mut traffic = Self { topic, producer: client.producer().build(), calls, sent: 0 };
        traffic.goes_on().await.map(|_| traffic)
    }

    /// Returns how many sends failed for good.
    async fn goes_on(&mut self) -> Result<u32> {
        let (mut awaited, mut failures) = (BTreeSet::new(), 0);
        while awaited.len() < 10 {
            self.sent += 1;
            match self.producer.send(numbered(self.topic, self.sent)).await {
                Ok(_) => _ = awaited.insert(self.sent),
                Err(_) => failures += 1,
            }
        }
        while !awaited.is_empty() {
            awaited.remove(&number(&self.calls.next().await?));
        }
        Ok(failures)
    }
}

pub async fn a_frozen_broker_is_passed_over(site: &Site) -> Result<()> {
    let (topic, client) = ("spread", Client::new(&site.name_server()));
    let producer = client.producer().build();
    producer.send(numbered(topic, 0)).await?;
    let settings = [
        "brokerName=other",
        "namesrvListenPort=",
        "cores=1",
        &format!("namesrvAddr={}", site.name_server()),
    ];
    let mut other = Server::started(&[KEROLOX], &settings)?;
    let mut raw = RawClient::connect(&other.ports.broker_address())?;
    raw.send(topic, 0, "", b"0");
    raw.reply()?.success()?;
    let brokers = async || {
        BTreeSet::from_iter(
            client.writable_queues(topic).await.into_iter().flatten().map(|it| it.broker),
        )
        .len()
    };
    until(async || brokers().await == 2).await;

    let key_of_other = |sent| numbered(topic, sent).ordered_by(4);
    let impatient = client.producer().retries(0).build();
    impatient.send(key_of_other(0)).await?;

    // It stays in the routes.
    other.set_frozen(true)?;
    for sent in 0..200 {
        ensure!(&*producer.send(numbered(topic, sent)).await?.queue.broker != "other");
    }
    let unanswered = impatient.enqueue(key_of_other(1)).await?;
    tokio::time::sleep(TIMEOUT / 40).await;
    let behind_it = impatient.enqueue(key_of_other(2)).await?;
    ensure!(unanswered.await.is_err_and(|it| it.may_have_been_stored));
    ensure!(behind_it.await.is_err_and(|it| !it.may_have_been_stored));
    other.kill();
    until(async || brokers().await == 1).await;
    Ok(())
}

pub async fn a_restart_loses_nothing(site: &mut Site) -> Result<()> {
    let client = Client::new(&site.name_server());
    let mut traffic = Traffic::start(&client, "restarted").await?;
    let backlog = "backlog";
    send_all(&client, backlog, (0..1_000).map(|sent| numbered(backlog, sent))).await?;
    let mut stream = subscriber(&client, backlog).stream().await?;
    let mut read = BTreeSet::from([number(&stream.receive().await?)]);
    site.kill_broker();
    // The first may meet the connection as it closes.
    let _ = traffic.producer.send(numbered(traffic.topic, 0)).await;
    ensure!(
        traffic
            .producer
            .send(numbered(traffic.topic, 0))
            .await
            .is_err_and(|it| !it.may_have_been_stored)
    );
    block_in_place(|| site.start_broker())?;
    traffic.goes_on().await?;
    send_all(&client, backlog, (1_000..1_100).map(|sent| numbered(backlog, sent))).await?;
    while read.len() < 1_100 {
        ensure!(read.insert(number(&stream.receive().await?)), "a message came twice");
    }
    Ok(traffic.calls.consumer.stop().await?)
}

pub fn failovers(trio: &Trio) -> Result<()> {
    let (runtime, name_servers) = (runtime()?, trio.nodes.name_server_addresses().join(";"));
    let client = Client::new(&name_servers).timeout(TIMEOUT / 4);
    let mut traffic = runtime.block_on(Traffic::start(&client, "failing-over"))?;
    for fault in [Signal::KILL, Signal::STOP] {
        let (master, started) = (trio.wait_until_all_are_in_sync()?, Instant::now());
        trio.signal(master, fault)?;
        runtime.block_on(within_time(async {
            let failures = traffic.goes_on().await?;
            eprintln!("{fault:?}: messages flow after {:.1?}", started.elapsed());
            ensure!(failures == 0, "the failover outlasted the retries of {failures} sends");
            Ok(())
        }))?;
        if fault == Signal::KILL {
            trio.nodes.restart(master)?;
        }
    }
    Ok(runtime.block_on(traffic.calls.consumer.stop())?)
}
