//! What applications do, with each of the real clients.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use kerolox_client::{Client, Filter, Message};
use kerolox_harness::{assert_mentions, eventually, run};

use crate::agent::{self, Agent, Draft, Language, Seen};
use crate::rig::{Site, bodies, side_by_side, started};

/// Node.js receives at most 4 MiB, with the properties.
const LONG_BYTES: usize = (4 << 20) - 1_024;

/// Its topic and its group have its name.
struct Scene<'a> {
    agent: &'a Agent,
    site: &'a Site,
    name: &'static str,
    producer: agent::Client<'a>,
}

type Scenario = fn(&Scene) -> Result<()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("whole", messages_arrive_whole_and_come_again_until_acknowledged),
    ("crossing", each_protocol_reads_what_the_other_sends),
    ("filtered", filters_choose),
    ("timed", timed_messages_wait_and_can_be_recalled),
    ("transacted", transactions_end_or_are_checked),
    ("pushed", failures_are_retried_and_then_dead_letters),
    ("ordered", a_message_group_keeps_its_order_through_failures),
    ("renewed", a_slow_handler_keeps_its_message),
];

fn check_everything(language: Language) -> Result<()> {
    let (mut server, site) = started(&["transactionTimeOut=2000", "transactionCheckInterval=500"])?;
    let agent = Agent::start(language)?;
    // Alone, since a client's first calls are slow and have only 3 s.
    let missing = agent.producer(&site.access, "missing");
    let refusal = missing.and_then(|producer| producer.send(&Draft::of("lost"))).err();
    assert_mentions(
        &refusal.context("there is no such topic")?.to_string(),
        &["kerolox topic create"],
    );
    let mut scenes = Vec::new();
    // Renewal is the broker's work alone.
    for &(name, scenario) in
        SCENARIOS.iter().filter(|it| it.0 != "renewed" || language == Language::Java)
    {
        site.create_topic(name, 4)?;
        let producer = agent.producer(&site.access, name)?;
        scenes.push((Scene { agent: &agent, site: &site, name, producer }, scenario));
    }
    side_by_side(scenes, |(scene, scenario)| scenario(&scene).context(scene.name))?;
    ensure!(server.terminate()?.success() && !server.log().contains("WARN"), "{}", server.log());
    Ok(())
}

#[test]
fn java() -> Result<()> {
    check_everything(Language::Java)
}

#[test]
fn python() -> Result<()> {
    check_everything(Language::Python)
}

#[test]
fn node() -> Result<()> {
    check_everything(Language::Node)
}

impl Scene<'_> {
    fn consumer(&self, kind: &str) -> Result<agent::Client<'_>> {
        self.agent.consumer(kind, &self.site.access, [self.name, self.name, "*"])
    }

    fn dead_letters(&self) -> Result<u64> {
        self.site.group(self.name)?["deadLetters"].as_u64().context("no count of dead letters")
    }
}

fn labelled(body: String) -> Draft {
    Draft {
        body,
        tag: Some("paid 已付".into()),
        keys: vec!["order-1".into(), "客户-2".into()],
        properties: [("region".into(), "华东 =1".into()), ("a b".into(), "c".into())].into(),
        group: Some("customer-2".into()),
        due_seconds: None,
    }
}

fn now_seconds() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs())
}

