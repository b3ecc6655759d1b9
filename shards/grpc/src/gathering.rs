//! Clients acknowledge one message to a call. Those that come together for one queue are one request to the broker,
//! and one task waits for them all.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use kerolox_broker::{GroupId, Place};
use kerolox_runtime::{spawn, spawn_later};

use crate::calls::Call;
use crate::renewals::Lease;
use crate::session::Session;
use crate::transport::Output;

/// A connection's, by queue and group.
#[derive(Default)]
pub(crate) struct Gatherings(RefCell<HashMap<(u64, GroupId), Gathering>>);

struct Gathering {
    place: Place,
    offsets: Vec<u64>,
    /// Each with what it is told if all goes well.
    calls: Vec<(Call, Output, Vec<u8>)>,
}

impl Call {
    pub fn acknowledge_with_others(self, lease: Lease, output: Output, success: Vec<u8>) {
        let (session, Lease { place, group, offset, .. }) = (self.session.clone(), lease);
        let mut all = session.gatherings.0.borrow_mut();
        if all.is_empty() {
            let session = session.clone();
            spawn_later(async move {
                for ((_, group), gathering) in session.gatherings.0.take() {
                    spawn(acknowledge(session.clone(), group, gathering));
                }
            });
        }
        let new = || Gathering { place, offsets: Vec::new(), calls: Vec::with_capacity(32) };
        let gathering = all.entry((place.queue.0, group)).or_insert_with(new);
        gathering.offsets.push(offset);
        gathering.calls.push((self, output, success));
    }
}

async fn acknowledge(session: Rc<Session>, group: GroupId, gathering: Gathering) {
    let Gathering { place, offsets, calls } = gathering;
    let result = session.messaging.broker.acknowledge(place, group, offsets).await;
    for (_call, output, success) in calls {
        session.answer(result.clone().map(|()| success).map_err(Into::into), output);
    }
}
