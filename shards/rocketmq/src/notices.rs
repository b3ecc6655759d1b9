//! The requests that the broker makes of a client.

use std::rc::Rc;

use kerolox_broker::{Notice, Peer};
use kerolox_runtime::net::Connection;
use kerolox_wire::code::request;
use kerolox_wire::{Encoding, FrameWriter, Head};

use crate::transactions;

/// It has the broker's name.
pub(crate) struct Notices(pub Rc<Connection>, pub String);

impl Peer for Notices {
    /// A client that misses one still rebalances on its own timer.
    fn rebalance(&self, group: &str) {
        if !self.0.has_room_for(group.len()) {
            return;
        }
        // In JSON, which is all that the C++ client reads.
        let head = Head::request(Encoding::Json, request::NOTIFY_CONSUMER_IDS_CHANGED, 0).one_way();
        self.0.write(|out| FrameWriter::new(out, head).text("consumerGroup", group).finish(&[]));
    }

    /// A check is made again later, and a reply's requester times out.
    fn tell(&self, notice: Notice) {
        match notice {
            Notice::Request(request) if self.0.has_room_for(request.len()) => {
                self.0.write(|out| out.extend_from_slice(&request))
            }
            Notice::Undecided(half) if self.0.has_room_for(half.bytes().len()) => {
                self.0.write(|out| transactions::write_check(half.bytes(), &self.1, out))
            }
            _ => {}
        }
    }
}
