//! What no client sends, and how a fetch waits.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use kerolox_loadgen::kafka::{Batch, Batching, Connection, Fields, Stream};

use crate::rig::{connected, started};

fn good() -> Batch {
    Batch::of([&b"first"[..], b"second"])
}

#[test]
fn a_bad_batch_is_refused_and_its_neighbours_are_stored() -> Result<()> {
    let (_server, mut connection) = connected(&[])?;
    let mut bomb = GzEncoder::new(Vec::new(), Compression::fast());
    bomb.write_all(&[0; 1 << 20])?;
    let (mut corrupt, mut old) = (good().encode(), good().encode());
    (corrupt[70], old[16]) = (!corrupt[70], 1);
    let mut long = GzEncoder::new(Vec::new(), Compression::fast());
    long.write_all(&Batch::of([&vec![0; 15 << 20][..]]).records)?;
    let cases = [
        (Batch { attributes: 1, count: 1, records: long.finish()?, ..good() }.encode(), 10),
        (corrupt, 2),
        (old, 87),
        (good().encode()[..70].to_vec(), 87),
        (good().encode().repeat(2), 87),
        (Vec::new(), 87),
        (Batch { count: 3, ..good() }.encode(), 87),
        (Batch { count: 1, ..good() }.encode(), 87),
        (Batch::of([]).encode(), 87),
        (Batch { count: i32::MAX, ..good() }.encode(), 10),
        (Batch { attributes: 0x20, ..good() }.encode(), 87),
        (Batch { attributes: 0x10, ..good() }.encode(), 87),
        (Batch { attributes: 1, records: bomb.finish()?.repeat(33), ..good() }.encode(), 10),
        (
            Batch { attributes: 2, records: vec![0xFF, 0xFF, 0xFF, 0xFF, 0x07], ..good() }.encode(),
            10,
        ),
        (Batch::of([&vec![0; 5 << 20][..]]).encode(), 10),
    ];
    let codecs = (1..8).map(|attributes| (Batch { attributes, ..good() }.encode(), 87));
    for ((bad, code), number) in cases.into_iter().chain(codecs).zip(0..) {
        connection.write(
            &Fields::produce("t", 1, &[(0, &bad), (0, &good().encode()), (1, &good().encode())])
                .frame(),
        )?;
        assert_eq!(connection.produced()?, [(code, -1), (0, 2 * number), (3, -1)], "case {number}");
    }
    Ok(())
}

#[test]
fn a_bad_request_costs_only_its_connection() -> Result<()> {
    let (server, mut bystander) = connected(&[])?;
    let address = server.ports.kafka_address();
    let produce = Fields::produce("t", 1, &[(0, &good().encode())]).0;
    let mut frames = vec![
        vec![0, 0, 0, 0],
        vec![0, 0, 0, 2, 0, 3],
        vec![0xFF; 6],
        [&(3_u32 << 20).to_be_bytes()[..], &[0, 3]].concat(),
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        Fields::of(999, 0).frame(),
        Fields::of(0, 2).frame(),
        Fields::of(3, 1).i32(i32::MAX).frame(),
        Fields::produce("missing", 0, &[(0, &good().encode())]).frame(),
    ];
    frames.extend(
        (4..produce.len()).step_by(3).map(|length| Fields(produce[..length].to_vec()).frame()),
    );
    for frame in frames {
        let mut connection = Connection::open(&address)?;
        connection.write(&frame)?;
        let kind = connection
            .reply()
            .err()
            .and_then(|it| it.downcast::<std::io::Error>().ok())
            .map(|it| it.kind());
        assert_eq!(kind, Some(std::io::ErrorKind::UnexpectedEof), "{frame:?}");
    }
    assert_eq!(bystander.produce("t", &good().encode())?, (0, 0));
    Ok(())
}

/// Most of a request's fields may be zero, so these get past decoding often enough.
#[test]
fn no_request_of_any_version_stops_the_broker_or_goes_unencoded() -> Result<()> {
    let (server, mut bystander) = connected(&[])?;
    let mut offered = bystander.call(Fields::of(18, 9_999))?;
    assert_eq!(offered.i16(), Some(35));
    let served = Vec::from_iter(
        (0..offered.i32().unwrap()).map(|_| [(); 3].map(|()| offered.i16().unwrap())),
    );
    let (mut random, mut answered) = (fastrand::Rng::with_seed(1), 0);
    let pieces: [&[u8]; 9] = [
        &[0],
        &[1],
        &[2],
        &[0, 0],
        &[0, 1, b't'],
        &[2, b't'],
        &[0, 0, 0, 0],
        &[0, 0, 0, 1],
        &[0xFF; 4],
    ];
    // A fetch would wait as long as chance has it.
    for [key, first, last] in served.into_iter().filter(|&[key, ..]| ![1, 78].contains(&key)) {
        for version in (first..=last).flat_map(|version| [version; 12]) {
            let body = (0..random.u8(..12))
                .fold(Fields::of(key, version), |it, _| it.raw(random.choice(pieces).unwrap()));
            let mut connection = Connection::open(&server.ports.kafka_address())?;
            answered += u32::from(connection.call(body.raw(&[random.u8(..2); 64])).is_ok());
        }
    }
    assert!(answered > 300, "only {answered} were answered");
    let log = server.log();
    assert_eq!(
        log.lines().find(|line| line.contains("closing")
            && !line.contains("malformed")
            && !line.contains("3 to 8")),
        None
    );
    assert_eq!(bystander.create_topic("after", 1, &[])?, 0);
    Ok(())
}

#[test]
fn a_fetch_waits_for_its_least_bytes_and_no_longer_than_it_asked() -> Result<()> {
    let (server, mut connection) = connected(&[])?;
    connection.produce("t", &good().encode())?;
    let started = Instant::now();
    assert_eq!(connection.fetch("t", &[1], (300, 100))?[0].batches.len(), 1);
    assert!(started.elapsed().as_millis() >= 299);
    assert_eq!(
        [-1, 3].map(|offset| connection.fetch("t", &[offset], (50_000, 1)).unwrap()[0].code),
        [1, 1]
    );
    let mut other = Connection::open(&server.ports.kafka_address())?;
    let waiting = std::thread::spawn(move || other.fetch("t", &[0], (50_000, 100)));
    connection.produce("t", &good().encode())?;
    assert_eq!(waiting.join().unwrap()?[0].batches, [0..2, 2..4]);
    Ok(())
}

#[test]
fn a_backlog_is_read_whole_from_the_disk() -> Result<()> {
    let server = started(&["cores=1"])?;
    let mut stream = Stream::start(&server.ports.kafka_address(), "backlog")?;
    let shapes = [(10, 1_000, 100_000), (1_000, 1, 2_000), (10_000, 5, 4_000)];
    let sent = shapes.map(|(body_bytes, records, count)| {
        stream.produce(Batching { body_bytes, records }, count).unwrap()
    });
    assert_eq!(stream.read_all()?, sent.iter().sum::<u64>());
    Ok(())
}
