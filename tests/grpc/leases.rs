//! What becomes of a message when a receive goes wrong, and other things that need a client under our control.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use kerolox_harness::{RawClient, assert_mentions};
use kerolox_loadgen::grpc::{Channel, check, message, receive_request};
use kerolox_proto::framing::frame;
use kerolox_proto::*;
use kerolox_wire::code::request;
use kerolox_wire::send::SendRequest;

use crate::rig::{send, started};

fn patient(group: &str) -> ReceiveMessageRequest {
    ReceiveMessageRequest {
        long_polling_timeout: Some(Time::from_ms(20_000)),
        ..receive_request(group, "t")
    }
}

async fn receive_one(channel: &Channel, request: &ReceiveMessageRequest) -> Result<(Message, i32)> {
    let [message] =
        <[_; 1]>::try_from(channel.receive(request).await?).ok().context("not one message")?;
    let attempt = message.system_properties.as_ref().map_or(0, |it| it.delivery_attempt());
    Ok((message, attempt))
}

#[tokio::test]
async fn a_message_that_never_reached_its_consumer_is_not_kept_from_it() -> Result<()> {
    let (_server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    let channel = site.channel().await?;
    let (_cancelled, mut requests) = channel.open("ReceiveMessage").await?;
    requests.send_data(frame(&patient("g")).into(), true)?;
    assert!(channel.receive(&receive_request("g", "t")).await?.is_empty());
    requests.send_reset(h2::Reason::CANCEL);
    send(&channel, "t", "after the cancellation").await?;
    let pushed =
        ReceiveMessageRequest { auto_renew: true, attempt_id: "same".into(), ..patient("g") };
    assert_eq!(receive_one(&channel, &pushed).await?.1, 1);
    // The client makes the same attempt again, as it does after a timeout.
    assert_eq!(receive_one(&channel, &pushed).await?.1, 2);

    check(&channel.call::<StatusResponse>("NotifyClientTermination", &()).await?.status)?;
    assert_eq!(receive_one(&site.channel().await?, &patient("g")).await?.1, 3);
    Ok(())
}

#[tokio::test]
async fn a_receipt_outlives_a_crash_but_not_its_topic() -> Result<()> {
    let (mut server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    let channel = site.channel().await?;
    send(&channel, "t", "first").await?;
    let (first, _) = receive_one(&channel, &patient("g")).await?;
    server.kill();
    server.start()?;
    let channel = site.channel().await?;
    assert!(channel.receive(&receive_request("g", "t")).await?.is_empty());
    channel.acknowledge("g", &first).await?;
    assert_eq!(site.group("g")?["lag"], 0);

    site.run("topic delete t --yes")?;
    site.create_topic("t", 1)?;
    send(&channel, "t", "at the same offset").await?;
    receive_one(&channel, &patient("g")).await?;
    assert_mentions(
        &channel.acknowledge("g", &first).await.unwrap_err().to_string(),
        &["has been deleted"],
    );
    Ok(())
}

#[tokio::test]
async fn in_order_what_was_acknowledged_out_of_turn_follows_a_failure_again() -> Result<()> {
    let (mut server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    site.run("group create g --ordered true")?;
    let channel = site.channel().await?;
    check(
        &channel.send(["0", "1", "2"].map(|body| message("t", body.into())).into()).await?.status,
    )?;
    let first = channel.receive(&patient("g")).await?;
    channel.acknowledge("g", &first[2]).await?;
    channel.acknowledge("g", &first[1]).await?;
    server.kill();
    server.start()?;
    let channel = site.channel().await?;
    let failure = ChangeInvisibleDurationRequest {
        group: Some(Resource::named("g")),
        topic: first[0].topic.clone(),
        receipt_handle: first[0]
            .system_properties
            .clone()
            .unwrap_or_default()
            .receipt_handle()
            .to_owned(),
        ..Default::default()
    };
    check(&channel.call::<StatusResponse>("ChangeInvisibleDuration", &failure).await?.status)?;
    let again = channel.receive(&patient("g")).await?;
    let attempts = again.iter().map(|it| it.system_properties.as_ref()?.delivery_attempt);
    assert_eq!(Vec::from_iter(attempts), [2, 1, 1].map(Some));
    for (index, lag) in [(1, 3), (0, 1), (2, 0)] {
        channel.acknowledge("g", &again[index]).await?;
        assert_eq!(site.group("g")?["lag"], lag);
    }
    Ok(())
}

#[tokio::test]
async fn a_body_that_cannot_be_decompressed_is_a_dead_letter() -> Result<()> {
    let (server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    let (mut remoting, channel) =
        (RawClient::connect(&server.ports.broker_address())?, site.channel().await?);
    let compressed = SendRequest { topic: "t", sys_flag: 1, ..SendRequest::default() };
    compressed.write(remoting.request(request::SEND_MESSAGE_V2)).finish(b"not zlib");
    remoting.reply()?.success()?;
    send(&channel, "t", "behind it").await?;
    let (message, attempt) = receive_one(&channel, &patient("g")).await?;
    assert_eq!((&message.body[..], attempt), (&b"behind it"[..], 1));
    assert_eq!(site.group("g")?["deadLetters"], 1);
    Ok(())
}

#[tokio::test]
async fn a_topic_that_removes_repeats_does_so_in_order() -> Result<()> {
    let (_server, site) = started(&[])?;
    site.run("topic create t --queues 1 --set dedup.window.seconds=600")?;
    let channel = site.channel().await?;
    let messages = Vec::from_iter((0..20).map(|_| message("t", "once".into())));
    let sent =
        try_join_all(messages.iter().chain(&messages).map(|it| channel.send(vec![it.clone()])))
            .await?;
    assert!(sent.iter().map(|it| it.entries[0].offset).eq((0..20).chain(0..20)));
    Ok(())
}

#[tokio::test]
async fn a_message_group_has_the_queue_that_apaches_proxy_gives_it() -> Result<()> {
    let (_server, site) = started(&[])?;
    site.create_topic("t", 100)?;
    let channel = site.channel().await?;
    // From Guava's `Hashing.consistentHash(group.hashCode(), 100)`.
    for (group, queue) in
        [("a", 29), ("customer-2", 35), ("订单-12345678", 30), ("zzzzzzzzzzzz", 48)]
    {
        let mut grouped = message("t", "x".into());
        grouped.system_properties.get_or_insert_default().message_group = Some(group.into());
        check(&channel.send(vec![grouped]).await?.status)?;
        let (received, _) = receive_one(&channel, &patient("g")).await?;
        assert_eq!(received.system_properties.map(|it| it.queue_id), Some(queue), "{group}");
    }
    Ok(())
}

#[tokio::test]
async fn sends_that_alternate_between_topics_reach_every_queue_of_each() -> Result<()> {
    let (_server, site) = started(&[])?;
    ["t", "u"].into_iter().try_for_each(|topic| site.create_topic(topic, 2))?;
    let (channel, mut last_offset) = (site.channel().await?, 0);
    for _ in 0..40 {
        last_offset = send(&channel, "t", "x").await?.offset;
        send(&channel, "u", "x").await?;
    }
    assert!(last_offset < 39, "one queue has them all");
    Ok(())
}

#[tokio::test]
async fn what_is_read_from_a_retry_topic_can_be_acknowledged() -> Result<()> {
    let (server, site) = started(&[])?;
    site.create_topic("%RETRY%other", 1)?;
    let mut remoting = RawClient::connect(&server.ports.broker_address())?;
    remoting.send("%RETRY%other", 0, "RETRY_TOPIC\x01t\x02", b"again");
    remoting.reply()?.success()?;
    let channel = site.channel().await?;
    let (message, _) = receive_one(&channel, &receive_request("g", "%RETRY%other")).await?;
    channel.acknowledge("g", &message).await?;
    site.wait_until_finished("g")
}
