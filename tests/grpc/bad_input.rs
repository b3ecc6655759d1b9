//! What no real client sends, and what is past a limit. Each costs only its own stream or connection.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use flate2::Compression;
use futures_util::future::{select_all, try_join_all};
use kerolox_harness::{RawClient, assert_mentions};
use kerolox_loadgen::grpc::{Channel, Replies, check, message, receive_request};
use kerolox_proto::framing::frame;
use kerolox_proto::*;

use crate::rig::{send, started};

const METHODS: &str = "SendMessage ReceiveMessage AckMessage ChangeInvisibleDuration ForwardMessageToDeadLetterQueue \
    EndTransaction RecallMessage QueryRoute QueryAssignment Heartbeat NotifyClientTermination";

async fn code_of(channel: &Channel, method: &str, framed: Vec<u8>) -> Result<i32> {
    let reply = channel.start(method, framed).await?.next::<StatusResponse>().await?;
    Ok(reply.and_then(|it| it.status).context("no status")?.code)
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

#[tokio::test]
async fn a_message_that_breaks_a_rule_is_refused_by_name() -> Result<()> {
    let (_server, site) = started(&["maxMessageSize=100000"])?;
    site.create_topic("t", 1)?;
    let (channel, bomb) = (site.channel().await?, gzip(&[0; 100_001])?);
    type Change<'a> = &'a dyn Fn(&mut Message, &mut SystemProperties);
    let cases: [(i32, Change); 17] = [
        (code::ILLEGAL_TOPIC, &|it, _| it.topic = None),
        (code::MESSAGE_CORRUPTED, &|it, _| it.topic = Some(Resource::named("another"))),
        (code::ILLEGAL_MESSAGE_ID, &|_, it| it.message_id.clear()),
        (code::ILLEGAL_MESSAGE_TAG, &|_, it| it.tag = Some("a|b".into())),
        (code::ILLEGAL_MESSAGE_KEY, &|_, it| it.keys = vec!["a\u{2}DELAY\u{1}3".into()]),
        (code::ILLEGAL_MESSAGE_GROUP, &|_, it| it.message_group = Some("g".repeat(64))),
        (code::BAD_REQUEST, &|_, it| it.trace_context = Some("\u{2}".into())),
        (code::UNSUPPORTED, &|_, it| it.priority = Some(1)),
        (code::ILLEGAL_DELIVERY_TIME, &|_, it| {
            it.delivery_timestamp = Some(Time { seconds: i64::MAX, nanos: 0 })
        }),
        (code::ILLEGAL_MESSAGE_PROPERTY_KEY, &|it, _| {
            it.user_properties = [("DELAY".into(), "3".into())].into()
        }),
        (code::ILLEGAL_MESSAGE_PROPERTY_KEY, &|it, _| {
            it.user_properties = [("a".into(), "\u{1}".into())].into()
        }),
        (code::MESSAGE_PROPERTIES_TOO_LARGE, &|it, _| {
            it.user_properties = (0..129).map(|n| (n.to_string(), "x".into())).collect()
        }),
        (code::MESSAGE_PROPERTIES_TOO_LARGE, &|_, it| it.keys = vec![String::new(); 40_000]),
        (code::MESSAGE_BODY_TOO_LARGE, &|it, _| it.body = vec![0; 100_001].into()),
        (code::PAYLOAD_TOO_LARGE, &|it, _| it.body = vec![0; 1 << 20].into()),
        (code::MESSAGE_CORRUPTED, &|_, it| it.body_encoding = encoding::GZIP),
        (code::MESSAGE_BODY_TOO_LARGE, &|it, system| {
            (it.body, system.body_encoding) = (bomb.clone().into(), encoding::GZIP)
        }),
    ];
    for (number, (expected, change)) in cases.into_iter().enumerate() {
        let mut bad = message("t", "x".into());
        let mut system = bad.system_properties.take().unwrap_or_default();
        change(&mut bad, &mut system);
        bad.system_properties = Some(system);
        let status = channel
            .send(vec![message("t", "beside it".into()), bad])
            .await?
            .status
            .context("no status")?;
        assert_eq!(status.code, expected, "case {number}: {}", status.message);
    }
    let internal = SendMessageRequest { messages: vec![message("%DLQ%g", "x".into())] };
    assert_eq!(code_of(&channel, "SendMessage", frame(&internal)).await?, code::ILLEGAL_TOPIC);
    let crowd = SendMessageRequest { messages: vec![Message::default(); 1_025] };
    assert_eq!(code_of(&channel, "SendMessage", frame(&crowd)).await?, code::PAYLOAD_TOO_LARGE);

    let mut zipped = message("t", gzip(b"first")?.into());
    zipped.system_properties.get_or_insert_default().body_encoding = encoding::GZIP;
    let sent = channel.send(vec![zipped, message("t", "second".into())]).await?;
    assert_eq!(Vec::from_iter(sent.entries.iter().map(|it| it.offset)), [0, 1]);
    let received = channel.receive(&receive_request("g", "t")).await?;
    assert_eq!(Vec::from_iter(received.into_iter().map(|it| it.body)), ["first", "second"]);
    Ok(())
}

#[tokio::test]
async fn a_broken_call_costs_only_its_stream() -> Result<()> {
    let (server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    let channel = site.channel().await?;
    for method in METHODS.split_whitespace() {
        for (framed, expected) in [
            (&[][..], code::BAD_REQUEST),
            (&[0, 0], code::BAD_REQUEST),
            (&[0, 0, 0, 0, 9, 1], code::BAD_REQUEST),
            (&[0; 10], code::BAD_REQUEST),
            (&[1, 0, 0, 0, 0], code::UNSUPPORTED),
            (&[0, 255, 255, 255, 255], code::PAYLOAD_TOO_LARGE),
        ] {
            assert_eq!(
                code_of(&channel, method, framed.to_vec()).await?,
                expected,
                "{method} {framed:?}"
            );
        }
    }
    let unknown = channel.call::<StatusResponse>("PullMessage", &()).await;
    assert_mentions(&unknown.unwrap_err().to_string(), &["\"12\""]);
    let mut verbose = channel.clone();
    verbose.headers.insert("padding", "x".repeat(17 << 10).parse()?);
    assert!(verbose.send(Vec::new()).await.is_err());

    // Every method is given mutations of the requests with the most in them.
    let mut random = fastrand::Rng::with_seed(9);
    let quick = ReceiveMessageRequest { long_polling_timeout: None, ..receive_request("g", "t") };
    let entries =
        vec![AckMessageEntry { receipt_handle: "0 0 4 1 1 1".into(), message_id: "m".into() }];
    let samples = [
        frame(&SendMessageRequest { messages: vec![message("t", "x".into())] }),
        frame(&quick),
        frame(&AckMessageRequest {
            group: quick.group.clone(),
            topic: Some(Resource::named("t")),
            entries,
        }),
    ];
    let mut hurried = channel.clone();
    hurried.headers.insert("grpc-timeout", "1S".parse()?);
    for method in METHODS.split_whitespace() {
        let mutated = (0..150).map(|number| {
            let mut framed = samples[number % samples.len()].clone();
            let at = random.usize(5..framed.len());
            framed[at] = random.u8(..);
            code_of(&hurried, method, framed)
        });
        try_join_all(mutated).await?;
    }
    send(&channel, "t", "the connection has lasted").await?;
    assert!(!server.log().contains("panic"));
    Ok(())
}

#[tokio::test]
async fn what_is_not_http2_costs_only_its_connection() -> Result<()> {
    let (server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    let channel = site.channel().await?;
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    for bytes in [
        &b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"[..],
        &[&preface[..], &[255; 64]].concat(),
        b"\x16\x03\x01\x00\x01junk",
    ] {
        let mut socket = TcpStream::connect(&site.access.endpoints)?;
        socket.set_read_timeout(Some(crate::agent::PATIENCE))?;
        socket.write_all(bytes)?;
        socket.read_to_end(&mut Vec::new())?;
    }
    assert!(
        RawClient::connect(&site.access.endpoints)?
            .call(105, &[("topic", "long enough")], b"")
            .is_err()
    );
    assert_mentions(&server.log(), &["check that it is from a gRPC client"]);
    send(&channel, "t", "fine").await.map(drop)
}

#[tokio::test]
async fn long_sends_take_turns_and_stalled_ones_hold_up_only_their_connection() -> Result<()> {
    let (_server, site) = started(&[])?;
    site.create_topic("t", 4)?;
    let (stalling, mut stalled) = (site.channel().await?, Vec::new());
    let mut start = vec![0; 256 << 10];
    start[2] = 0x40;
    for _ in 0..600 {
        let (response, mut requests) = stalling.open("SendMessage").await?;
        requests.send_data(start.clone().into(), false)?;
        stalled.push((Box::pin(Replies::of(response)), requests));
    }
    let (refused, ..) = select_all(stalled.iter_mut().map(|(response, _)| response)).await;
    let refusal = refused?.next::<StatusResponse>().await?.and_then(|it| it.status);
    assert_eq!(refusal.map(|it| it.code), Some(code::TOO_MANY_REQUESTS));
    // Lengths alone take no room, though these come to more than the cores have.
    let mut promised = Vec::new();
    for _ in 0..12 {
        let promising = site.channel().await?;
        for _ in 0..512 {
            let (response, mut requests) = promising.open("SendMessage").await?;
            requests.send_data(vec![0, 0, 4, 0, 0].into(), false)?;
            promised.push((response, requests));
        }
        send(&promising, "t", "after them").await?;
    }

    // Together they are more than a connection may hold.
    let (channel, long) = (site.channel().await?, message("t", vec![7; 2 << 20].into()));
    let sent = try_join_all((0..80).map(|_| channel.send(vec![long.clone()]))).await?;
    sent.iter().try_for_each(|it| check(&it.status))
}

#[tokio::test]
async fn a_consumer_that_reads_nothing_is_lent_no_more_than_its_limit() -> Result<()> {
    let (_server, site) = started(&[])?;
    site.create_topic("t", 1)?;
    let channel = site.channel().await?;
    try_join_all((0..40).map(|_| send(&channel, "t", vec![7; 4 << 20]))).await?;
    let mut shut = h2::client::Builder::new();
    let deaf =
        Channel::connect_with(site.access.endpoints.parse()?, shut.initial_window_size(0)).await?;
    let request = receive_request("g", "t");
    let _unread =
        try_join_all((0..40).map(|_| deaf.start("ReceiveMessage", frame(&request)))).await?;
    // 128 MiB is 31 of them, and the rest are handed back as if never tried.
    for _ in 31..40 {
        let received = channel
            .receive(&ReceiveMessageRequest { long_polling_timeout: None, ..request.clone() })
            .await?;
        assert_eq!(
            Vec::from_iter(
                received.iter().map(|it| it.system_properties.as_ref()?.delivery_attempt)
            ),
            [Some(1)]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_stream_takes_no_more_than_its_window_beyond_what_has_been_answered() -> Result<()> {
    let (_server, site) = started(&[])?;
    let subscription =
        Some(Subscription { group: receive_request("g", "t").group, ..Subscription::default() });
    let client_type = Some(client_type::SIMPLE_CONSUMER);
    let settings = Settings { client_type, subscription, ..Settings::default() };
    let command = frame(&TelemetryCommand { settings: Some(settings), ..Default::default() });
    let (response, mut requests) = site.channel().await?.open("Telemetry").await?;
    let flood = command.repeat(1_000);
    requests.send_data(flood.clone().into(), false)?;
    let (mut replies, mut sent_bytes) = (Replies::of(response).await?, 0);
    for _ in 0..2_000 {
        requests.reserve_capacity(1 << 20);
        while requests.capacity() >= flood.len() {
            requests.send_data(flood.clone().into(), false)?;
            sent_bytes += flood.len();
        }
        replies.next::<TelemetryCommand>().await?.context("the stream has ended")?;
        // For the connection to send, and to hear of more room.
        tokio::task::yield_now().await;
    }
    assert!(sent_bytes < 1 << 20, "it has taken {sent_bytes} bytes");
    Ok(())
}
