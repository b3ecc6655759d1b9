//! Each kind of JSON body is refused with a reply that can be read, or survives being written
//! again. The input is tried as every kind.

use kerolox_wire::body::{
    self, AssignmentRequest, BatchAcks, BrokerData, ClientConfig, ConsumerList, GroupConfig,
    Heartbeat, IdStyle, LockRequest, MessageQueue, QueueData, Registration, Route, SetMode,
    TopicConfig, TopicList,
};
use kerolox_wire::{Decoder, Encoding, Head, MAX_JSON_DEPTH, Refusal};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use crate::nesting;

pub fn check(json: &[u8]) {
    if decode::<IgnoredAny>(json).is_some() {
        nesting::assert_within_limit(json);
    } else if serde_json::from_slice::<IgnoredAny>(json).is_ok() {
        assert!(nesting::may_pass_limit(json), "valid JSON was refused");
    }
    decode::<AssignmentRequest>(json);
    decode::<BatchAcks>(json);
    decode::<ClientConfig>(json);
    decode::<Heartbeat>(json);
    decode::<LockRequest>(json);
    decode::<SetMode>(json);
    round_trip::<ConsumerList>(json);
    round_trip::<GroupConfig>(json);
    round_trip::<Registration>(json);
    round_trip::<TopicList>(json);
    if let Some(route) = decode::<Route>(json) {
        assert_eq!(decode(route.encode(IdStyle::Quoted).as_bytes()), Some(route));
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    body::decode(json).map_err(|error| assert_readable(error.into())).ok()
}

fn assert_readable(refusal: Refusal) {
    let (mut bytes, mut decoder) = (Vec::new(), Decoder::default());
    refusal.write(&mut bytes, Head::request(Encoding::Json, 0, 0));
    let read = Refusal::from_reply(&decoder.decode(&bytes).unwrap().unwrap());
    assert!(read.code == refusal.code && refusal.remark.starts_with(&read.remark));
}

fn round_trip<T: Serialize + DeserializeOwned>(json: &[u8]) {
    if let Some(written) = decode::<T>(json).as_ref().map(body::encode) {
        assert_eq!(body::encode(&body::decode::<T>(&written).unwrap()), written);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut registration = Registration::default();
    registration.topics.topic_config_table.insert("T".into(), TopicConfig::default());
    let queue = MessageQueue { topic: "T".into(), broker_name: "b".into(), queue_id: 1 };
    // Only clients write these, so we have no encoders for them.
    let subscription = json!({"topic": "T", "subString": "a || b", "subVersion": "17",
        "expressionType": null, "codeSet": [97, 98]});
    let from_clients = [
        json!({"clientID": "c", "producerDataSet": [{"groupName": "p"}], "consumerDataSet": [
            {"groupName": "g", "messageModel": 0, "subscriptionDataSet": [subscription]},
            {"groupName": "h", "messageModel": "CLUSTERING", "subscriptionDataSet": null}]}),
        json!({"subscriptionData": subscription}),
        json!({"consumerGroup": "g", "clientId": "c", "mqSet": [queue]}),
        json!({"topic": "T", "consumerGroup": "g", "mode": "POP", "strategyName": "AVG"}),
        json!({"acks": [{"c": "g", "t": "T", "q": 1, "so": 40, "b": "Bw=="}]}),
    ];
    let ours = [
        body::encode(&registration),
        body::encode(&GroupConfig::default()),
        body::encode(&ConsumerList { consumer_id_list: vec!["c@1".into()] }),
        body::encode(&TopicList { topic_list: vec!["T".into()] }),
        sample_route().encode(IdStyle::Quoted).into(),
        format!(r#"{{"x":{}}}"#, nesting::arrays(MAX_JSON_DEPTH - 1)).into(),
    ];
    from_clients.iter().map(body::encode).chain(ours).collect()
}

fn sample_route() -> Route {
    let broker_addrs = [(0, "h:1".into()), (1, "h:2".into())].into();
    let broker = BrokerData { cluster: "c".into(), broker_name: "b".into(), broker_addrs };
    let queues = QueueData {
        broker_name: "b".into(),
        read_queue_nums: 4,
        write_queue_nums: 4,
        perm: 6,
        topic_sys_flag: 0,
    };
    Route { broker_datas: vec![broker], queue_datas: vec![queues], services: Default::default() }
}
