//! Queue locks.

use super::*;

impl Rig {
    fn lock(&mut self, client_id: &str) -> bool {
        let claimant = Claimant { peer: PEER, group: "g".into(), client_id: client_id.into() };
        self.ask(QueueRequest::Lock(claimant, Reply::new(0, 0)));
        self.wait(0);
        self.answer().unwrap().unwrap()
    }

    fn was_told_to_rebalance(&mut self) -> bool {
        self.out.0.drain(..).any(|(_, message)| matches!(message, Message::Rebalance { .. }))
    }
}

#[test]
fn a_dead_holders_lock_passes_on_after_it_can_be_trusted_and_within_35_seconds() {
    let mut rig = Rig::new();
    assert!(rig.lock("a"));
    rig.wait(20_000);
    assert!(rig.lock("a"));
    rig.wait(31_000);
    assert!(!rig.lock("b"));
    rig.wait(1_500);
    assert!(rig.was_told_to_rebalance());
    assert!(rig.lock("b") && !rig.lock("a"));
}

#[test]
fn only_the_holder_can_unlock() {
    let mut rig = Rig::new();
    assert!(rig.lock("a"));
    rig.ask(QueueRequest::Unlock { group: "g".into(), client_id: "b".into() });
    assert!(!rig.lock("b"));
    rig.ask(QueueRequest::Unlock { group: "g".into(), client_id: "a".into() });
    assert!(rig.was_told_to_rebalance());
    rig.wait(0);
    assert!(rig.after_power_loss().lock("b"));
}

#[test]
fn a_lock_outlasts_a_crash() {
    let mut rig = Rig::new();
    assert!(rig.lock("a"));
    let mut rig = rig.after_power_loss();
    assert!(!rig.lock("b"));
    rig.wait(31_000);
    assert!(!rig.lock("b") && rig.lock("a"));
}

#[test]
fn a_log_with_no_room_renews_locks_and_queues_nothing_for_new_ones() {
    let mut rig = Rig::new();
    assert!(rig.lock("a"));
    rig.machine.disk.faults(|faults| faults.taken_bytes = faults.capacity_bytes);
    for offset in 0..100_000 {
        if rig.host.log.blockage().is_none() {
            rig.commit(offset, Some(Reply::new(0, 0)));
            rig.wait(0);
        }
    }
    rig.out.0.clear();
    assert!(rig.lock("a") && !rig.lock("b"));

    let claimant = Claimant { peer: PEER, group: "new".into(), client_id: "a".into() };
    rig.ask(QueueRequest::Lock(claimant, Reply::new(0, 0)));
    assert!(matches!(rig.answer::<bool>(), Some(Err(Error::Write(_)))));
    assert!(rig.host.ledger.locks.release(&(QUEUE, "new".into()), "a").is_none());
}
