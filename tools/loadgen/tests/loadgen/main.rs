//! The load generator against a mock broker: does it count, time and verify truthfully?

mod mock;

use std::process::Command;
use std::time::Duration;

use kerolox_loadgen::{
    Crowd, Fault, Kind, Limit, Load, Pace, Target, deliver, read, read_back, send, send_watched,
};
use kerolox_wire::Encoding;
use mock::{BUSY, Message, Mock, QUEUES, Verdict};

const SHORT_TIMEOUT: Duration = Duration::from_millis(500);
const STALL: Duration = Duration::from_millis(300);

fn closed_loop(in_flight: usize, sends: u64) -> Load {
    Load { body_bytes: 100, pace: Pace::InFlight(in_flight), limit: Limit::sends(sends) }
}

fn open_loop(rate: u64, ms: u64) -> Load {
    let limit = Limit::duration(Duration::from_millis(ms));
    Load { body_bytes: 100, pace: Pace::PerSecond(rate), limit }
}

fn stalls_once(sends: usize) -> Verdict {
    if sends == 100 { Verdict::Stall(STALL) } else { Verdict::Store }
}

#[test]
fn what_is_sent_is_read_back_in_both_encodings() {
    let mock = Mock::start(|_| Verdict::Store);
    for encoding in [Encoding::Json, Encoding::Binary] {
        let target = Target { encoding, ..mock.target.clone() };
        let sent = send(&target, &closed_loop(50, 1001)).unwrap();
        assert_eq!((sent.report.messages, sent.report.body_bytes), (1001, 100_100));
        assert_eq!(read_back(&target, 32, &sent.receipt).unwrap().messages, 1001);
    }
    assert_eq!(read(&mock.target, 7).unwrap().messages, 2002);
}

#[test]
fn messages_larger_than_the_socket_buffers_get_through() {
    let mock = Mock::start(|_| Verdict::Store);
    let sent = send(&mock.target, &Load { body_bytes: 6 << 20, ..closed_loop(8, 8) }).unwrap();
    assert_eq!(read_back(&mock.target, 1, &sent.receipt).unwrap().body_bytes, 48 << 20);
}

/// Sends ten messages to each queue, tampers with the store, and expects reading back to object.
#[track_caller]
fn check_caught(tamper: fn(&mut [Vec<Message>]), expected: Fault) {
    let mock = Mock::start(|_| Verdict::Store);
    let sent = send(&mock.target, &closed_loop(8, 10 * u64::from(QUEUES))).unwrap();
    tamper(&mut mock.state.lock().unwrap().queues);
    let target = Target { timeout: SHORT_TIMEOUT, ..mock.target };
    let error = read_back(&target, 4, &sent.receipt).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&expected), "{error}");
}

#[test]
fn a_damaged_body_is_caught() {
    check_caught(|queues| queues[1][5].body[99] ^= 1, Fault::Corrupt { queue: 1, offset: 5 });
}

#[test]
fn a_gap_is_caught() {
    let gap = Fault::NotDense { queue: 1, expected: 5, found: 6 };
    check_caught(|queues| drop(queues[1].remove(5)), gap);
}

#[test]
fn a_repeat_is_caught() {
    let repeat = Fault::Repeated { queue: 1, offset: 5 };
    check_caught(|queues| queues[1][5].body = queues[1][0].body.clone(), repeat);
}

#[test]
fn a_message_in_the_wrong_queue_is_caught() {
    let stray = Fault::WrongQueue { queue: 1, offset: 5 };
    check_caught(|queues| queues[1][5].body = queues[2][5].body.clone(), stray);
}

#[test]
fn a_lost_tail_is_caught() {
    check_caught(|queues| queues[1].truncate(7), Fault::Missing { count: 3 });
}

#[test]
fn messages_that_changed_places_are_caught() {
    let swap = |queues: &mut [Vec<Message>]| {
        queues[1].swap(4, 5);
        (queues[1][4].offset, queues[1][5].offset) = (4, 5);
    };
    check_caught(swap, Fault::Moved);
}

#[test]
fn refusals_are_reported_and_are_not_throughput() {
    let mock = Mock::start(|sends| if sends % 4 == 0 { Verdict::Busy } else { Verdict::Store });
    let sent = send(&mock.target, &closed_loop(16, 400)).unwrap();
    let report = &sent.report;
    assert_eq!((report.messages, report.refused()), (300, 100));
    assert_eq!(report.refusals[&BUSY].first_remark, "busy");
    assert_eq!((report.messages_per_second * report.seconds).round(), 300.0);
    assert_eq!(read_back(&mock.target, 32, &sent.receipt).unwrap().messages, 300);
}

