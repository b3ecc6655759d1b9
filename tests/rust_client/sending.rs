//! The producer's features.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use kerolox_client::{Client, Compression, Delivery, Error, Message, QueueChoice, Verdict};

use crate::rig::{Calls, MAX_MESSAGE_BYTES, number, numbered, send_all, subscriber};

pub async fn pipelined_sends_keep_each_keys_order(client: Client) -> Result<()> {
    const COUNT: u32 = 5_000;
    // No deadline may overflow.
    let client = client.timeout(Duration::MAX);
    // A buffer so small that sends wait for it, and some bodies that are compressed and so go alone.
    let (topic, producer) = ("pipelined", client.producer().buffer_bytes(200_000).build());
    let mut pending = Vec::new();
    for sent in 0..COUNT {
        let body = format!("{sent}{}", " ".repeat(if sent % 500 == 0 { 10_000 } else { 0 }));
        pending
            .push(producer.enqueue(Message::new(topic, body).ordered_by(sent as i32 % 7)).await?);
    }
    let mut receipts = Vec::new();
    for receipt in pending {
        receipts.push(receipt.await?);
    }
    let (mut calls, mut last) =
        (Calls::of(subscriber(&client, topic).ordered()).await?, BTreeMap::new());
    for delivery in calls.take(COUNT as usize).await? {
        let (sent, receipt) = (number(&delivery), &receipts[number(&delivery) as usize]);
        ensure!(
            (delivery.queue(), delivery.offset(), delivery.id())
                == (&receipt.queue, receipt.offset, Some(&*receipt.id))
        );
        ensure!(last.insert(sent % 7, sent) == sent.checked_sub(7), "{sent} is out of order");
    }
    calls.stop().await
}

pub async fn queues_are_chosen_as_asked(client: Client) -> Result<()> {
    let topic = "choices";
    send_all(&client, topic, [numbered(topic, 0)]).await?;
    let counts = async |choice| {
        let (producer, mut counts) = (client.producer().queue_choice(choice).build(), [0; 4]);
        for sent in 0..100 {
            counts[producer.send(numbered(topic, sent)).await?.queue.id as usize] += 1;
        }
        anyhow::Ok(counts)
    };
    // The turns shift if a send is tried again or the route changes, as either may on a cold broker.
    let is_even = async || anyhow::Ok(counts(QueueChoice::RoundRobin).await? == [25; 4]);
    ensure!(is_even().await? || is_even().await?);
    ensure!(!counts(QueueChoice::Random).await?.contains(&0));
    ensure!(
        counts(QueueChoice::by(|message, queues| queues.len() + message.body().len())).await?
            == [0, 10, 90, 0]
    );
    Ok(())
}

pub async fn a_batch_is_consecutive_and_a_bad_message_fails_alone(client: Client) -> Result<()> {
    let (topic, producer) = ("batches", client.producer().compression(Compression::None).build());
    let receipts = producer.send_batch((0..3).map(|sent| numbered(topic, sent))).await?;
    ensure!(
        receipts.iter().map(|it| it.offset).eq(0..3)
            && receipts.iter().all(|it| it.queue == receipts[0].queue)
    );

    ensure!(
        producer.send_batch([0, 1].map(|key| numbered(topic, 9).ordered_by(key))).await.is_err()
    );

    // These gather behind the first, in one batch that is over the broker's limit.
    let message = |sent: u32, bytes| {
        Message::new(topic, format!("{sent}{}", " ".repeat(bytes))).ordered_by(1)
    };
    producer.send_one_way(message(3, 0)).await?;
    producer.send_one_way(message(4, 0)).await?;
    let too_long = producer.enqueue(message(9, MAX_MESSAGE_BYTES)).await?;
    producer.send_one_way(message(5, 0)).await?;
    let last = producer.send_batch([message(6, 0)]).await?.remove(0);
    producer.flush().await;
    ensure!(last.offset == 3 + 3 * u64::from(last.queue == receipts[0].queue), "it has overtaken");
    ensure!(
        too_long
            .await
            .is_err_and(|it| !it.may_have_been_stored && matches!(it.cause, Error::Refused(_)))
    );
    for flawed in
        [Message::new(topic, ""), Message::new("no spaces", "1"), numbered(topic, 9).tag("\x01")]
    {
        ensure!(producer.send(flawed).await.is_err_and(|it| !it.may_have_been_stored));
    }
    let mut calls = Calls::of(subscriber(&client, topic)).await?;
    ensure!(calls.numbers(7).await?.into_iter().eq(0..7));
    calls.stop().await
}

pub async fn timed_messages_are_not_early(client: Client) -> Result<()> {
    let (topic, delay, started) = ("timed", Duration::from_secs(5), SystemTime::now());
    let [by_delay, by_time, by_level] = [0, 1, 2].map(|sent| numbered(topic, sent));
    send_all(
        &client,
        topic,
        [by_delay.delay(delay), by_time.deliver_at(started + delay), by_level.delay_level(2)],
    )
    .await?;
    let mut calls = Calls::of(subscriber(&client, topic)).await?;
    for delivery in calls.take(3).await? {
        // Apache's timers are to the second.
        ensure!(
            delivery.stored_at() + Duration::from_secs(1) >= started + delay,
            "{} is early",
            number(&delivery)
        );
    }
    calls.stop().await
}

pub async fn a_broker_asks_another_producer_about_abandoned_transactions(
    client: Client,
) -> Result<()> {
    let topic = "abandoned";
    let producer =
        |verdict: fn(u32) -> Verdict| {
            client
                .producer()
                .transactions(topic, &[topic], move |half: Delivery| async move {
                    verdict(number(&half))
                })
                .build()
        };
    let first = producer(|_| Verdict::Unknown);
    first.begin(numbered(topic, 0)).await?.rollback().await?;
    first.begin(numbered(topic, 1)).await?.commit().await?;
    for abandoned in 2..4 {
        drop(first.begin(numbered(topic, abandoned)).await?);
    }
    ensure!(first.begin(numbered("other", 0)).await.is_err());
    drop(first);

    let _second = producer(|sent| if sent == 3 { Verdict::Commit } else { Verdict::Rollback });
    let (mut calls, mut seen) = (Calls::of(subscriber(&client, topic)).await?, BTreeSet::new());
    while seen.len() < 2 {
        seen.insert(number(&calls.next().await?));
    }
    ensure!(seen == [1, 3].into());
    Ok(calls.consumer.stop().await?)
}

pub async fn a_request_gets_its_reply(client: Client) -> Result<()> {
    let (topic, asker, answerer) =
        ("requests", client.producer().build(), client.producer().build());
    let unanswered = asker.request(numbered("nobody", 0), Duration::from_secs(1)).await;
    ensure!(unanswered.is_err_and(|it| matches!(it.cause, Error::NoReply)));

    let answer = move |request: Delivery| {
        let answerer = answerer.clone();
        async move { Ok(answerer.reply(&request, "x".repeat(number(&request) as usize)).await?) }
    };
    let consumer = subscriber(&client, topic).handle(answer).await?;
    for length in [5, 50_000] {
        ensure!(
            asker.request(numbered(topic, length), Duration::from_secs(60)).await?.body().len()
                == length as usize
        );
    }
    Ok(consumer.stop().await?)
}
