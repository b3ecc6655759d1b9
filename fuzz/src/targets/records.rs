//! Stored records are read only whole, change only where they are meant to, and can be copied.

use kerolox_wire::record::{self, MAX_FIXED_BYTES, NewRecord, Record, sys_flag};

pub fn check(input: &[u8]) {
    let (mut records, mut rest) = (record::iter(input), input);
    while !rest.is_empty() {
        let Some(record) = records.next().expect("bytes were passed over") else { break };
        let bytes = rest.split_off(..record.length).expect("a record is longer than its input");
        assert_eq!(Record::parse(&bytes[..bytes.len() - 1]), None);
        assert_eq!(record.offset_id().len(), 2 * (record.store_host.len() + 8));
        check_changes(record, bytes.to_vec());
        check_copy(record);
    }
    assert_eq!(records.next(), None);
}

fn check_changes(record: Record, mut bytes: Vec<u8>) {
    record::stamp(&mut bytes, 1, 2, 3);
    record::set_reconsume_times(&mut bytes[..record.length.min(MAX_FIXED_BYTES)], 4);
    let changed = Record { queue_offset: 1, handle: 2, stored_ms: 3, reconsume_times: 4, ..record };
    assert_eq!(Record::parse(&bytes), Some(changed));
}

/// As a retry does.
fn check_copy(record: Record) {
    let topic = str::from_utf8(record.topic).ok().filter(|topic| topic.len() <= u8::MAX.into());
    let (Some(topic), Some(born_host)) = (topic, record.born_address()) else { return };
    let Record { queue_id, flag, sys_flag, born_ms, reconsume_times, body, properties, .. } =
        record;
    let mut bytes = Vec::new();
    let given = NewRecord {
        queue_id,
        flag,
        sys_flag,
        born_ms,
        reconsume_times,
        body,
        properties,
        ..sample()
    };
    NewRecord { topic, born_host, ..given }.write(&mut bytes);

    let copy = Record::parse(&bytes).unwrap();
    let born = copy.born_address().unwrap();
    assert_eq!((born.ip(), born.port()), (born_host.ip().to_canonical(), born_host.port()));
    assert_eq!((copy.sys_flag ^ sys_flag) & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6), 0);
    assert_eq!(copy.body_checksum, record::body_checksum(body));
    assert_eq!((copy.queue_id, copy.flag), (queue_id, flag));
    assert_eq!((copy.born_ms, copy.reconsume_times), (born_ms, reconsume_times));
    assert_eq!((copy.body, copy.topic, copy.properties), (body, record.topic, properties));
}

fn sample() -> NewRecord<'static> {
    NewRecord {
        queue_id: 3,
        flag: 7,
        sys_flag: sys_flag::COMPRESSED,
        born_ms: 1_700_000_000_000,
        born_host: "10.0.0.2:5000".parse().unwrap(),
        store_host: "10.0.0.1:10911".parse().unwrap(),
        reconsume_times: 2,
        body: b"body",
        topic: "orders",
        properties: b"TAGS\x01paid\x02",
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let long_topic = "t".repeat(200);
    let layouts = [
        sample(),
        NewRecord { born_host: "[::1]:5000".parse().unwrap(), ..sample() },
        NewRecord { topic: &long_topic, ..sample() },
    ];
    let followed_by_another = |first: &NewRecord| {
        let mut bytes = Vec::new();
        first.write(&mut bytes);
        sample().write(&mut bytes);
        bytes
    };
    layouts.iter().map(followed_by_another).collect()
}