fn messages_arrive_whole_and_come_again_until_acknowledged(scene: &Scene) -> Result<()> {
    let (consumer, mut sent) = (scene.consumer("simple")?, BTreeMap::new());
    let many = (0..120).map(Draft::of);
    for draft in [labelled("✓".into()), Draft::of("x".repeat(LONG_BYTES))].into_iter().chain(many)
    {
        sent.insert(scene.producer.send(&draft)?.id, draft);
    }
    let mut received = consumer.receive_at_least(sent.len())?;
    assert!(received.iter().all(|it| (it.attempt, &*it.topic) == (1, scene.name)));
    assert!(
        BTreeMap::from_iter(received.iter().map(|it| (it.id.clone(), it.draft.clone()))) == sent
    );

    let (group, language) = (scene.site.group(scene.name)?, scene.agent.language);
    let shown = ["JAVA", "PYTHON", "NODE_JS"][language as usize];
    assert_eq!(
        (&group["lag"], &group["memberRows"][0]["language"]),
        (&sent.len().into(), &shown.into())
    );
    let metrics = run(Command::new("curl")
        .args(["--silent", "--noproxy", "*"])
        .arg(format!("http://{}/metrics", scene.site.http)))?;
    let is_lag = |line: &&str| {
        line.starts_with("rocketmq_consumer_lag_messages") && line.contains("\"whole\"")
    };
    assert!(metrics.lines().find(is_lag).context("no lag in the metrics")?.ends_with(" 122"));

    let last =
        received.remove(received.iter().position(|it| it.draft.body == "7").context("no 7")?);
    received.iter().try_for_each(|it| consumer.acknowledge(it))?;
    consumer.hide(&last, 1)?;
    let again = consumer.receive_at_least(1)?;
    assert_eq!(Vec::from_iter(again.iter().map(|it| (&it.id, it.attempt))), [(&last.id, 2)]);
    assert_mentions(
        &consumer.acknowledge(&last).unwrap_err().to_string(),
        &["INVALID_RECEIPT_HANDLE"],
    );
    consumer.acknowledge(&again[0])?;
    scene.site.wait_until_finished(scene.name)?;
    consumer.close()?;
    eventually("the member has gone", || Ok(scene.site.group(scene.name)?["members"] == 0))
}

#[tokio::main(flavor = "current_thread")]
async fn each_protocol_reads_what_the_other_sends(scene: &Scene) -> Result<()> {
    // Long enough for the remoting client to compress.
    let (draft, remoting) = (labelled("订单".repeat(2_000)), Client::new(&scene.site.name_server));
    let id = scene.producer.send(&draft)?.id;
    let mut stream = remoting
        .consumer("remoting")
        .subscribe(scene.name, Filter::tags("paid 已付"))
        .stream()
        .await?;
    let read =
        tokio::time::timeout(agent::PATIENCE, stream.next()).await?.context("it has ended")??;
    assert_eq!(
        (read.id(), read.tag(), read.body()),
        (Some(&*id), draft.tag.as_deref(), draft.body.as_bytes())
    );
    let mut keys = Vec::from_iter(read.keys());
    keys.sort();
    assert_eq!(keys, draft.keys);
    assert!(draft.properties.iter().all(|(name, value)| read.get(name) == Some(value)));
    assert_eq!(read.get("__SHARDINGKEY"), draft.group.as_deref());

    let message = Message::new(scene.name, draft.body.clone())
        .tag("paid 已付")
        .property("__SHARDINGKEY", "customer-2");
    let message = draft.keys.iter().fold(message, |message, key| message.key(key));
    let message = draft
        .properties
        .iter()
        .fold(message, |message, (name, value)| message.property(name, value));
    let other_id = remoting.producer().build().send(message).await?.id.to_string();
    let received = scene.consumer("simple")?.receive_at_least(2)?;
    let found = received.iter().find(|it| it.id == other_id).context("no message has the id")?;
    assert_eq!(found.draft, draft);
    Ok(())
}

fn filters_choose(scene: &Scene) -> Result<()> {
    for (number, tag) in ["a", "b", "c", "a"].into_iter().enumerate() {
        let properties = [("n".to_owned(), number.to_string())].into();
        scene.producer.send(&Draft { tag: Some(tag.into()), properties, ..Draft::of(number) })?;
    }
    for (group, filter, expected) in
        [("tags", "a||c", &["0", "2", "3"][..]), ("sql", "n > 0 AND TAGS <> 'c'", &["1", "3"])]
    {
        let consumer =
            scene.agent.consumer("simple", &scene.site.access, [group, scene.name, filter])?;
        let mut received = consumer.receive_at_least(expected.len())?;
        received.extend(consumer.receive()?);
        assert_eq!(bodies(&received), expected);
    }
    let broken =
        scene.agent.consumer("simple", &scene.site.access, ["broken", scene.name, "n >"])?;
    assert_mentions(&broken.receive().unwrap_err().to_string(), &["expected"]);
    Ok(())
}

