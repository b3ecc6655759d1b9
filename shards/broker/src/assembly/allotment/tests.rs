use super::*;

fn beat(id: &str, epoch: i32, queues: &[u32], reads: &BTreeSet<Item>) -> Beat {
    let supply = |(id, &queues)| Supply { name: "t".into(), id, queues };
    Beat {
        seat: Seat { member_id: id.into(), instance: None, generation: epoch },
        wish: Wish { rebalance_ms: 5_000, ..Wish::default() },
        supplies: (0..).zip(queues).map(supply).collect(),
        reads: Some(reads.clone()),
    }
}

/// Members come and go, topics grow and replies are lost.
#[test]
fn no_queue_has_two_readers_and_the_shares_end_up_even() {
    for seed in 0..200 {
        let (mut random, mut group) = (fastrand::Rng::with_seed(seed), Allotment::new(0));
        let (mut queues, mut members) = ([1, 3, 7], BTreeMap::<u8, (i32, BTreeSet<Item>)>::new());
        for step in 0..400 {
            let is_calm = step >= 300;
            let number = if is_calm { step as u8 % 5 } else { random.u8(..5) };
            let (epoch, reads) = members.remove(&number).unwrap_or_default();
            let beat = beat(&number.to_string(), epoch, &queues, &reads);
            let event = if is_calm { u8::MAX } else { random.u8(..20) };
            if event == 0 && epoch > 0 {
                group.leave(&beat.seat, false).unwrap();
                continue;
            }
            queues[random.usize(..3)] += u32::from(event == 1);
            let heard = match group.hear(beat, step * 100) {
                _ if event == 2 => (epoch, reads),
                Ok(it) => (it.epoch, it.items),
                Err(discord) => {
                    assert_eq!(discord, Discord::Stale);
                    Default::default()
                }
            };
            assert!(members.values().all(|(_, other)| other.is_disjoint(&heard.1)), "seed {seed}");
            members.insert(number, heard);
        }
        let loads = Vec::from_iter(members.values().map(|(_, reads)| reads.len() as u32));
        assert_eq!(loads.iter().sum::<u32>(), queues.iter().sum::<u32>(), "seed {seed}");
        assert!(
            loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1,
            "seed {seed}: {loads:?}"
        );
    }
}

#[test]
fn a_member_may_commit_until_it_lets_go_and_is_expelled_if_it_never_does() {
    let (mut group, nothing) = (Allotment::new(0), BTreeSet::new());
    let all = group.hear(beat("a", 0, &[4], &nothing), 0).unwrap();
    let waiting = group.hear(beat("b", 0, &[4], &nothing), 100).unwrap();
    let half = group.hear(beat("a", all.epoch, &[4], &all.items), 200).unwrap();
    assert_eq!([all.items.len(), waiting.items.len(), half.items.len()], [4, 0, 2]);
    let old_seat = beat("a", all.epoch, &[], &nothing).seat;
    assert_eq!(group.check_epoch(&old_seat), Ok(()));
    group.hear(beat("a", half.epoch, &[4], &half.items), 300).unwrap();
    assert_eq!(group.check_epoch(&old_seat), Err(Discord::Behind));

    let other = group.hear(beat("b", waiting.epoch, &[4], &nothing), 400).unwrap();
    group.hear(beat("b", other.epoch, &[], &other.items), 500).unwrap();
    group.handle_tick(5_500);
    assert_eq!([group.wish_of("a").is_some(), group.wish_of("b").is_some()], [true, false]);
}

#[test]
fn an_instance_gets_its_queues_back_but_only_from_one_that_has_left() {
    let (mut group, nothing) = (Allotment::new(0), BTreeSet::new());
    let joining = |id| {
        let mut beat = beat(id, 0, &[2], &nothing);
        beat.seat.instance = Some("i".into());
        beat
    };
    let first = group.hear(joining("a"), 0).unwrap();
    assert_eq!(group.hear(joining("b"), 100).unwrap_err(), Discord::Fenced);
    group.leave(&joining("a").seat, true).unwrap();
    let second = group.hear(joining("b"), 200).unwrap();
    assert_eq!((second.epoch, second.items), (first.epoch, first.items));
}

#[test]
fn a_newcomer_moves_no_more_than_its_share_and_ranges_are_alike() {
    let supplies = beat("", 0, &[6, 6], &BTreeSet::new()).supplies;
    let nothing = BTreeSet::new();
    let two = divide(Method::Even, &[(&supplies, &nothing), (&supplies, &nothing)]);
    let three =
        divide(Method::Even, &[(&supplies, &two[0]), (&supplies, &two[1]), (&supplies, &nothing)]);
    assert!(three[0].is_subset(&two[0]) && three[1].is_subset(&two[1]) && three[2].len() == 4);
    let ranges = divide(Method::Ranges, &[(&supplies[..], &nothing); 4]);
    assert_eq!(ranges[1], [(0, 2), (0, 3), (1, 2), (1, 3)].into());
}

#[test]
fn a_queue_that_a_member_never_heard_of_is_passed_on_at_once() {
    let (mut group, nothing) = (Allotment::new(0), BTreeSet::new());
    group.hear(beat("a", 0, &[2], &nothing), 0).unwrap();
    let waiting = group.hear(beat("b", 0, &[2], &nothing), 100).unwrap();
    assert!(group.hear(beat("a", 0, &[2], &nothing), 200).unwrap().is_settled);
    assert_eq!(group.hear(beat("b", waiting.epoch, &[2], &nothing), 300).unwrap().items.len(), 1);
}
