//! What each core looks for in its logs on every tick, in any role.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use kerolox_runtime::{Now, next_tick};
use kerolox_store::LogId;

use crate::Replication;
use crate::node::Duty;

/// A slave that is further behind is busy enough without readers.
const READER_LAG_MS: u64 = 500;

pub async fn keep_looking(replication: Rc<Replication>) {
    let Replication { tenure, broker, .. } = &*replication;
    let node = &tenure.node;
    while replication.is_wanted() {
        let now = Now::read();
        let is_served = broker.is_writable() || tenure.whereabouts.master().is_some();
        node.is_adrift.store(
            node.is_elected() && !is_served && !tenure.whereabouts.is_settling(now),
            Relaxed,
        );
        for log in broker.logs() {
            if let Some(damage) = broker.with_log(log, |log| log.take_damage()) {
                node.damages.lock().handle_found(log, &damage, now.steady_ms);
            }
            node.stalls.lock().handle_look(log, broker.with_log(log, |log| log.writing_at()));
            if node.settings.slaves_serve_backlogs {
                tenure.whereabouts.set_reader(log, reader(&replication, log));
            }
        }
        // Only a slave mends its logs.
        match tenure.duty {
            _ if node.damages.lock().is_empty() => {}
            Duty::Lead { .. } => _ = tenure.hand_over(),
            Duty::Follow if tenure.whereabouts.master().is_some() => tenure.end_to_mend(),
            Duty::Follow => {}
        }
        next_tick().await;
    }
}

fn reader(Replication { tenure, broker, .. }: &Replication, log: LogId) -> Option<u64> {
    if tenure.duty == Duty::Follow {
        return tenure.node.broker_id_of(tenure.node.id);
    }
    let mut slaves = broker.with_log(log, |log| log.progress(Now::read()));
    slaves.retain(|(_, progress)| progress.lag_ms <= READER_LAG_MS);
    let (slave, _) = slaves.get(usize::from(log.0).checked_rem(slaves.len())?)?;
    tenure.node.broker_id_of(*slave)
}