#[test]
fn a_closed_loop_keeps_to_its_window_and_gives_up_on_silence() {
    let mock = Mock::start(|_| Verdict::Ignore);
    let target = Target { timeout: SHORT_TIMEOUT, ..mock.target };
    let error = send(&target, &closed_loop(10, 1000)).unwrap_err();
    assert!(error.to_string().starts_with("no reply to 10 sends"), "{error}");
}

#[test]
fn an_open_loop_sends_its_whole_schedule_and_nothing_early() {
    let mock = Mock::start(|_| Verdict::Store);
    let before = std::time::Instant::now();
    assert_eq!(send(&mock.target, &open_loop(10_000, 300)).unwrap().report.messages, 3000);
    for (earlier_sends, &arrival) in mock.state.lock().unwrap().arrivals.iter().enumerate() {
        assert!(arrival - before >= Duration::from_micros(100) * earlier_sends as u32);
    }
}

#[test]
fn a_watched_load_shows_a_stall_as_it_happens_and_stops_when_it_is_left() {
    let mock = Mock::start(stalls_once);
    let target = Target { spins: false, ..mock.target.clone() };
    let (watcher, answers) = std::sync::mpsc::channel();
    let sent = std::thread::scope(|scope| {
        let load =
            scope.spawn(|| send_watched(&target, &open_loop(1000, 20_000), Kind::Plain, watcher));
        assert!(answers.into_iter().any(|answer| answer.latency >= STALL));
        load.join().unwrap().unwrap()
    });
    assert!(sent.report.messages < 20_000);
    assert_eq!(read_back(&target, 32, &sent.receipt).unwrap().messages, sent.report.messages);
}

#[test]
fn every_connection_of_a_crowd_must_be_answered() {
    let mock = Mock::start(|sends| if sends == 30 { Verdict::Busy } else { Verdict::Store });
    let mut crowd = Crowd::connect(&mock.target, 20).unwrap();
    crowd.send_on_each(100).unwrap();
    assert_eq!(read(&mock.target, 32).unwrap().messages, 20);
    assert!(crowd.send_on_each(100).is_err());
}

/// The bodies soon fill the socket, so most sends that fall due during the stall are written only
/// after it. Timed from their writing, they would look fast.
#[test]
fn open_loop_latency_includes_a_stall() {
    let mock = Mock::start(stalls_once);
    let target = Target { connections: 1, ..mock.target };
    let report =
        send(&target, &Load { body_bytes: 256 << 10, ..open_loop(1000, 400) }).unwrap().report;
    let stall_us = STALL.as_micros() as f64;
    assert_eq!(report.messages, 400);
    assert!(report.latency.max_us >= stall_us, "{report:?}");
    assert!(report.latency.p50_us >= stall_us / 4.0, "{report:?}");
}

#[test]
fn delivery_latency_includes_a_stall_and_leaves_out_older_messages() {
    let mock = Mock::start(stalls_once);
    send(&mock.target, &closed_loop(1, 10)).unwrap();
    let delivered = deliver(&mock.target, &open_loop(1000, 400), 32).unwrap();
    assert_eq!((delivered.sends.messages, delivered.deliveries.messages), (400, 400));
    let latency = delivered.deliveries.latency;
    assert!(latency.p50_us >= STALL.as_micros() as f64 / 4.0, "{latency:?}");
}

#[test]
fn impossible_loads_are_explained() {
    let mock = Mock::start(|_| Verdict::Store);
    for (load, complaint) in [
        (Load { body_bytes: 5, ..closed_loop(1, 1) }, "a body is 32 to"),
        (closed_loop(0, 1), "can be in flight"),
        (open_loop(0, 1), "the rate"),
    ] {
        let error = send(&mock.target, &load).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn the_command_prints_json() {
    let mock = Mock::start(|_| Verdict::Store);
    let output = Command::new(env!("CARGO_BIN_EXE_loadgen"))
        .args(["send", "--count=50", "--read-back", "--json"])
        .args([format!("--broker={}", mock.target.address), format!("--queues={QUEUES}")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let reports: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(reports["send"]["messages"], 50);
    assert_eq!(reports["read"]["body_bytes"], 50 * 1024);
}
