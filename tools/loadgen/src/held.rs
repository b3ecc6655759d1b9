//! The requests that settle a message which the broker is holding: commit and recall.

use anyhow::{Context, Result};
use kerolox_wire::code::request;
use kerolox_wire::record::sys_flag;
use kerolox_wire::send::SendReply;
use kerolox_wire::{FrameWriter, Head};

use crate::body::Stamp;
use crate::target::{GROUP, call};
use crate::template::BROKER_NAME;
use crate::{Receipt, Target};

/// Appends the commit of a half message.
pub(crate) fn write_commit(
    target: &Target,
    stamp: Stamp,
    half: &SendReply,
    out: &mut Vec<u8>,
) -> Result<()> {
    let digits = half.offset_ids.last_chunk::<16>().context("a message id is too short")?;
    let handle = u64::from_be_bytes(const_hex::decode_to_array(digits)?);
    let key = stamp.unique_key();
    FrameWriter::new(out, Head::request(target.encoding, request::END_TRANSACTION, 0).one_way())
        .text("topic", &target.topic)
        .text("producerGroup", GROUP)
        .number("tranStateTableOffset", half.first_offset)
        .number("commitLogOffset", handle)
        .number("commitOrRollback", sys_flag::TRANSACTION_COMMITTED)
        .boolean("fromTransactionCheck", false)
        .text("msgId", key.as_str())
        .text("transactionId", key.as_str())
        .text("bname", BROKER_NAME)
        .finish(&[]);
    Ok(())
}

/// Recalls a sample of a run's delayed messages, which fails unless each is still waiting.
/// Returns the size of the sample.
pub fn recall_sample(target: &Target, receipt: &Receipt) -> Result<usize> {
    let mut socket = target.connect()?;
    for handle in &receipt.recall_sample {
        let mut request = Vec::new();
        target
            .request(&mut request, request::RECALL_MESSAGE, 0)
            .text("producerGroup", GROUP)
            .text("topic", &target.topic)
            .text("recallHandle", handle)
            .finish(&[]);
        call(&mut socket, &request, |_| Ok(())).context("cannot recall a delayed message")?;
    }
    Ok(receipt.recall_sample.len())
}
