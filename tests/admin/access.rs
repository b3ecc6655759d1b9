//! Access control: what is refused, and to whom.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use kerolox_harness::{RawClient, Server, assert_mentions, complaint, eventually};
use kerolox_wire::code::request::*;
use kerolox_wire::code::response::{NO_PERMISSION, SUCCESS};
use kerolox_wire::signature::Credentials;

use crate::KEROLOX;
use crate::rig::{GUARDED, ROOT, Signer, Tool, guarded, handle_of};

/// With room on both sides of those that Apache has.
fn every_code() -> impl Iterator<Item = i32> {
    (-1..=5_100).chain(OPERATE - 1..=OPERATE + 1).chain(200_000..=200_200)
}

/// The codes that are not refused, when each has all that any request could want.
fn served(
    mut client: RawClient,
    credentials: Option<&Credentials>,
    offset_id: &str,
) -> Result<BTreeSet<i32>> {
    let handle = handle_of(offset_id);
    let recall = base64_of(&format!("v1 orders broker-a 0 id {handle}"));
    let named = [
        ("topic key defaultTopic", "orders"),
        ("group consumerGroup groupName producerGroup", "billing"),
    ];
    let others = [
        ("offset commitLogOffset", &*handle),
        ("recallHandle", &recall),
        ("queueId", "0"),
        ("commitOrRollback", "8"),
    ];
    let body = r#"{"clientID":"c","consumerDataSet":[{"groupName":"billing"}],"consumerGroup":"billing","clientId":"c",
        "topic":"orders","groupName":"billing","subscriptionData":{"topic":"orders"},
        "acks":[{"c":"billing","t":"orders","q":0,"so":0,"b":""}]}"#;
    let mut served = BTreeSet::new();
    for code in every_code() {
        let fields = named
            .iter()
            .chain(&others)
            .flat_map(|(keys, value)| keys.split(' ').map(move |key| (key, value)));
        let body = if code == OPERATE { r#"{"op":"status"}"# } else { body };
        fields
            .fold(client.request(code), |frame, (key, value)| frame.text(key, value))
            .finish(body.as_bytes());
        credentials.inspect(|it| it.sign(&mut client.output, 0));
        served.extend((client.reply()?.head.code != NO_PERMISSION).then_some(code));
    }
    Ok(served)
}

fn base64_of(text: &str) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::URL_SAFE, text)
}

#[test]
fn every_request_is_refused_without_a_right_but_for_looking_up_routes() -> Result<()> {
    let server = guarded(&[])?;
    let (broker, name_server) = (server.ports.broker_address(), server.ports.name_server_address());
    Tool::new(&server, ROOT).create_user("idle", &["Topic:other All", "Group:other All"])?;
    let id = Signer::connect(&broker, ROOT)?.send("orders", "", "secret")?;
    let look_ups = BTreeSet::from([
        GET_ROUTEINFO_BY_TOPIC,
        GET_BROKER_CLUSTER_INFO,
        GET_ALL_TOPIC_LIST_FROM_NAMESERVER,
        GET_TOPICS_BY_CLUSTER,
        GET_SYSTEM_TOPIC_LIST_FROM_NS,
        GET_BROKER_MEMBER_GROUP,
    ]);
    let callers = [
        (None, vec![]),
        (Some(Credentials::new(ROOT, "a guess")), vec![]),
        (Some(Credentials::new("idle", "idle's secret")), vec![UNREGISTER_CLIENT]),
    ];
    for (credentials, harmless) in callers {
        assert_eq!(
            served(RawClient::connect(&broker)?, credentials.as_ref(), &id)?,
            BTreeSet::from_iter(harmless)
        );
        assert_eq!(served(RawClient::connect(&name_server)?, credentials.as_ref(), &id)?, look_ups);
    }
    assert!(RawClient::connect(&format!("127.0.0.1:{}", server.ports.replication())).is_err());
    assert_mentions(&server.log(), &["denied a request"]);
    assert!(!server.log().contains("secret"));
    Ok(())
}