fn timed_messages_wait_and_can_be_recalled(scene: &Scene) -> Result<()> {
    let (consumer, due) = (scene.consumer("simple")?, now_seconds()? + 4);
    let timed = |body, due| Draft { due_seconds: Some(due), ..Draft::of(body) };
    let recalled = scene.producer.send(&timed("recalled", due + 3_600))?;
    scene.producer.send(&timed("kept", due))?;
    assert_eq!(scene.producer.recall(&recalled)?, recalled.id);
    assert!(scene.producer.recall(&recalled).is_err());
    let received = consumer.receive_at_least(1)?;
    assert!(now_seconds()? >= due);
    assert_eq!(Vec::from_iter(received.into_iter().map(|it| it.draft)), [timed("kept", due)]);
    Ok(())
}

fn transactions_end_or_are_checked(scene: &Scene) -> Result<()> {
    let consumer = scene.consumer("simple")?;
    for (body, ending) in [
        ("rolled back", "rollback"),
        ("dropped when asked", "none"),
        ("commit when asked", "none"),
        ("commit at once", "commit"),
    ] {
        scene.producer.transact(&Draft::of(body), ending)?;
    }
    let mut received = consumer.receive_at_least(2)?;
    eventually("none is pending", || {
        Ok(!scene.site.run("message transactions --json")?.contains(scene.name))
    })?;
    received.extend(consumer.receive()?);
    assert_eq!(bodies(&received), ["commit at once", "commit when asked"]);
    Ok(())
}

fn attempts(handled: &[Seen], body: &str) -> Vec<u32> {
    handled.iter().filter(|it| it.draft.body == body).map(|it| it.attempt).collect()
}

fn failures_are_retried_and_then_dead_letters(scene: &Scene) -> Result<()> {
    scene.site.run("group create pushed --max-retries 2 --retry-delays 1s")?;
    let consumer = scene.consumer("push")?;
    let failing = scene.producer.send(&labelled("fail".into()))?;
    ["fine", "fail once"]
        .into_iter()
        .try_for_each(|body| scene.producer.send(&Draft::of(body)).map(drop))?;
    eventually("there is a dead letter", || Ok(scene.dead_letters()? == 1))?;
    scene.site.wait_until_finished(scene.name)?;
    let handled = consumer.handled()?;
    assert_eq!(
        ["fine", "fail once", "fail"].map(|body| attempts(&handled, body)),
        [vec![1], vec![1, 2], vec![1, 2, 3]]
    );
    let reader =
        scene.agent.consumer("simple", &scene.site.access, ["auditors", "%DLQ%pushed", "*"])?;
    let dead = reader.receive_at_least(1)?.remove(0);
    assert_eq!((&dead.id, dead.draft), (&failing.id, labelled("fail".into())));

    scene.site.run("dlq redrive pushed --yes")?;
    eventually("it has had all its attempts again", || {
        Ok(attempts(&consumer.handled()?, "fail") == [1, 2, 3, 1, 2, 3])
    })?;
    let last = consumer.handled()?.pop().context("nothing was handled")?;
    assert_eq!((last.id, &*last.topic), (failing.id, scene.name));
    eventually("it is a dead letter again", || Ok(scene.dead_letters()? == 1))
}

fn a_message_group_keeps_its_order_through_failures(scene: &Scene) -> Result<()> {
    scene.site.run("group create ordered --ordered true --max-retries 1 --retry-delays 1s")?;
    let (consumer, groups) = (scene.consumer("push")?, ["a", "b", "c"]);
    for body in ["1", "fail once", "2", "fail", "3"] {
        for group in groups {
            scene.producer.send(&Draft { group: Some(group.into()), ..Draft::of(body) })?;
        }
    }
    scene.site.wait_until_finished(scene.name)?;
    let handled = consumer.handled()?;
    for group in groups {
        let own = handled.iter().filter(|it| it.draft.group.as_deref() == Some(group));
        let own = Vec::from_iter(own.map(|it| &*it.draft.body));
        assert_eq!(own, ["1", "fail once", "fail once", "2", "fail", "fail", "3"]);
    }
    assert_eq!(scene.dead_letters()?, 3);
    Ok(())
}

/// It takes longer than a lease lasts.
fn a_slow_handler_keeps_its_message(scene: &Scene) -> Result<()> {
    let consumer = scene.consumer("push")?;
    scene.producer.send(&Draft::of("slow"))?;
    scene.site.wait_until_finished(scene.name)?;
    assert_eq!(attempts(&consumer.handled()?, "slow"), [1]);
    Ok(())
}
