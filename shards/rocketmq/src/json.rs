//! Requests' JSON bodies. One can take tens of times its size once decoded, so all are limited here.

use kerolox_broker::MAX_QUEUES;
use kerolox_wire::code::{request, response};
use kerolox_wire::{Frame, Refusal, body};

use kerolox_messaging::Refused;

/// For a heartbeat, some ten thousand subscriptions.
const MAX_BYTES: usize = 2 << 20;
const MAX_BATCH_ACK_BYTES: usize = 256 << 10;
/// Room to name each queue of the largest topic.
const MAX_LOCK_BYTES: usize = MAX_QUEUES as usize * 256;

pub(crate) fn decode<T: serde::de::DeserializeOwned>(frame: &Frame) -> Result<T, Refused> {
    let limit = match frame.head.code {
        request::LOCK_BATCH_MQ | request::UNLOCK_BATCH_MQ => MAX_LOCK_BYTES,
        request::BATCH_ACK_MESSAGE => MAX_BATCH_ACK_BYTES,
        _ => MAX_BYTES,
    };
    if frame.body.len() > limit {
        let remark = format!("this request's body has at most {} KiB", limit >> 10);
        return Err(Refused::new(response::INVALID_PARAMETER, remark));
    }
    Ok(body::decode(frame.body).map_err(Refusal::from)?)
}
