//! The bindings that are shown with a queue or an exchange. One may have a million, so only the first are.

use std::sync::Arc;

use kerolox_broker::Caller;
use kerolox_broker::post::{self, Target};
use kerolox_runtime::on_helper;
use kerolox_wire::operation::{Binding, MAX_ROWS};

use crate::amqp::may_see;

/// How many are searched for those that the caller may see.
const MAX_SEARCHED: usize = 20_000;
/// A list ends with the binding whose headers take it past this, so that two lists fit a reply.
const MAX_HEADER_BYTES: usize = 256 << 10;

pub fn first<'a>(all: impl Iterator<Item = &'a Arc<post::Binding>>) -> Vec<Arc<post::Binding>> {
    all.take(MAX_SEARCHED).cloned().collect()
}

/// Those whose two ends the caller may see.
pub async fn rows(
    caller: &Caller,
    realm: &Arc<str>,
    bindings: Vec<Arc<post::Binding>>,
) -> Vec<Binding> {
    let (caller, realm) = (caller.clone(), realm.clone());
    on_helper(move || {
        let (mut rows, mut header_bytes) = (Vec::new(), 0);
        for binding in bindings {
            let post::Binding { source, key, target, condition } = &*binding;
            let (Target::Mailbox(destination) | Target::Exchange(destination)) = target;
            if ![source, destination].iter().all(|name| may_see(&caller, &realm, name)) {
                continue;
            }
            let wanted = condition.wanted.iter();
            header_bytes += wanted.clone().map(|it| it.0.len() + it.1.len()).sum::<usize>();
            rows.push(Binding {
                source: source.to_string(),
                key: key.to_string(),
                destination: destination.to_string(),
                is_to_exchange: matches!(target, Target::Exchange(_)),
                headers: wanted.map(|(name, value)| (name.clone(), shown(value))).collect(),
                matches_any: condition.takes_any,
            });
            if rows.len() == MAX_ROWS || header_bytes > MAX_HEADER_BYTES {
                break;
            }
        }
        rows
    })
    .await
}

/// A value is kept as AMQP writes it, after a letter for its type, with every whole number in 64 bits. The rarer
/// types are shown in hexadecimal.
fn shown(value: &[u8]) -> Option<String> {
    let (kind, rest) = value.split_first()?;
    let known = match (kind, rest) {
        (b'S', [_, _, _, _, text @ ..]) => str::from_utf8(text).ok().map(str::to_owned),
        (b't', [truth]) => Some((*truth != 0).to_string()),
        (b'l', _) => rest.try_into().ok().map(|it| i64::from_be_bytes(it).to_string()),
        (b'd', _) => rest.try_into().ok().map(|it| f64::from_be_bytes(it).to_string()),
        (b'f', _) => rest.try_into().ok().map(|it| f32::from_be_bytes(it).to_string()),
        _ => None,
    };
    Some(known.unwrap_or_else(|| const_hex::encode_prefixed(value)))
}
