use super::*;
use crate::message::Message;

const GROUP: GroupId = GroupId(0);
const SESSION_MS: u64 = 10_000;
const REBALANCE_MS: u64 = 30_000;

/// Each member makes its calls under its own number.
#[derive(Default)]
struct Rig {
    assemblies: Assemblies,
    out: Outbox,
    now_ms: u64,
    ids_given: u32,
}

impl Rig {
    fn submit(&mut self, motion: Motion) {
        self.assemblies.handle_motion(GROUP, motion, (self.now_ms, 0), &mut self.out);
    }

    fn answer<T: 'static>(&mut self, number: usize) -> Option<Result<T, Discord>> {
        let own =
            |(_, it): &(_, Message)| matches!(it, Message::Answer { call, .. } if *call == number);
        let index = self.out.0.iter().position(own)?;
        let (_, Message::Answer { answer, .. }) = self.out.0.remove(index) else { unreachable!() };
        Some(answer.downcast::<Result<T, Error>>().unwrap().map_err(|error| match error {
            Error::Discord(discord) => discord,
            other => panic!("{other}"),
        }))
    }

    fn join(&mut self, number: usize, seat: &Seat, strategies: &[&str]) {
        let strategies = strategies.iter().map(|&name| (name.into(), Blob::default())).collect();
        let (kind, topics) = ("consumer".into(), vec!["t".into()]);
        let offer = Offer {
            kind,
            strategies,
            topics,
            session_ms: SESSION_MS,
            rebalance_ms: REBALANCE_MS,
            ..Offer::default()
        };
        self.ids_given += 1;
        let join = Join {
            seat: seat.clone(),
            offer,
            unused_id: self.ids_given.to_string().into(),
            confirms_id: false,
        };
        self.submit(Motion::Join(Box::new(join), Reply::new(0, number)));
    }

    fn seated(&mut self, number: usize, instance: Option<&str>) -> Seat {
        let Joined { member_id, generation, .. } = self.answer(number).unwrap().unwrap();
        Seat { member_id, instance: instance.map(Into::into), generation }
    }

    fn share(&mut self, number: usize, seat: &Seat, shares: &[(&Seat, &[u8])]) {
        let shares =
            shares.iter().map(|&(seat, share)| (seat.member_id.clone(), share.into())).collect();
        self.submit(Motion::Share(seat.clone(), shares, Reply::new(0, number)));
    }

    fn own_share(&mut self, number: usize) -> Vec<u8> {
        self.answer::<Share>(number).unwrap().unwrap().own.to_vec()
    }

    fn beat(&mut self, seat: &Seat) -> Result<(), Discord> {
        self.submit(Motion::Heartbeat(seat.clone(), Reply::new(0, 9)));
        self.answer::<Arc<[Arc<str>]>>(9).unwrap().map(drop)
    }

    fn pass(&mut self, ms: u64) {
        self.now_ms += ms;
        self.assemblies.handle_tick(self.now_ms, &mut self.out);
    }

    fn alone(instance: Option<&str>) -> (Self, Seat) {
        let mut rig = Self::default();
        rig.join(
            1,
            &Seat { instance: instance.map(Into::into), ..Seat::default() },
            &["range", "sticky"],
        );
        let seat = rig.seated(1, instance);
        rig.share(1, &seat, &[(&seat, b"all")]);
        assert_eq!(rig.own_share(1), b"all");
        (rig, seat)
    }
}

#[test]
fn a_newcomer_waits_for_the_others_and_then_for_the_leaders_plan() {
    let (mut rig, old) = Rig::alone(None);
    rig.join(2, &Seat::default(), &["other"]);
    assert_eq!(rig.answer::<Joined>(2).unwrap().unwrap_err(), Discord::Incompatible);
    rig.join(2, &Seat::default(), &["sticky"]);
    assert!(rig.answer::<Joined>(2).is_none());
    assert_eq!(rig.beat(&old), Err(Discord::Rebalancing));
    rig.join(1, &old, &["range", "sticky"]);
    let (leader, newcomer) = (rig.seated(1, None), rig.seated(2, None));
    rig.share(2, &newcomer, &[]);
    assert!(rig.answer::<Share>(2).is_none());
    rig.share(1, &leader, &[(&leader, b"a"), (&newcomer, b"b")]);
    assert_eq!([rig.own_share(1), rig.own_share(2)], [b"a", b"b"]);
    assert_eq!(&*rig.assemblies.minutes(GROUP, true).strategy, "sticky");
    assert_eq!([rig.beat(&old), rig.beat(&leader)], [Err(Discord::Stale), Ok(())]);
}

#[test]
fn a_member_that_beats_but_does_not_join_is_left_behind_at_the_deadline() {
    let (mut rig, slow) = Rig::alone(None);
    rig.join(2, &Seat::default(), &["range"]);
    for _ in 0..REBALANCE_MS / 5_000 {
        assert_eq!(rig.beat(&slow), Err(Discord::Rebalancing));
        rig.pass(5_000);
    }
    assert_eq!((rig.seated(2, None).generation, rig.beat(&slow)), (2, Err(Discord::Stranger)));
}

#[test]
fn an_instance_comes_back_to_its_share_and_shuts_out_its_predecessor() {
    let (mut rig, old) = Rig::alone(Some("a"));
    rig.join(2, &Seat { instance: old.instance.clone(), ..Seat::default() }, &["range"]);
    let new = rig.seated(2, Some("a"));
    rig.share(2, &new, &[]);
    assert_eq!((new.generation, rig.own_share(2)), (old.generation, b"all".to_vec()));
    assert_eq!([rig.beat(&old), rig.beat(&new)], [Err(Discord::Fenced), Ok(())]);
    rig.pass(SESSION_MS);
    assert!(rig.assemblies.by_group.is_empty());
}

#[test]
fn more_queues_start_a_rebalance_and_stopping_ends_every_wait() {
    let (mut rig, seat) = Rig::alone(None);
    rig.assemblies.handle_more_queues(&"other".into(), 0, &mut rig.out);
    assert_eq!(rig.beat(&seat), Ok(()));
    rig.assemblies.handle_more_queues(&"t".into(), 0, &mut rig.out);
    assert_eq!(rig.beat(&seat), Err(Discord::Rebalancing));
    rig.join(2, &Seat::default(), &["range"]);
    rig.assemblies.begin_stopping(&mut rig.out);
    assert_eq!(rig.out.0.len(), 1);
}
