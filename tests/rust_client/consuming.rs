//! The consumer's features.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use kerolox_client::{Client, Deliveries, Delivery, Filter, Position};
use kerolox_harness::temporary_directory;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;

use crate::rig::{Calls, committed, number, numbered, send_all, subscriber};

const SECOND: Duration = Duration::from_secs(1);

pub async fn filters_and_namespaces_keep_messages_apart(client: Client) -> Result<()> {
    let (topic, apart) = ("filtered", client.clone().namespace("eu"));
    // The first two have one hash code.
    let message = |sent: u32| {
        numbered(topic, sent)
            .tag(["Aa", "BB", "付款"][sent as usize % 3])
            .property("total", &sent.to_string())
    };
    send_all(&client, topic, (0..9).map(message)).await?;
    send_all(&apart, topic, [numbered(topic, 100)]).await?;
    let cases = [
        (&client, "by-tag", Filter::tags("Aa || 付款"), vec![0, 2, 3, 5, 6, 8]),
        (&client, "by-sql", Filter::sql("total > 3 AND TAGS = 'BB'"), vec![4, 7]),
        (&apart, "by-tag", Filter::all(), vec![100]),
    ];
    for (client, group, filter, expected) in cases {
        let mut calls = Calls::of(client.consumer(group).subscribe(topic, filter)).await?;
        let taken = calls.take(expected.len()).await?;
        ensure!(
            BTreeSet::from_iter(taken.iter().map(number)).into_iter().eq(expected)
                && taken[0].topic() == topic
        );
        calls.stop().await?;
    }
    ensure!(
        Calls::of(client.consumer("senseless").subscribe(topic, Filter::sql("total >")))
            .await
            .is_err()
    );
    Ok(())
}

async fn dead_letter(client: &Client, group: &str) -> Result<u32> {
    let dead = client
        .consumer(&format!("{group}-undertaker"))
        .subscribe(&format!("%DLQ%{group}"), Filter::all());
    Ok(number(&Calls::of(dead).await?.next().await?))
}

pub async fn a_failing_message_is_retried_and_then_dead(client: Client) -> Result<()> {
    let (topic, client) = ("failing", client.namespace("eu"));
    send_all(&client, topic, (0..3).map(|sent| numbered(topic, sent))).await?;
    let fails = |delivery: &Delivery| match (number(delivery), delivery.retries()) {
        (1, 0) => std::panic::resume_unwind(Box::new("as planned")),
        (sent, _) => sent == 2,
    };
    let mut calls =
        Calls::failing(subscriber(&client, topic).max_retries(2).retry_delay(SECOND), fails)
            .await?;
    let taken = calls.take(6).await?;
    let tries = BTreeSet::from_iter(taken.iter().map(|it| (number(it), it.retries())));
    ensure!(tries == [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)].into(), "{tries:?}");
    ensure!(taken.iter().all(|it| it.topic() == topic) && dead_letter(&client, topic).await? == 2);
    calls.stop().await
}

pub async fn no_offset_is_committed_past_an_unfinished_message(client: Client) -> Result<()> {
    let (topic, gate) = ("unfinished", Arc::new(Semaphore::new(0)));
    send_all(&client, topic, (0..200).map(|sent| numbered(topic, sent).ordered_by(0))).await?;
    let ((sender, mut finished), closed) = (unbounded_channel(), gate.clone());
    let handler = move |delivery: Delivery| {
        let (gate, sender) = (closed.clone(), sender.clone());
        async move {
            if number(&delivery) == 5 {
                drop(gate.acquire().await?);
            }
            Ok(sender.send(())?)
        }
    };
    let consumer = subscriber(&client, topic).handle(handler).await?;
    for _ in 1..200 {
        finished.recv().await;
    }
    sleep(3 * SECOND).await;
    let held_at = committed(&client, topic).await?;
    ensure!(held_at == 5, "the group is at {held_at}");

    let stopping = tokio::spawn(consumer.stop());
    sleep(SECOND).await;
    ensure!(!stopping.is_finished(), "it did not wait for its handler");
    gate.add_permits(1);
    stopping.await??;
    ensure!(committed(&client, topic).await? == 200);
    Ok(())
}

pub async fn order_holds_through_failures_and_rebalances(client: Client) -> Result<()> {
    const COUNT: u32 = 800;
    let (topic, (sender, mut handled)) = ("ordered", unbounded_channel());
    send_all(
        &client,
        topic,
        (0..COUNT).map(|sent| numbered(topic, sent).ordered_by(sent as i32 % 4)),
    )
    .await?;
    let member = async |name: u8| {
        let sender = sender.clone();
        let handler = move |delivery: Delivery| {
            let sender = sender.clone();
            async move {
                sleep(Duration::from_millis(30)).await;
                match (number(&delivery), delivery.retries()) {
                    (9, 0) | (10, _) => Err("as planned".into()),
                    (sent, _) => Ok(sender.send((name, sent))?),
                }
            }
        };
        subscriber(&client, topic)
            .ordered()
            .max_retries(1)
            .retry_delay(SECOND / 10)
            .handle(handler)
            .await
    };
    let (mut first, mut second, mut last) = (Some(member(1).await?), None, BTreeMap::new());
    for count in 1..COUNT {
        let Some((name, sent)) = handled.recv().await else { break };
        let before = if sent == 14 { Some(6) } else { sent.checked_sub(4) };
        ensure!(last.insert(sent % 4, sent) == before, "{sent} is out of order, or repeated");
        if count == 50 {
            second = Some(member(2).await?);
        } else if let Some(first) = first.take_if(|_| name == 2) {
            first.stop().await?;
        }
    }
    ensure!(first.is_none() && second.is_some() && dead_letter(&client, topic).await? == 10);
    Ok(())
}

