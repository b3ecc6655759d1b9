//! Beside `java/Peer.java`, which uses RocketMQ's own client.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kerolox_client::{Allocation, Client, Compression, Filter, Message, Queue};
use kerolox_harness::{JVM, Process, temporary_directory};
use tokio::task::block_in_place;

use crate::rig::{Calls, java_classpath, number, numbered, send_all, subscriber};

const TOPIC: &str = "mixed";

pub async fn agrees_and_shares_a_group(client: Client, name_server: String) -> Result<()> {
    for topic in [TOPIC, "to-java"] {
        send_all(&client, topic, [numbered(topic, 0).tag("unwanted")]).await?;
    }
    let home = temporary_directory()?;
    let mut java = Process::spawn(
        Command::new(JVM[0])
            .args(&JVM[1..])
            .arg(format!("-Duser.home={}", home.path().display()))
            // Where a client with no name server would look for one is a public host.
            .arg("-Drocketmq.namesrv.domain=127.0.0.1")
            .args(["-Dstdout.encoding=UTF-8", "-cp", java_classpath()?, "Peer", &name_server]),
    )?;
    let mut facts = 0;
    while let Some(fact) = Some(line_of(&mut java)?).filter(|line| line != "ready") {
        check_fact(&client, &fact).await.with_context(|| fact.clone())?;
        facts += 1;
    }
    ensure!(facts > 500, "Java stated only {facts} facts");

    // Java has compressed one in each way, and answers each of ours with its length.
    let mut calls = Calls::of(subscriber(&client, "from-java")).await?;
    ensure!(calls.take(3).await?.iter().all(|it| it.body() == b"java ".repeat(2_000)));
    for compression in [Compression::Zlib, Compression::Lz4, Compression::Zstd] {
        let request = Message::new("to-java", "rust ".repeat(3_000)).tag("request");
        let reply = client
            .producer()
            .compression(compression)
            .build()
            .request(request, Duration::from_secs(60))
            .await?;
        ensure!(number(&reply) == 15_000);
    }

    // Its subscription is the newer, so a broker that keeps one for the group filters for Java by that.
    let mut calls =
        Calls::of(client.consumer(TOPIC).subscribe(TOPIC, Filter::tags("付款"))).await?;
    while line_of(&mut java)? != "has 2 queues" {}
    send_all(
        &client,
        TOPIC,
        (0..40).map(|sent| numbered(TOPIC, sent).tag("付款").ordered_by(sent as i32)),
    )
    .await?;
    let mut seen = calls.numbers(20).await?;
    for _ in 0..20 {
        ensure!(seen.insert(line_of(&mut java)?.parse()?), "both members got a message");
    }
    ensure!(seen == BTreeSet::from_iter(0..40));
    calls.stop().await
}

fn line_of(java: &mut Process) -> Result<String> {
    block_in_place(|| java.next_line(Duration::from_secs(90)))?
        .context("the Java program has ended")
}

async fn check_fact(client: &Client, fact: &str) -> Result<()> {
    match Vec::from_iter(fact.split(' '))[..] {
        ["key", kind, key, queue_id] => {
            let message = numbered("to-java", 0).tag("unwanted");
            let message = match kind {
                "String" => message.ordered_by(key),
                "Integer" => message.ordered_by(key.parse::<i32>()?),
                _ => message.ordered_by(key.parse::<i64>()?),
            };
            ensure!(
                client.producer().build().send(message).await?.queue.id
                    == queue_id.parse::<u32>()?
            );
        }
        [strategy, queues, members, own, ref share @ ..] => {
            let allocation = match strategy {
                "AVG" => Allocation::Average,
                "AVG_BY_CIRCLE" => Allocation::Circular,
                _ => Allocation::ConsistentHash,
            };
            let queue = |id| Queue { topic: "t".into(), broker: "b".into(), id };
            let members =
                Vec::from_iter((0..members.parse()?).map(|member: u32| format!("m{member}")));
            let ours =
                allocation.share(own, &members, &Vec::from_iter((0..queues.parse()?).map(queue)));
            ensure!(
                ours.iter().map(|queue| queue.id.to_string()).eq(share.iter().copied()),
                "ours is {ours:?}"
            );
        }
        _ => anyhow::bail!("it makes no sense"),
    }
    Ok(())
}
