//! What a message's properties ask of the broker, and the properties that it is stored with.

use std::net::{SocketAddr, SocketAddrV4};

use kerolox_broker::Hold;
use kerolox_runtime::Now;
use kerolox_wire::batch::Member;
use kerolox_wire::properties::{
    self, CHECK_IMMUNITY_TIME_IN_SECONDS, CLUSTER, DELAY, MSG_REGION, ORIGIN_MESSAGE_ID, PGROUP,
    POP_CK, RETRY_TOPIC, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS, TRAN_MSG, UNIQ_KEY,
};
use kerolox_wire::record::{NewRecord, sys_flag};
use kerolox_wire::send::SendRequest;

use crate::refused::Refused;
use crate::{MAX_DELAY_MS, Settings};

/// Kept free for what a retry adds, so that whatever is accepted can be retried.
const RETRY_ROOM_BYTES: usize = 384;

/// The two ends of a producer's connection, as its records name them.
#[derive(Clone, Copy)]
pub struct Hosts {
    pub born: SocketAddr,
    pub store: SocketAddrV4,
}

/// For a message whose properties, and whose `hold`, came from [`admit`].
#[inline]
pub fn record<'a>(
    request: &SendRequest<'a>,
    (queue_id, hosts): (u32, Hosts),
    message: Member<'a>,
    hold: Option<Hold>,
) -> NewRecord<'a> {
    let sys_flag = match hold {
        // It is stored as consumers will see it, so that committing it is only a copy.
        Some(Hold::Transaction { .. }) => {
            request.sys_flag & !sys_flag::TRANSACTION | sys_flag::TRANSACTION_COMMITTED
        }
        _ => request.sys_flag,
    };
    NewRecord {
        queue_id,
        flag: message.flag,
        sys_flag,
        born_ms: request.born_ms,
        born_host: hosts.born,
        store_host: hosts.store,
        reconsume_times: request.reconsume_times,
        body: message.body,
        topic: request.topic,
        properties: message.properties,
    }
}

/// Puts the producer's properties in `stored`, with those that the broker owns set right, and returns
/// why the message must be held, if it must.
#[inline]
pub fn admit(
    request: &SendRequest,
    sent: &[u8],
    settings: &Settings,
    stored: &mut Vec<u8>,
) -> Result<Option<Hold>, Refused> {
    stored.clear();
    let (mut has_id, mut room, mut unusual) = (false, RETRY_ROOM_BYTES, false);
    for (name, value) in properties::iter(sent) {
        match name {
            CLUSTER | MSG_REGION | POP_CK => continue,
            UNIQ_KEY => has_id = true,
            DELAY | TIMER_DELAY_MS | TIMER_DELAY_SEC | TIMER_DELIVER_MS | TRAN_MSG => {
                unusual = true
            }
            RETRY_TOPIC | ORIGIN_MESSAGE_ID => room = room.saturating_sub(name.len() + value.len()),
            _ => {}
        }
        properties::push(stored, name, value);
    }
    if !has_id {
        properties::push(stored, UNIQ_KEY, &properties::unique_id(fastrand::u128(..)));
    }
    properties::push(stored, CLUSTER, settings.cluster.as_bytes());
    // Java 5 consumers leave no trace of a message that has no region.
    properties::push(stored, MSG_REGION, b"DefaultRegion");
    let (length, limit) = (stored.len(), properties::MAX_BYTES - room);
    if length > limit {
        *stored = Vec::new();
        return Err(Refused::illegal(format!(
            "the properties take {length} bytes, and the limit is {limit}"
        )));
    }
    if unusual || request.sys_flag & (sys_flag::TRANSACTION_PREPARED | sys_flag::WRAPPED_BATCH) != 0
    {
        return hold(request, stored, settings, Now::read().wall_ms);
    }
    Ok(None)
}

fn hold(
    request: &SendRequest,
    stored: &[u8],
    settings: &Settings,
    wall_ms: u64,
) -> Result<Option<Hold>, Refused> {
    let transaction = request.sys_flag & sys_flag::TRANSACTION;
    if transaction == sys_flag::TRANSACTION_ROLLED_BACK
        || request.sys_flag & sys_flag::WRAPPED_BATCH != 0
    {
        return Err(Refused::illegal("the sysFlag is one that only a broker may set"));
    }
    let due_ms = due_ms(stored, settings, wall_ms)?;
    // A consumer's own retry of a committed message still has the mark.
    let is_half = is_transactional(request.sys_flag, stored) && request.reconsume_times == 0;
    match due_ms {
        Some(_) if is_half => Err(Refused::illegal("a transactional message cannot be delayed")),
        Some(due_ms) => Ok(Some(Hold::Timer { due_ms })),
        None if !is_half => Ok(None),
        None if properties::get(stored, PGROUP).is_none() => {
            Err(Refused::illegal("a transactional message needs its producer group, as PGROUP"))
        }
        None => {
            let immunity_ms =
                number(stored, CHECK_IMMUNITY_TIME_IN_SECONDS)?.map(|s| s.saturating_mul(1_000));
            let wait_ms = immunity_ms.unwrap_or(settings.transaction_timeout_ms).min(MAX_DELAY_MS);
            Ok(Some(Hold::Transaction { wait_ms }))
        }
    }
}

pub fn is_transactional(flags: i32, properties: &[u8]) -> bool {
    flags & sys_flag::TRANSACTION == sys_flag::TRANSACTION_PREPARED
        || properties::get(properties, TRAN_MSG)
            .is_some_and(|value| value.eq_ignore_ascii_case(b"true"))
}

/// `None` if the message is due already.
fn due_ms(stored: &[u8], settings: &Settings, wall_ms: u64) -> Result<Option<u64>, Refused> {
    let delay_ms = if let Some(level) = number(stored, DELAY)? {
        level_ms(settings, level)
    } else if let Some(seconds) = number(stored, TIMER_DELAY_SEC)? {
        seconds.saturating_mul(1_000)
    } else if let Some(delay_ms) = number(stored, TIMER_DELAY_MS)? {
        delay_ms
    } else {
        number(stored, TIMER_DELIVER_MS)?.unwrap_or(0).saturating_sub(wall_ms)
    };
    if delay_ms > MAX_DELAY_MS {
        return Err(Refused::illegal("a message can be timed at most 366 days ahead"));
    }
    Ok((delay_ms > 0).then(|| after(wall_ms, delay_ms)))
}

/// The clock is cut to whole milliseconds, and a timer must not be early.
pub fn after(wall_ms: u64, delay_ms: u64) -> u64 {
    wall_ms + delay_ms + 1
}

/// Levels start at 1, and one past the last means the last.
pub fn level_ms(settings: &Settings, level: u64) -> u64 {
    let levels = &settings.delay_levels_ms;
    levels[level.clamp(1, levels.len() as u64) as usize - 1]
}

/// `None` unless it is there and above zero.
fn number(stored: &[u8], name: &[u8]) -> Result<Option<u64>, Refused> {
    let Some(text) = properties::get(stored, name) else { return Ok(None) };
    let number = String::from_utf8_lossy(text).parse::<i64>().map_err(|_| {
        Refused::illegal(format!(
            "the property {} is not a whole number",
            String::from_utf8_lossy(name)
        ))
    })?;
    Ok(u64::try_from(number).ok().filter(|&number| number > 0))
}