pub async fn an_ordered_stream_keeps_its_queues_until_it_commits(client: Client) -> Result<()> {
    let topic = "held";
    send_all(&client, topic, (0..4).map(|sent| numbered(topic, sent).ordered_by(sent as i32)))
        .await?;
    let mut stream = subscriber(&client, topic).ordered().stream().await?;
    for _ in 0..4 {
        stream.receive().await?;
    }
    let mut other = Calls::of(subscriber(&client, topic).ordered()).await?;
    while stream.queues().len() > 2 {
        sleep(SECOND / 10).await;
    }
    sleep(2 * SECOND).await;
    stream.commit().await?;
    send_all(&client, topic, (4..8).map(|sent| numbered(topic, sent).ordered_by(sent as i32)))
        .await?;
    ensure!(
        other.numbers(2).await?.iter().all(|&sent| sent >= 4),
        "the new owner repeated the stream's work"
    );
    other.stop().await
}

pub async fn members_that_pop_share_queues_and_keep_slow_messages(client: Client) -> Result<()> {
    let (topic, (sender, mut calls)) = ("popped", unbounded_channel());
    send_all(&client, topic, (0..40).map(|sent| numbered(topic, sent).ordered_by(0))).await?;
    let mut members = Vec::new();
    for name in 0..2 {
        let sender = sender.clone();
        let handler = move |delivery: Delivery| {
            let (sent, _) =
                (number(&delivery), sender.send((name, number(&delivery), delivery.retries())));
            async move {
                sleep(if sent == 1 { 12 * SECOND } else { SECOND / 2 }).await;
                if sent == 2 { Err("as planned".into()) } else { Ok(()) }
            }
        };
        let member = subscriber(&client, topic)
            .pop(8 * SECOND)
            .concurrency(4)
            .max_retries(1)
            .retry_delay(SECOND);
        members.push(member.handle(handler).await?);
    }
    ensure!(dead_letter(&client, topic).await? == 2);
    // For anything that was wrongly left unacknowledged to come back.
    sleep(15 * SECOND).await;
    for member in members {
        member.stop().await?;
    }
    let calls = Vec::from_iter(std::iter::from_fn(|| calls.try_recv().ok()));
    let mut tries = Vec::from_iter(calls.iter().map(|&(_, sent, retries)| (retries, sent)));
    tries.sort();
    ensure!(tries.iter().copied().eq((0..40).map(|sent| (0, sent)).chain([(1, 2)])), "{tries:?}");
    ensure!(
        (0..2).all(|name| calls.iter().any(|call| call.0 == name)),
        "one member got everything"
    );
    Ok(())
}

pub async fn each_member_of_a_broadcast_gets_all_and_resumes_from_its_file(
    client: Client,
) -> Result<()> {
    let (topic, directory) = ("broadcast", temporary_directory()?);
    let member = || subscriber(&client, topic).broadcast();
    let with_file = || Calls::of(member().offsets_file(directory.path().join("offsets.json")));
    send_all(&client, topic, (0..8).map(|sent| numbered(topic, sent))).await?;
    let (mut saving, mut forgetting) = (with_file().await?, Calls::of(member()).await?);
    ensure!(saving.numbers(8).await?.into_iter().eq(0..8));
    saving.stop().await?;

    send_all(&client, topic, (8..12).map(|sent| numbered(topic, sent))).await?;
    let mut resumed = with_file().await?;
    ensure!(
        resumed.numbers(4).await?.into_iter().eq(8..12)
            && forgetting.numbers(12).await?.into_iter().eq(0..12)
    );
    resumed.stop().await.and(forgetting.stop().await)
}

pub async fn a_stream_seeks_and_commits_only_when_told(client: Client) -> Result<()> {
    async fn expect(stream: &mut Deliveries, numbers: std::ops::Range<u32>) -> Result<()> {
        for expected in numbers {
            let found = number(&stream.receive().await?);
            ensure!(found == expected, "{found} came in place of {expected}");
        }
        Ok(())
    }
    let topic = "streamed";
    let message = |sent| numbered(topic, sent).ordered_by(0);
    send_all(&client, topic, (0..300).map(message)).await?;
    // Apache indexes a message after it has answered, and moves a consumer that is past its index.
    expect(&mut client.consumer("first").subscribe(topic, Filter::all()).stream().await?, 0..300)
        .await?;
    let (mut stream, queue) = (
        subscriber(&client, topic).stream().await?,
        client.readable_queues(topic).await?.remove(0),
    );
    expect(&mut stream, 0..10).await?;
    stream.seek(&queue, Position::Offset(250)).await?;
    expect(&mut stream, 250..260).await?;
    stream.seek(&queue, Position::Beginning).await?;
    expect(&mut stream, 0..20).await?;
    stream.commit().await?;
    expect(&mut stream, 20..30).await?;
    stream.stop().await?;

    let mut stream = subscriber(&client, topic).stream().await?;
    expect(&mut stream, 20..21).await?;
    sleep(SECOND / 10).await;
    let between = std::time::SystemTime::now();
    let mut late = client
        .consumer("late")
        .subscribe(topic, Filter::all())
        .start_from(Position::End)
        .stream()
        .await?;
    send_all(&client, topic, [message(300)]).await?;
    expect(&mut late, 300..301).await?;
    stream.seek(&queue, Position::Time(between)).await?;
    expect(&mut stream, 300..301).await
}