#[test]
fn every_operation_is_refused_without_a_right() -> Result<()> {
    let server = guarded(&[])?;
    let (root, idle) = (Tool::new(&server, ROOT), Tool::new(&server, "idle"));
    root.create_user("idle", &[])?;
    root.run("group create billing")?;
    let mut sender = Signer::connect(&server.ports.broker_address(), ROOT)?;
    let timer = sender.send("orders", "KEYS\u{1}k\u{2}TIMER_DELAY_SEC\u{1}600", "secret")?;
    let half = sender.send("orders", "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}shop", "secret")?;
    let (cancel, resolve) =
        (format!("message cancel {timer}"), format!("message resolve {half} commit"));
    let refused = [
        "topic show orders",
        "topic delete orders",
        "topic create new",
        "group show billing",
        "group update billing",
        "group reset billing orders --to latest",
        "message list orders",
        &cancel,
        &resolve,
        "dlq list billing",
        "dlq redrive billing",
        "user list",
        "user create new",
        "cluster status",
        "cluster config",
        "cluster config brokerPermission=4",
    ];
    refused.iter().try_for_each(|command| idle.exits(4, &format!("{command} --yes")).map(drop))?;
    for listing in ["topic list --all", "group list", "message timers", "message transactions"] {
        assert_eq!(
            (idle.json(listing)?.to_string(), root.json(listing)?[0].is_object()),
            ("[]".into(), true)
        );
    }
    for text in [&*timer, "k", "k --topic orders"] {
        idle.exits(3, &format!("message find {text}"))?;
        root.run(&format!("message find {text}"))?;
    }
    let mut idle = Signer::connect(&server.ports.broker_address(), "idle")?;
    for operation in [
        r#""metrics""#,
        r#""nodes""#,
        r#""history","afterMs":0"#,
        r#""send","topic":"orders","body":"x""#,
        r#""redrive","group":"billing","limit":1"#,
    ] {
        assert_eq!(
            idle.call(OPERATE, &[], &format!(r#"{{"op":{operation}}}"#))?.head.code,
            NO_PERMISSION
        );
    }
    Ok(())
}

#[test]
fn rights_change_on_an_open_connection_and_outlast_a_crash() -> Result<()> {
    let mut server = guarded(&[])?;
    let (root, address) = (Tool::new(&server, ROOT), server.ports.broker_address());
    root.create_user("shop", &[])?;
    let mut shop = Signer::connect(&address, "shop")?;
    let steps = [
        ("user grant shop Topic:ord* Sub", false),
        ("user grant shop Topic:ord* Pub,Sub", true),
        ("user grant shop Topic:orders Pub --deny", false),
        ("user revoke shop Topic:orders --yes", true),
        ("user grant shop Topic:ord* Pub --from 10.0.0.0/8", false),
        ("user grant shop Topic:ord* Pub --from 10.0.0.0/8,127.0.0.1", true),
        ("user disable shop", false),
        ("user enable shop", true),
    ];
    for (command, may_send) in steps {
        root.run(command)?;
        assert_eq!(shop.send("orders", "", "one").is_ok(), may_send, "{command}");
    }
    // A signature does not carry over to the next request.
    assert_eq!(
        shop.0.call(SEND_MESSAGE_V2, &[("b", "orders"), ("e", "0")], b"x")?.head.code,
        NO_PERMISSION
    );
    // The topic that is checked is the one that would be used.
    assert_eq!(
        shop.call(SEND_MESSAGE_V2, &[("b", "orders"), ("topic", "other"), ("e", "0")], "x")?
            .head
            .code,
        NO_PERMISSION
    );

    server.kill();
    server.start()?;
    let mut shop = Signer::connect(&address, "shop")?;
    shop.send("orders", "", "two")?;
    assert!(
        root.json("user password shop --yes")?["password"]
            .as_str()
            .is_some_and(|it| it.len() == 32)
    );
    assert!(shop.send("orders", "", "three").is_err());
    assert_mentions(&root.exits(1, "user delete root --yes")?, &["configuration"]);
    assert!(
        !root.run("user list --json")?.contains("password")
            && !root.run("cluster config")?.contains("secret")
    );
    Ok(())
}

#[test]
fn a_right_on_one_topic_reaches_no_message_of_another() -> Result<()> {
    let server = guarded(&["transactionTimeOut=0", "transactionCheckInterval=100"])?;
    let address = server.ports.broker_address();
    Tool::new(&server, ROOT).create_user("spy", &["Topic:own Pub,Sub", "Group:spies All"])?;
    let (mut root, mut spy) = (Signer::connect(&address, ROOT)?, Signer::connect(&address, "spy")?);
    let (own, other) = (spy.send("own", "", "mine")?, root.send("orders", "", "secret")?);
    for (id, code) in [(own, SUCCESS), (other, NO_PERMISSION)] {
        let fields = [
            ("offset", &*handle_of(&id)),
            ("topic", "own"),
            ("originTopic", "own"),
            ("group", "spies"),
            ("delayLevel", "1"),
        ];
        assert_eq!(spy.call(VIEW_MESSAGE_BY_ID, &fields, "")?.head.code, code);
        assert_eq!(spy.call(CONSUMER_SEND_MSG_BACK, &fields, "")?.head.code, code);
    }
    assert_eq!(
        spy.ask(|it| it.pull("%RETRY%billing", 0, 0, |pull| pull.group = "spies"))?.head.code,
        NO_PERMISSION
    );

    // A group's producers are asked in turn, so by the third check the spy would have had one.
    spy.call(HEART_BEAT, &[], r#"{"clientID":"spy","producerDataSet":[{"groupName":"shop"}]}"#)?
        .success()?;
    root.send("orders", "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}shop", "secret")?;
    for _ in 0..3 {
        assert_eq!(root.0.next_frame()?.map(|it| it.head.code), Some(CHECK_TRANSACTION_STATE));
    }
    spy.0.request(UNREGISTER_CLIENT).finish(&[]);
    assert!(spy.0.next_frame()?.is_some_and(|it| it.head.is_reply()));

    // Nor does it get the replies for a client whose id it claims, or a deleted user anything at all.
    Tool::new(&server, ROOT).create_user("gone", &["Topic:* Pub"])?;
    let mut gone = Signer::connect(&address, "gone")?;
    gone.call(HEART_BEAT, &[], r#"{"clientID":"gone"}"#)?.success()?;
    Tool::new(&server, ROOT).run("user delete gone --yes")?;
    let mut asker = Signer::connect(&address, ROOT)?;
    for client in [&mut asker, &mut spy] {
        client.call(HEART_BEAT, &[], r#"{"clientID":"asker"}"#)?.success()?;
    }
    let reply = |from: &mut Signer, to: &str| {
        let fields = [("b", "own"), ("e", "0"), ("i", &*format!("REPLY_TO_CLIENT\u{1}{to}"))];
        from.call(SEND_REPLY_MESSAGE_V2, &fields, "secret").map(|it| it.head.code)
    };
    assert_eq!([reply(&mut root, "gone")?, reply(&mut root, "asker")?], [1, SUCCESS]);
    assert_eq!(asker.0.next_frame()?.map(|it| it.body), Some(b"secret".into()));
    assert_eq!(reply(&mut spy, "asker")?, NO_PERMISSION);
    Ok(())
}

#[test]
fn a_slave_has_its_masters_users_and_relays_a_signed_member() -> Result<()> {
    let secret = "clusterSecret=known to both of them";
    let master = guarded(&["brokerName=pair", secret])?;
    let name_server = format!("namesrvAddr={}", master.ports.name_server_address());
    let slave =
        guarded(&["brokerName=pair", "brokerRole=SLAVE", "brokerId=1", secret, &name_server])?;
    let root = Tool::new(&master, ROOT);
    root.create_user("shop", &["Topic:orders Pub,Sub", "Group:billing Sub"])?;
    let heartbeat = r#"{"clientID":"relayed","consumerDataSet":[{"groupName":"billing"}]}"#;
    eventually("the slave follows", || {
        Ok(root.json("cluster status").is_ok_and(|it| it[1]["status"]["master"].is_string()))
    })?;
    // It hangs up each time that it opens its store again, as it does for its first copy.
    let join_and_send = || {
        let mut shop = Signer::connect(&slave.ports.broker_address(), "shop")?;
        shop.call(HEART_BEAT, &[], heartbeat)?.success()?;
        shop.send("orders", "", "relayed").map(|_| shop)
    };
    let mut member = None;
    eventually("the slave relays", || {
        member = join_and_send().ok();
        Ok(member.is_some())
    })?;
    eventually("the master has the member", || {
        Ok(root.run("group show billing").is_ok_and(|it| it.contains("relayed")))
    })?;
    assert_eq!(root.json("cluster status")?[0]["status"]["replicas"][0]["isConnected"], true);

    // The master would see the slave's address, and could not apply this.
    root.run("user grant shop Topic:menu Pub --from 10.0.0.0/8")?;
    eventually("the relay ends", || {
        Ok(member.as_mut().is_some_and(|it| it.send("orders", "", "x").is_err()))
    })?;
    eventually("relaying stops", || {
        Ok(join_and_send().is_err_and(|error| error.to_string().contains("is a slave")))
    })
}

#[test]
fn a_plain_acl_file_allows_what_it_did_and_no_more() -> Result<()> {
    let server = guarded(&[])?;
    let (root, file) = (Tool::new(&server, ROOT), tempfile::NamedTempFile::new()?);
    let import = format!("user import {} --yes", file.path().display());
    let text = "globalWhiteRemoteAddresses:\n- 10.10.103.*\naccounts:\n- accessKey: shop\n  secretKey: shop's secret\n  \
        whiteRemoteAddress:\n  admin: false\n  defaultTopicPerm: PUB\n  defaultGroupPerm: DENY\n  topicPerms:\n  - shut=DENY\n  \
        - feed=SUB\n  groupPerms:\n  # 消费组\n  - raw=SUB\n- accessKey: boss\n  secretKey: 12345678\n  admin: true\n";
    let utf16 = format!("\u{feff}{}", text.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for bytes in [text.as_bytes().to_vec(), utf16] {
        std::fs::write(&file, bytes)?;
        assert_mentions(&root.run(&import)?, &["imported 2 users", "10.10.103.*"]);
        let mut shop = Signer::connect(&server.ports.broker_address(), "shop")?;
        assert_eq!(
            ["any", "shut", "feed"].map(|topic| shop.send(topic, "", "x").is_ok()),
            [true, false, false]
        );
        let may_pull = |topic| {
            shop.ask(|it| it.pull(topic, 0, 0, |_| {}))
                .is_ok_and(|it| it.head.code != NO_PERMISSION)
        };
        assert_eq!(["any", "shut", "feed"].map(may_pull), [false, false, true]);
        shop.1 = Credentials::new("boss", "12345678");
        shop.call(AUTH_LIST_USER, &[], "")?.success()?;
    }
    for (mistake, cause) in [
        (("topicPerms", "topicPerm"), "topicPerm"),
        (("=DENY", "=deny"), "deny"),
        (("  admin: true", "\tadmin: true"), "line"),
    ] {
        std::fs::write(&file, text.replace(mistake.0, mistake.1))?;
        let said = root.exits(1, &import)?;
        assert!(said.contains(cause) && !said.contains("12345678"), "{said}");
    }
    Ok(())
}

#[test]
fn listening_off_loopback_needs_credentials_or_consent() -> Result<()> {
    let print = |settings: &[&str]| {
        let mut command = Command::new(KEROLOX);
        command.args(["serve", "--print", "bindAddress=0.0.0.0"]).args(settings);
        command
    };
    assert_mentions(
        &complaint(&mut print(&[]))?,
        &["authenticationEnabled=true", "allowAnonymous=true"],
    );
    assert_mentions(&complaint(&mut print(&GUARDED[1..]))?, &["allowAnonymous=true"]);
    assert_mentions(
        &complaint(&mut print(&["authenticationEnabled=TRUE"]))?,
        &["initAuthenticationUser"],
    );
    assert_mentions(
        &complaint(&mut print(&["authorizationEnabled=true"]))?,
        &["authenticationEnabled"],
    );
    let said = complaint(&mut print(&[
        GUARDED[0],
        "initAuthenticationUser={“username”:“a”,“password”:“hunter2”}",
    ]))?;
    assert!(said.contains("straight double quotes") && !said.contains("hunter2"));
    let providers = [
        "authenticationMetadataProvider=org.apache.A",
        "authorizationMetadataProvider=org.apache.B",
    ];
    let output = print(&[GUARDED, providers].concat()).output()?;
    assert!(
        output.status.success()
            && output.stderr.is_empty()
            && !String::from_utf8(output.stdout)?.contains("secret")
    );
    Ok(())
}

#[test]
fn only_a_broker_with_credentials_can_join_a_guarded_name_server() -> Result<()> {
    let inner =
        r#"innerClientAuthenticationCredentials={"accessKey":"node","secretKey":"known to nodes"}"#;
    let first = guarded(&[inner])?;
    let name_server = format!("namesrvAddr={}", first.ports.name_server_address());
    let stranger = Server::started(&[KEROLOX], &["cores=1", "brokerName=stranger", &name_server])?;
    let _second = guarded(&[inner, "brokerName=second", &name_server])?;
    eventually("the stranger is refused", || Ok(stranger.log().contains("access key")))?;
    let root = Tool::new(&first, ROOT);
    eventually("the second has joined", || Ok(root.run("cluster status")?.contains("second")))?;
    root.run("topic create orders")?;
    root.run("user create shop --broker second")?;
    assert_mentions(&root.exits(1, "user create shop")?, &["--password-file"]);
    root.run("user password shop --yes")?;
    root.create_user("shop", &["Topic:orders Pub"])?;
    assert_eq!(root.run("user list")?.matches("Pub on Topic:orders").count(), 2);
    let down = format!("{};127.0.0.1:1", first.ports.name_server_address());
    root.run("group create gone")?;
    assert_mentions(
        &root.run(&format!("group delete gone --yes -n {down}"))?,
        &["not been told", "deleted the group"],
    );
    let listed = root.json("topic list")?;
    assert_eq!([&listed[0]["broker"], &listed[1]["broker"]], ["broker-a", "second"]);
    assert!(listed[2].is_null());
    assert_mentions(
        &root.exits(1, "topic delete orders --broker second --yes")?,
        &["whole cluster"],
    );
    Ok(())
}

#[test]
fn a_client_that_keeps_using_an_old_password_shuts_out_no_other() -> Result<()> {
    let server = guarded(&[])?;
    let address = server.ports.broker_address();
    let guess = |client: &mut RawClient| {
        client.request(GET_BROKER_CONFIG).finish(&[]);
        Credentials::new(ROOT, "an old password").sign(&mut client.output, 0);
        client.reply().map(|reply| reply.remark)
    };
    let mut stale = RawClient::connect(&address)?;
    for _ in 0..500 {
        assert_mentions(&guess(&mut stale)?, &["signature is wrong"]);
    }
    let mut current = Signer::connect(&address, ROOT)?;
    current.send("orders", "", "before")?;

    // Each of these is a guess, and they soon reach the limit.
    let is_held_back =
        || anyhow::Ok(guess(&mut RawClient::connect(&address)?)?.contains("too many"));
    assert!((0..5_000).any(|_| is_held_back().unwrap()));
    current.send("orders", "", "after").map(drop)
}
