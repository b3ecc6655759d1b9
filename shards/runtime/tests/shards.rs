//! Real executors, channels and sockets.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::mpsc;

use kerolox_runtime::disk::{Disk, RealDisk};
use kerolox_runtime::net::{self, Inbox, Part};
use kerolox_runtime::{Shard, mesh, next_tick, on_helper};

/// Core 1 closes first and core 0 is slow to start, so that senders find their channels full.
#[test]
fn the_mesh_delivers_everything_in_order_however_the_cores_close() {
    const ITEMS: usize = 100;
    let shards = mesh(3).into_iter().enumerate().map(|(core, port)| {
        Shard::light(format!("core-{core}")).unwrap().run(async move || {
            let received = Rc::new(RefCell::new(Vec::new()));
            let inbox = received.clone();
            let mesh = port.connect(move |batch| inbox.borrow_mut().extend(batch));
            if core == 0 {
                next_tick().await;
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
            for item in 0..if core == 1 { 0 } else { ITEMS } {
                (0..3).for_each(|to| mesh.send(to, (core, item)));
                on_helper(|| ()).await;
            }
            mesh.close().await;
            received.take()
        })
    });
    for shard in shards.collect::<Vec<_>>() {
        let received = shard.join();
        for sender in [0, 2] {
            let items = received.iter().filter(|(from, _)| *from == sender);
            assert!(items.map(|&(_, item)| item).eq(0..ITEMS));
        }
    }
}

#[test]
fn output_of_every_kind_reaches_a_slow_reader_in_order() {
    let contents: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let directory = tempfile::tempdir().unwrap();
    let file = RealDisk.open_or_create(&directory.path().join("file")).unwrap();
    file.write_at(&contents, 0).unwrap();
    let mapping = file.map(contents.len()).unwrap();
    let ranges = [0..10, 10..9_000, 5..2_900_000, 7..200_000, 0..0, 1..5_000];

    let listener = net::listen("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let port = net::server(vec![listener], 1, None).remove(0);
    let (stop, stopped) = mpsc::channel::<()>();
    let (sent_ranges, memory) = (ranges.clone(), bytes::Bytes::from(contents.clone()));
    let shard = Shard::light("server".into()).unwrap().run(async move || {
        let server = port.open(move |connection| {
            for range in sent_ranges.clone() {
                connection.write(|out| out.push(b'>'));
                let in_memory = Part::Memory(memory.slice(range.clone()));
                connection.write_parts(vec![Part::File(mapping.clone(), range), in_memory]);
            }
            async move {
                let mut inbox = Inbox::default();
                while connection.receive(&mut inbox).await {
                    connection.write(|out| out.extend_from_slice(inbox.bytes()));
                    inbox.consume(inbox.bytes().len());
                }
            }
        });
        on_helper(move || stopped.recv()).await.unwrap();
        server.close(1_000).await;
    });

    client.write_all(b"echo").unwrap();
    let piece =
        |range: std::ops::Range<usize>| [b">", &contents[range.clone()], &contents[range]].concat();
    let expected = [ranges.map(piece).concat(), b"echo".to_vec()].concat();
    let mut received = vec![0; expected.len()];
    received.chunks_mut(1_000).for_each(|chunk| client.read_exact(chunk).unwrap());
    assert!(received == expected);
    stop.send(()).unwrap();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    shard.join();
}

#[test]
fn fetching_past_the_end_of_a_mapped_file_is_an_error_and_not_a_signal() {
    let directory = tempfile::tempdir().unwrap();
    let file = RealDisk.open_or_create(&directory.path().join("file")).unwrap();
    file.write_at(&[7; 4096], 0).unwrap();
    let mapping = file.map(1 << 20).unwrap();
    mapping.fetch(&[0..10, 20..4096]).unwrap();
    assert_eq!(mapping.bytes(20..22), [7, 7]);
    assert!(mapping.fetch(&[0..10, 4000..5000]).is_err());
}

#[test]
fn a_shard_ends_only_after_its_helpers() {
    let (done, finished) = mpsc::channel();
    let slow = move || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        done.send(()).unwrap();
    };
    Shard::light("short".into())
        .unwrap()
        .run(async || kerolox_runtime::spawn(on_helper(slow)))
        .join();
    finished.try_recv().unwrap();
}

#[test]
fn what_a_peer_sent_before_it_hung_up_is_read_even_if_a_write_has_failed() {
    let listener = net::listen("127.0.0.1:0".parse().unwrap()).unwrap();
    TcpStream::connect(listener.local_addr().unwrap()).unwrap().write_all(b"last words").unwrap();
    let port = net::server(vec![listener], 1, None).remove(0);
    let shard = Shard::light("server".into()).unwrap().run(async move || {
        let (report, reports) = mpsc::channel();
        let server = port.open(move |connection| {
            let report = report.clone();
            async move {
                // The first draws a reset, and the second fails.
                for _ in 0..3 {
                    connection.write(|out| out.push(0));
                    next_tick().await;
                }
                let mut inbox = Inbox::default();
                while connection.receive(&mut inbox).await {}
                report.send(inbox.bytes().to_vec()).unwrap();
            }
        });
        let received = on_helper(move || reports.recv()).await.unwrap();
        server.close(1_000).await;
        received
    });
    assert_eq!(shard.join(), b"last words");
}
