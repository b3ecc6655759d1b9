//! Which member of an allotment is to have which queue.

use std::collections::{BTreeMap, BTreeSet};

use super::allotment::{Item, Method, Supply};

/// Evening out converges in two or three, and must not hold up the core if it does not.
const MAX_PASSES: usize = 8;

/// Each member comes with what it reads, and what it was last to have.
pub(super) fn divide(
    method: Method,
    members: &[(&[Supply], &BTreeSet<Item>)],
) -> Vec<BTreeSet<Item>> {
    // For each topic, its queues and its readers.
    let mut topics = BTreeMap::<u64, (u32, Vec<usize>)>::new();
    for (member, (supplies, _)) in members.iter().enumerate() {
        for supply in *supplies {
            let (queues, readers) = topics.entry(supply.id).or_default();
            *queues = supply.queues.max(*queues);
            readers.push(member);
        }
    }
    let mut shares = vec![BTreeSet::new(); members.len()];
    match method {
        Method::Together => {
            for (id, (queues, readers)) in topics {
                readers
                    .into_iter()
                    .for_each(|it| shares[it].extend((0..queues).map(|at| (id, at))));
            }
        }
        Method::Ranges => {
            for (id, (queues, readers)) in topics {
                let (count, mut all) = (readers.len() as u32, 0..queues);
                for (rank, reader) in (0..).zip(readers) {
                    let length = queues / count + u32::from(rank < queues % count);
                    shares[reader].extend(all.by_ref().take(length as usize).map(|at| (id, at)));
                }
            }
        }
        Method::Even => {
            owners(&topics, members)
                .into_iter()
                .for_each(|(item, owner)| _ = shares[owner].insert(item));
        }
    }
    shares
}

/// A queue stays where it is, unless another of its readers has at least two fewer.
fn owners(
    topics: &BTreeMap<u64, (u32, Vec<usize>)>,
    members: &[(&[Supply], &BTreeSet<Item>)],
) -> BTreeMap<Item, usize> {
    let (mut owners, mut loads) = (BTreeMap::new(), vec![0; members.len()]);
    for (member, (_, had)) in members.iter().enumerate() {
        let is_read = |(id, at): &&Item| {
            topics.get(id).is_some_and(|(queues, readers)| {
                at < queues && readers.binary_search(&member).is_ok()
            })
        };
        owners.extend(had.iter().filter(is_read).map(|&item| (item, member)));
    }
    owners.values().for_each(|&owner| loads[owner] += 1);
    let total: usize = topics.values().map(|(queues, _)| *queues as usize).sum();
    for pass in 0..MAX_PASSES {
        // The free queues go first, and then only what is over the average, so that few have to move.
        let kept = [usize::MAX, total.div_ceil(members.len().max(1))].get(pass).copied();
        let mut has_moved = false;
        for (&id, (queues, readers)) in topics {
            let mut by_load = BTreeSet::from_iter(readers.iter().map(|&it| (loads[it], it)));
            for item in (0..*queues).map(|at| (id, at)) {
                let &(least, taker) = by_load.first().expect("a topic is here for its readers");
                let giver = owners.get(&item).copied();
                if giver.is_some_and(|it| loads[it] <= kept.unwrap_or(0).max(least + 1)) {
                    continue;
                }
                owners.insert(item, taker);
                has_moved = true;
                for (member, change) in giver.map(|it| (it, -1)).into_iter().chain([(taker, 1)]) {
                    by_load.remove(&(loads[member], member));
                    loads[member] = usize::saturating_add_signed(loads[member], change);
                    by_load.insert((loads[member], member));
                }
            }
        }
        if !has_moved && kept.is_none() {
            break;
        }
    }
    owners
}
