use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use kerolox_wire::Decoder;
use kerolox_wire::code::response;

use super::channel::read_frame;
use super::*;

/// A name server that reports each registration's version and number of topics.
fn listen(listener: &TcpListener, registrations: &Sender<(i64, usize)>) {
    let (mut stream, _) = listener.accept().unwrap();
    let note = |frame: &Frame| {
        let TopicTable { data_version, topic_config_table } =
            body::decode::<Registration>(frame.body).unwrap().topics;
        registrations.send((data_version.counter, topic_config_table.len())).unwrap();
        let mut reply = Vec::new();
        FrameWriter::new(&mut reply, frame.head.reply(response::SUCCESS)).finish(&[]);
        reply
    };
    while let Ok(request) = read_frame(&mut stream) {
        stream.write_all(&note(&Decoder::default().decode(&request).unwrap().unwrap())).unwrap();
    }
}

fn link_to(address: SocketAddr, topics: &[&str]) -> Link {
    let name_server = NameServer {
        address: address.to_string(),
        own: false,
        advertised: Advertised::Facing,
        tls: None,
        credentials: None,
    };
    let settings = Settings {
        cluster: "cluster".into(),
        broker_name: "broker".into(),
        port: 1,
        ..Settings::default()
    };
    let identity =
        Identity { id: 0, epoch: 0, replication_port: None, on_master: Arc::new(|_| {}) };
    let topic = |name: &&str| TopicConfig { topic_name: name.to_string(), ..Default::default() };
    Link::new(name_server, settings, identity, topics.iter().map(topic).collect())
}

#[test]
fn a_change_gets_a_new_version_and_a_renewal_does_not() -> io::Result<()> {
    let (listener, (sender, registrations)) = (TcpListener::bind("127.0.0.1:0")?, channel());
    let mut link = link_to(listener.local_addr()?, &["a", "b"]);
    std::thread::spawn(move || listen(&listener, &sender));
    for changed in [None, None, Some("a")] {
        link.unsent.extend(changed.map(str::to_owned));
        link.due = Instant::now();
        link.catch_up()?;
    }
    assert_eq!(Vec::from_iter(registrations.try_iter()), [(1, 2), (1, 2), (2, 1), (2, 2)]);
    Ok(())
}

#[test]
fn a_setting_that_changes_no_permission_is_no_news() {
    let mut link = link_to(([127, 0, 0, 1], 1).into(), &["same", "changed"]);
    for (name, perm) in [("same", 0), ("changed", 4), ("closed template", 0)] {
        link.revise(TopicConfig { topic_name: name.to_owned(), perm, ..Default::default() });
    }
    assert_eq!(Vec::from_iter(link.unsent), ["changed"]);
}
