//! Records, properties, filters and bodies.

use kerolox_wire::body::{self, BrokerData, Heartbeat, IdStyle, Route};
use kerolox_wire::record::{self, NewRecord, Record};
use kerolox_wire::{MAX_JSON_DEPTH, batch, properties, pull};

fn stamped(born_host: &str, topic: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let new = NewRecord {
        queue_id: 3,
        flag: 7,
        sys_flag: record::sys_flag::STORE_HOST_V6,
        born_ms: 11,
        born_host: born_host.parse().unwrap(),
        store_host: "10.0.0.1:10911".parse().unwrap(),
        reconsume_times: 2,
        body: b"body",
        topic,
        properties: b"k\x01v",
    };
    new.write(&mut bytes);
    record::stamp(&mut bytes, 5, 0xAB, 13);
    bytes
}

#[test]
fn records_read_back_in_each_layout() {
    let long = "t".repeat(200);
    let layouts = [
        ("1.2.3.4:5", "T", 91),
        ("[::ffff:1.2.3.4]:5", "T", 91),
        ("[::1]:5", "T", 103),
        ("1.2.3.4:5", long.as_str(), 92),
    ];
    for (born_host, topic, overhead) in layouts {
        let bytes = stamped(born_host, topic);
        assert_eq!(bytes.len(), overhead + 4 + topic.len() + 3);
        let read = Record::parse(&bytes).unwrap();
        assert_eq!((read.queue_id, read.flag, read.reconsume_times), (3, 7, 2));
        assert_eq!((read.queue_offset, read.born_ms, read.stored_ms), (5, 11, 13));
        assert_eq!((read.body, read.topic), (&b"body"[..], topic.as_bytes()));
        assert_eq!(read.offset_id(), "0A00000100002A9F00000000000000AB");
        assert!((0..bytes.len()).all(|cut| Record::parse(&bytes[..cut]).is_none()));
    }
}

#[test]
fn a_cut_batch_ends_with_one_error() {
    let member = batch::Member { flag: 1, body: b"body", properties: b"k\x01v" };
    let mut bytes = Vec::new();
    member.write(&mut bytes);
    member.write(&mut bytes);
    assert_eq!(batch::iter(&bytes).collect::<Vec<_>>(), [Some(member); 2]);
    assert_eq!(batch::iter(&bytes[..bytes.len() - 1]).collect::<Vec<_>>(), [Some(member), None]);
}

#[test]
fn properties_need_no_final_separator() {
    let mut bytes = b"junk\x02a\x01x\x01y".to_vec();
    assert_eq!(properties::get(&bytes, b"a"), Some(&b"x\x01y"[..]));
    properties::push(&mut bytes, b"b", b"2");
    let pairs: Vec<_> = properties::iter(&bytes).collect();
    assert_eq!(pairs, [(&b"a"[..], &b"x\x01y"[..]), (b"b", b"2")]);
}

#[test]
fn tag_expressions() {
    let tags = |expression| pull::tags(expression).collect::<Vec<_>>();
    assert_eq!(tags(" a || 订单||b c "), ["a", "订单", "b c"]);
    assert!(tags("*").is_empty() && tags("").is_empty());
}

#[test]
fn old_clients_get_bare_broker_ids() {
    let broker = BrokerData {
        cluster: "c".into(),
        broker_name: "b\"".into(),
        broker_addrs: [(0, "h:1".into()), (1, "h:2".into())].into(),
    };
    let route =
        Route { broker_datas: vec![broker], queue_datas: Vec::new(), services: Default::default() };
    assert!(route.encode(IdStyle::for_client(317, false)).contains(r#"{0:"h:1",1:"h:2"}"#));
    let quoted = route.encode(IdStyle::for_client(401, false));
    assert_eq!(body::decode::<Route>(quoted.as_bytes()).unwrap(), route);
}

#[test]
fn a_heartbeat_may_be_loosely_typed() {
    let text = br#"{"clientID":"c","producerDataSet":null,"consumerDataSet":[
        {"groupName":"g","messageModel":0,"subscriptionDataSet":[{"topic":"T","subVersion":"17"}]},
        {"groupName":"h","messageModel":"CLUSTERING","subscriptionDataSet":null}]}"#;
    let Heartbeat { consumers, .. } = body::decode(text).unwrap();
    assert_eq!((consumers[0].broadcast, consumers[1].broadcast), (true, false));
    let subscription = &consumers[0].subscriptions[0];
    assert_eq!((subscription.version, subscription.expression_type()), (17, "TAG"));
}

#[test]
fn the_limit_on_nesting_holds_in_a_key_that_is_ignored() {
    let decode = |depth: usize| {
        let [open, close] = [r#"{"]":"#, "}"].map(|part| part.repeat(depth - 1));
        body::decode::<Heartbeat>(format!(r#" {{"clientID":"c","x":{open}0{close}}}"#).as_bytes())
    };
    assert!(decode(MAX_JSON_DEPTH).is_ok());
    assert_eq!(
        decode(MAX_JSON_DEPTH + 1).unwrap_err().to_string(),
        "nesting deeper than 32 levels"
    );
}
