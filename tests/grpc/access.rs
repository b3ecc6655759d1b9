//! Users, rights and certificates.

use anyhow::Result;
use kerolox_harness::{Authority, assert_mentions};
use kerolox_loadgen::grpc::{Channel, Replies, message, receive_request};
use kerolox_proto::framing::frame;
use kerolox_proto::*;

use crate::agent::{Agent, Draft, LANGUAGES, Language};
use crate::rig::{Site, bodies, side_by_side, started};

const GUARDED: [&str; 3] = [
    "authenticationEnabled=true",
    "authorizationEnabled=true",
    r#"initAuthenticationUser={"username":"root","password":"root's secret"}"#,
];

fn create_user(root: &Site, name: &str, grants: &[&str]) -> Result<Site> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "their secret")?;
    root.run(&format!("user create {name} --password-file {}", file.path().display()))?;
    grants
        .iter()
        .try_for_each(|grant| root.run(&format!("user grant {name} {grant}")).map(drop))?;
    Ok(root.as_user(name, "their secret"))
}

/// Java starts TLS, and so meets the configured certificate. The others do not.
#[test]
fn each_client_signs_its_calls() -> Result<()> {
    let authority = Authority::new()?;
    let [certificate, key] = authority.own.server_settings();
    let (_server, site) = started(&[&GUARDED[..], &[&certificate, &key]].concat())?;
    let root = site.as_user("root", "root's secret");
    let alice =
        create_user(&root, "alice", &["Topic:own* Pub,Sub", "Group:own* Sub", "Topic:other Sub"])?;
    root.create_topic("other", 1)?;
    side_by_side(LANGUAGES, |language| {
        let (agent, name) = (Agent::start(language)?, format!("own{language:?}"));
        root.create_topic(&name, 1)?;
        let refusal = |site: &Site, topic| {
            let sent =
                agent.producer(&site.access, topic).and_then(|it| it.send(&Draft::of("refused")));
            sent.unwrap_err().to_string()
        };
        assert_mentions(&refusal(&site, &name), &["access key"]);
        assert_mentions(
            &refusal(&site.as_user("alice", "a guess"), &name),
            &["signature is wrong"],
        );
        assert_mentions(&refusal(&alice, "other"), &["alice needs the right"]);
        agent.producer(&alice.access, &name)?.send(&Draft::of("signed"))?;
        let consumer = agent.consumer("simple", &alice.access, [&name, &name, "*"])?;
        let received = consumer.receive_at_least(1)?;
        assert_eq!(bodies(&received), ["signed"]);
        consumer.acknowledge(&received[0])
    })
}

#[tokio::test]
async fn enforced_tls_refuses_plain_text() -> Result<()> {
    let authority = Authority::new()?;
    let [certificate, key] = authority.own.server_settings();
    let (_server, site) = started(&[
        &certificate,
        &key,
        "tls.server.mode=enforcing",
        "clusterSecret=known only to this node",
    ])?;
    let plain = async { site.channel().await?.send(Vec::new()).await };
    assert!(plain.await.is_err());
    let refusal = Agent::start(Language::Java)?
        .producer(&site.access, "missing")
        .err()
        .map(|it| it.to_string());
    assert_mentions(&refusal.unwrap_or_default(), &["no broker has the topic"]);
    Ok(())
}

/// With the signature that `their secret` gives the channel's date.
fn signed(mut channel: Channel, user: &str) -> Result<Channel> {
    let signature = "3BF5A43BF1CDD2414415CFD4FDF4B2176D29690F";
    let value = format!(
        "MQv2-HMAC-SHA1 Credential={user}, SignedHeaders=x-mq-date-time, Signature={signature}"
    );
    channel.headers.insert("authorization", value.parse()?);
    Ok(channel)
}

