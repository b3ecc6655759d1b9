//! The order in which batches are answered.

use kerolox_store::DiskPolicy;

use super::*;

#[test]
fn a_refused_send_is_not_answered_ahead_of_a_promised_batch_that_came_first() {
    let mut machine = Machine::new(1);
    machine.policy = DiskPolicy { reserve_bytes: Some(64 << 20), ..DiskPolicy::default() };
    // Less than the reserve is free, and more than half of it.
    machine.disk.faults(|faults| faults.taken_bytes = faults.capacity_bytes - (48 << 20));
    let mut rig = Rig::open(machine);
    rig.wait(0);
    for is_promised in [true, false] {
        let mut batch = Batch::default();
        Record::new(1, 10, b'a').push_to(&mut batch, QUEUE, None);
        batch.is_promised = is_promised;
        rig.host.handle_append(0, batch, rig.machine.now);
    }
    rig.wait(0);
    let answers = rig.out.0.iter().filter_map(|(_, message)| match message {
        Message::Appended { batch, result, .. } => Some((batch.is_promised, result.is_ok())),
        _ => None,
    });
    assert_eq!(Vec::from_iter(answers), [(true, true), (false, false)]);
}
