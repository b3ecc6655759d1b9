//! Leases.

use super::*;

const LEASE_MS: u64 = 10_000;

impl Rig {
    fn with_messages(count: usize) -> Self {
        let mut rig = Self::new();
        (0..count).for_each(|_| rig.send(b'a'));
        rig
    }

    /// Up to two messages, each with how often it has been lent.
    fn borrow(&mut self, token: u64, ordered: bool) -> Vec<(u64, u32)> {
        let (filter, limits) = (TagFilter::any_of(["a"]), Limits { records: 2, bytes: 1 << 20 });
        let borrow = Borrow {
            group: GROUP,
            filter,
            limits,
            token,
            declined_token: u64::MAX,
            duration_ms: LEASE_MS,
            ordered,
            start: crate::Start::LastUnlessYoung,
        };
        loop {
            self.out.0.clear();
            self.ask(QueueRequest::Borrow(borrow.clone(), Reply::new(0, 0)));
            self.wait(0);
            if !self
                .out
                .0
                .iter()
                .any(|(_, message)| matches!(message, Message::Lacking(_, Some((_, Lack::Disk)))))
            {
                return self.answer::<Lent>().unwrap().unwrap().messages;
            }
        }
    }

    fn change(&mut self, request: impl FnOnce(Reply<bool>) -> QueueRequest) -> bool {
        self.ask(request(Reply::new(0, 0)));
        self.wait(0);
        self.answer().unwrap().unwrap()
    }

    fn acknowledge(&mut self, offsets: &[u64]) {
        assert!(self.change(|reply| QueueRequest::Acknowledge {
            group: GROUP,
            offsets: offsets.to_vec(),
            in_order: false,
            reply
        }));
    }

    fn was_told_to_ask_again(&mut self) -> bool {
        self.out.0.drain(..).any(|(_, message)| matches!(message, Message::Lacking(_, None)))
    }
}

#[test]
fn only_what_is_not_acknowledged_is_lent_again_and_not_before_its_time_even_after_a_crash() {
    let mut rig = Rig::with_messages(3);
    assert_eq!((rig.borrow(1, false), rig.borrow(2, false)), (vec![(0, 1), (1, 1)], vec![(2, 1)]));
    rig.acknowledge(&[0, 2]);
    assert_eq!(rig.group_offset(), Some(1));
    let mut rig = rig.after_power_loss();
    rig.wait(LEASE_MS - 1);
    assert!(rig.borrow(3, false).is_empty());
    rig.wait(1);
    assert!(rig.was_told_to_ask_again());
    assert_eq!(rig.borrow(3, false), [(1, 2)]);
    rig.acknowledge(&[1]);
    let mut rig = rig.after_power_loss();
    rig.wait(LEASE_MS);
    assert_eq!((rig.borrow(4, false), rig.group_offset()), (vec![], Some(3)));
    rig.send(b'a');
    assert!(rig.was_told_to_ask_again());
}

#[test]
fn in_order_nothing_is_lent_past_a_message_that_is_out() {
    let mut rig = Rig::with_messages(3);
    assert_eq!(rig.borrow(1, true), [(0, 1), (1, 1)]);
    rig.acknowledge(&[0]);
    assert!(rig.borrow(2, true).is_empty());
    rig.wait(LEASE_MS);
    assert_eq!(rig.borrow(2, true), [(1, 2)]);
    rig.acknowledge(&[1]);
    assert_eq!(rig.borrow(3, true), [(2, 1)]);
}

#[test]
fn only_its_holder_can_change_a_lease() {
    let mut rig = Rig::with_messages(1);
    rig.borrow(1, false);
    let extend = |rig: &mut Rig, old_token, untried| {
        let extension = Extension { offset: 0, old_token, new_token: 2, duration_ms: 50, untried };
        rig.change(|reply| QueueRequest::Extend(GROUP, extension, reply))
    };
    assert!(
        !extend(&mut rig, 9, false) && extend(&mut rig, 1, true) && !extend(&mut rig, 1, false)
    );
    rig.wait(50);
    assert_eq!(rig.borrow(3, false), [(0, 1)]);
}

#[test]
fn a_new_group_starts_at_the_end_of_an_old_queue_and_a_reset_moves_it() {
    let mut rig = Rig::with_messages(2);
    rig.wait(600_000);
    assert!(rig.borrow(1, false).is_empty());
    let mut rig = rig.after_power_loss();
    rig.send(b'a');
    assert_eq!(rig.borrow(1, false), [(2, 1)]);
    rig.ask(QueueRequest::Reset { group: GROUP, offset: 1, reply: Reply::new(0, 0) });
    rig.wait(0);
    assert_eq!(rig.after_power_loss().borrow(2, false), [(1, 1), (2, 1)]);
}

#[test]
fn a_repeated_acknowledgement_leaves_the_groups_offset_alone() {
    let mut rig = Rig::with_messages(5);
    rig.borrow(1, false);
    rig.acknowledge(&[0, 1]);
    rig.commit(4, None);
    rig.acknowledge(&[0]);
    assert_eq!(rig.borrow(2, false), [(4, 1)]);
}

#[test]
fn what_was_acknowledged_stays_so_when_an_earlier_lent_message_expires() {
    let mut rig = Rig::with_messages(1);
    let retention = kerolox_store::Retention { age_ms: Some(400_000), ..Default::default() };
    rig.host.log.add_queue(QUEUE, retention);
    (0..300).for_each(|_| rig.wait(1_000));
    rig.send(b'a');
    assert_eq!(rig.borrow(1, false), [(0, 1), (1, 1)]);
    rig.acknowledge(&[1]);
    (0..200).for_each(|_| rig.wait(1_000));
    assert_eq!((rig.borrow(2, false), rig.borrow(3, false)), (vec![], vec![]));
    assert_eq!(rig.group_offset(), Some(2));
}
