//! Sends that each have a topic or a connection to themselves, so that a template would not pay.

use kerolox_wire::code::request;
use kerolox_wire::properties;
use kerolox_wire::send::SendRequest;

use crate::Target;
use crate::body::{Bodies, Stamp};
use crate::target::GROUP;
use crate::template::wall_ms;

/// The messages of one run.
pub(crate) struct LoneSends {
    run: u64,
    bodies: Bodies,
}

impl LoneSends {
    pub fn new() -> Self {
        Self { run: fastrand::u64(..), bodies: Bodies::default() }
    }

    pub fn stamp(&self, sequence: u64) -> Stamp {
        Stamp { run: self.run, sequence, started: 0 }
    }

    /// Appends a send. It names no default topic, so it cannot create its own.
    pub fn write(
        &mut self,
        target: &Target,
        sequence: u64,
        body_bytes: usize,
        opaque: i32,
        out: &mut Vec<u8>,
    ) {
        let (stamp, mut list) = (self.stamp(sequence), Vec::new());
        properties::push(&mut list, properties::UNIQ_KEY, stamp.unique_key().as_str().as_bytes());
        let send = SendRequest {
            producer_group: GROUP.as_bytes(),
            topic: &target.topic,
            queue_id: stamp.queue(target.queues) as i32,
            born_ms: wall_ms() as i64,
            properties: &list,
            ..SendRequest::default()
        };
        send.write(target.request(out, request::SEND_MESSAGE_V2, opaque)).finish_header(body_bytes);
        self.bodies.write(stamp, body_bytes, out);
    }

    pub fn is_body_of(&mut self, sequence: u64, body: &[u8]) -> bool {
        self.bodies.check(body) == Some(self.stamp(sequence))
    }
}