#[tokio::test]
async fn every_call_is_denied_by_default() -> Result<()> {
    let (_server, site) = started(&GUARDED)?;
    let root = site.as_user("root", "root's secret");
    root.create_topic("t", 1)?;
    create_user(&root, "nobody", &[])?;
    create_user(&root, "member", &["Group:g Sub"])?;
    create_user(&root, "reader", &["Topic:t Sub"])?;
    create_user(&root, "writer", &["Topic:t Pub"])?;
    let mut half = message("t", "half".into());
    half.system_properties.get_or_insert_default().message_type = message_type::TRANSACTION;
    let half = signed(site.channel().await?, "writer")?.send(vec![half]).await?.entries.remove(0);

    let (topic, group) = (|| Some(Resource::named("t")), || Some(Resource::named("g")));
    let receipt_handle = || "0 0 0 0 0".to_owned();
    let entries = vec![AckMessageEntry { receipt_handle: receipt_handle(), ..Default::default() }];
    let (message_id, transaction_id) = (half.message_id, half.transaction_id);
    let (all, members) = (&["nobody", "member", "reader"][..], &["nobody", "reader"][..]);
    let calls = [
        (
            "SendMessage",
            all,
            frame(&SendMessageRequest { messages: vec![message("t", "x".into())] }),
        ),
        (
            "EndTransaction",
            all,
            frame(&EndTransactionRequest {
                topic: topic(),
                message_id,
                transaction_id,
                resolution: resolution::COMMIT,
            }),
        ),
        (
            "RecallMessage",
            all,
            frame(&RecallMessageRequest { topic: topic(), ..Default::default() }),
        ),
        ("QueryRoute", &all[..2], frame(&QueryRouteRequest { topic: topic(), endpoints: None })),
        (
            "QueryAssignment",
            all,
            frame(&QueryAssignmentRequest { topic: topic(), group: group(), endpoints: None }),
        ),
        ("ReceiveMessage", all, frame(&receive_request("g", "t"))),
        ("AckMessage", all, frame(&AckMessageRequest { topic: topic(), group: group(), entries })),
        (
            "ChangeInvisibleDuration",
            all,
            frame(&ChangeInvisibleDurationRequest {
                topic: topic(),
                group: group(),
                receipt_handle: receipt_handle(),
                ..Default::default()
            }),
        ),
        (
            "ForwardMessageToDeadLetterQueue",
            all,
            frame(&ForwardMessageToDeadLetterQueueRequest {
                topic: topic(),
                group: group(),
                receipt_handle: receipt_handle(),
                delivery_attempt: 1,
            }),
        ),
        (
            "Heartbeat",
            members,
            frame(&HeartbeatRequest { group: group(), client_type: client_type::PUSH_CONSUMER }),
        ),
        ("NotifyClientTermination", &[], frame(&())),
    ];
    let channel = site.channel().await?;
    for (method, forbidden, request) in calls {
        let code_for = async |channel: Channel| {
            let reply =
                channel.start(method, request.clone()).await?.next::<StatusResponse>().await?;
            anyhow::Ok(reply.and_then(|it| it.status).map(|it| it.code))
        };
        for stranger in [channel.clone(), signed(channel.clone(), "root")?] {
            assert_eq!(code_for(stranger).await?, Some(code::UNAUTHORIZED), "{method}");
        }
        for user in forbidden {
            assert_eq!(
                code_for(signed(channel.clone(), user)?).await?,
                Some(code::FORBIDDEN),
                "{method} by {user}"
            );
        }
    }

    let subscriptions = vec![SubscriptionEntry { topic: topic(), expression: None }];
    let subscription = Some(Subscription { group: group(), subscriptions, ..Default::default() });
    let command = frame(&TelemetryCommand {
        settings: Some(Settings { subscription, ..Default::default() }),
        ..Default::default()
    });
    for (user, status) in [("root", "\"16\""), ("member", "\"7\""), ("reader", "\"7\"")] {
        let mut replies: Replies =
            signed(channel.clone(), user)?.start("Telemetry", command.clone()).await?;
        assert_mentions(
            &replies.next::<TelemetryCommand>().await.unwrap_err().to_string(),
            &[status],
        );
    }
    Ok(())
}
