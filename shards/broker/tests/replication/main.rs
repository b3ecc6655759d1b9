//! Three replicas of a real log, with the real in-sync rules, on disks and a network that a seed decides.
//! The controller is a stand-in that elects any member of the set at any time, and is heard late.

mod node;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::catch_unwind;

use kerolox_simulation::record::Record;
use kerolox_store::{Batch, FeedId, Feeding, Following, Planting, ReplicaId, Shipment, Verdict};

use node::{BRIEF, Decision, KEPT, Node, Sent, Told};

const QUICK_SEEDS: u64 = 150;
const MUST_HAPPEN: [&str; 8] = [
    "elected",
    "cut",
    "replaced",
    "overtaken",
    "shrunk",
    "wiped",
    "lost power",
    "sent to a stale master",
];

/// A slave's connection.
struct Line {
    master: usize,
    feed: FeedId,
    shipments: VecDeque<Shipment>,
    positions: VecDeque<u64>,
    told: Option<u64>,
}

struct World {
    random: fastrand::Rng,
    nodes: Vec<Node>,
    /// By slave.
    lines: BTreeMap<usize, Line>,
    decided: Decision,
    proposals: VecDeque<(u64, BTreeSet<ReplicaId>)>,
    /// For each node, whether nothing reaches it, and whether nothing leaves it.
    cut_off: [[bool; 2]; 3],
    /// A planted fault: the master takes what it has sent for stored.
    is_hasty: bool,
    told: Told,
    serial: u64,
    happened: BTreeSet<&'static str>,
}

impl World {
    fn run(seed: u64, is_hasty: bool) -> BTreeSet<&'static str> {
        // The store draws lineages and epochs from this.
        fastrand::seed(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        let nodes = (1..=3).map(|id| Node::new(id, &mut random)).collect();
        let decided = Decision { version: 1, epoch: 1, master: 1, in_sync: [1].into() };
        let (lines, proposals, cut_off, told, happened) = Default::default();
        let mut world = Self {
            random,
            nodes,
            lines,
            decided,
            proposals,
            cut_off,
            is_hasty,
            told,
            serial: 3,
            happened,
        };
        for _ in 0..12 {
            (0..world.random.u32(..6_000)).for_each(|_| world.step(true));
            world.fault();
        }
        world.verify();
        world.happened
    }

    fn step(&mut self, sends: bool) {
        let n = self.random.usize(..3);
        match self.random.u8(..100) {
            0..45 => self.nodes[n].step(&mut self.told),
            45..65 => self.ship(n),
            65..80 => self.acknowledge(n),
            80..88 if sends => self.send(n),
            88..92 => self.nodes[n].read(&mut self.told),
            92..94 => self.connect(n),
            94..96 if !self.cut_off[n][0] => self.inform(n),
            96 => self.decide(),
            97.. => self.proposals.extend(self.nodes.iter_mut().filter_map(|node| node.tick(20))),
            _ => {}
        }
    }

    fn send(&mut self, n: usize) {
        let (node, serial) = (&mut self.nodes[n], self.serial);
        if !node.is_master() || !node.in_sync.is_writable() {
            return;
        }
        self.serial += 1;
        self.happened
            .extend((node.known.epoch < self.decided.epoch).then_some("sent to a stale master"));
        let (mut batch, kind) = (Batch::default(), self.random.u8(..8));
        let longest = if kind < 3 { 200 } else { 1 << self.random.u32(8..14) };
        let record = Record::new(serial, self.random.u32(..longest), b'a');
        record.push_to(&mut batch, if kind < 3 { KEPT } else { BRIEF }, None);
        match kind {
            0 => node.log.submit(Batch::note(serial.to_le_bytes().into()), Sent::Note(serial)),
            1..3 => node.log.submit(batch, Sent::Kept(record)),
            _ => node.log.submit(batch, Sent::Brief),
        }
    }

    fn passes(&self, from: usize, to: usize) -> bool {
        !self.cut_off[from][1] && !self.cut_off[to][0]
    }

    fn connect(&mut self, slave: usize) {
        let Decision { master, epoch, .. } = self.nodes[slave].known;
        let is_it =
            |node: &Node| node.id == master && node.is_master() && node.known.epoch == epoch;
        let Some(master) = self.nodes.iter().position(is_it).filter(|&master| master != slave)
        else {
            return;
        };
        if self.lines.contains_key(&slave)
            || !self.passes(master, slave)
            || !self.passes(slave, master)
        {
            return;
        }
        let (standing, home) = (self.nodes[slave].log.rejoin(), self.nodes[slave].machine.home());
        let verdict = self.nodes[master].log.judge(&standing);
        println!(
            "node {} tells node {} {verdict:?}: {standing:?}",
            self.nodes[master].id, self.nodes[slave].id
        );
        match verdict {
            Verdict::Follow(_) => {
                let id = self.nodes[slave].id;
                let feed = self.nodes[master].log.open_feed(id, &standing);
                let (shipments, positions) = Default::default();
                self.lines.insert(slave, Line { master, feed, shipments, positions, told: None });
                return;
            }
            Verdict::CutAt(position) => {
                self.happened.insert("cut");
                self.nodes[slave].machine.lose_power();
                home.cut_at(position).unwrap();
            }
            Verdict::Replace => {
                let Some(mut seed) = self.nodes[master].log.poll_seed() else { return };
                self.happened.insert(if self.nodes[slave].log.has_blocks() {
                    "overtaken"
                } else {
                    "replaced"
                });
                self.nodes[slave].machine.lose_power();
                let mut planting = Planting::start(home).unwrap();
                while !planting.handle_piece(&seed.next_piece().unwrap()).unwrap()
                    && self.random.u8(..40) > 0
                {}
                self.nodes[slave].machine.lose_power();
            }
            refusal => panic!("a replica of the same log was refused: {refusal:?}"),
        }
        self.reopen(slave);
    }

    fn ship(&mut self, slave: usize) {
        let Some(passes) = self.lines.get(&slave).map(|line| self.passes(line.master, slave))
        else {
            return;
        };
        let line = self.lines.get_mut(&slave).unwrap();
        let Ok(shipment) = self.nodes[line.master].log.poll_shipment(line.feed) else {
            return self.hang_up(slave);
        };
        if let Some(Shipment { position, blocks, .. }) = shipment.as_ref().filter(|_| self.is_hasty)
        {
            line.positions.push_back(position + blocks.len() as u64);
        }
        line.shipments.extend(shipment);
        if let Some(shipment) = line.shipments.pop_front_if(|_| passes && self.random.u8(..4) > 0) {
            self.nodes[slave].log.handle_shipment(shipment).unwrap();
        }
    }

    fn acknowledge(&mut self, slave: usize) {
        let Some(passes) = self.lines.get(&slave).map(|line| self.passes(slave, line.master))
        else {
            return;
        };
        let (line, stored) =
            (self.lines.get_mut(&slave).unwrap(), self.nodes[slave].log.stored().unwrap());
        if line.told.replace(stored) != Some(stored) || line.positions.is_empty() {
            line.positions.push_back(stored);
        }
        if let Some(position) = line.positions.pop_front_if(|_| passes) {
            let master = &mut self.nodes[line.master];
            master.log.handle_stored(line.feed, position, master.machine.now);
        }
    }

    fn hang_up(&mut self, slave: usize) {
        if let Some(line) = self.lines.remove(&slave) {
            self.nodes[line.master].log.close_feed(line.feed);
        }
    }

    fn disconnect(&mut self, n: usize) {
        self.hang_up(n);
        self.lines.retain(|_, line| line.master != n);
    }

    fn reopen(&mut self, n: usize) {
        self.disconnect(n);
        self.nodes[n].reopen();
    }

    fn inform(&mut self, n: usize) {
        let node = &mut self.nodes[n];
        let (was_master, old) =
            (node.is_master(), std::mem::replace(&mut node.known, self.decided.clone()));
        match old.epoch == node.known.epoch {
            true => {}
            false if was_master || node.is_master() || old.epoch == 0 => self.reopen(n),
            false => self.hang_up(n),
        }
    }

    fn decide(&mut self) {
        if let Some((_, mut members)) =
            self.proposals.pop_front().filter(|(version, _)| *version == self.decided.version)
        {
            members.insert(self.decided.master);
            self.happened.extend((members.len() < self.decided.in_sync.len()).then_some("shrunk"));
            (self.decided.version, self.decided.in_sync) = (self.decided.version + 1, members);
            println!("{:?}", self.decided);
        }
    }

    /// Returns false if no other member of the set is whole.
    fn elect(&mut self) -> bool {
        let Decision { version, epoch, master, in_sync } = &mut self.decided;
        let is_fit = |node: &&Node| {
            node.id != *master && in_sync.contains(&node.id) && node.log.has_blocks()
        };
        let Some(elected) = self.random.choice(Vec::from_iter(self.nodes.iter().filter(is_fit)))
        else {
            return false;
        };
        in_sync.remove(master);
        (*version, *epoch, *master) = (*version + 1, *epoch + 1, elected.id);
        self.happened.insert("elected");
        true
    }

    /// A process that starts knows nothing, and if it was the master is elected again.
    fn restart(&mut self, n: usize) {
        if self.decided.master == self.nodes[n].id {
            (self.decided.version, self.decided.epoch) =
                (self.decided.version + 1, self.decided.epoch + 1);
        }
        self.nodes[n].known = Decision::default();
        self.reopen(n);
    }

    fn fault(&mut self) {
        let n = self.random.usize(..3);
        match self.random.u8(..12) {
            0..3 => _ = self.elect(),
            3..5 => self.cut_off[n] = [self.random.bool(), self.random.bool()],
            5..7 => self.cut_off = Default::default(),
            7 => self.hang_up(n),
            8 => self.restart(n),
            9 => {
                self.happened.insert("lost power");
                self.nodes.iter_mut().for_each(|node| node.machine.lose_power());
                (0..3).for_each(|n| self.restart(n));
            }
            _ => self.wipe(n),
        }
        println!("after a fault: {:?}, cut off {:?}", self.decided, self.cut_off);
    }

    /// Unless that would leave no member of the set.
    fn wipe(&mut self, n: usize) {
        let id = self.nodes[n].id;
        if id != self.decided.master || self.elect() {
            self.happened.insert("wiped");
            self.disconnect(n);
            self.serial += 1;
            self.nodes[n] = Node::new(self.serial, &mut self.random);
        }
    }

    /// With the faults over, all three come to be in sync and to have all that anybody was told.
    fn verify(&mut self) {
        self.cut_off = Default::default();
        let ids: BTreeSet<_> = self.nodes.iter().map(|node| node.id).collect();
        let acknowledged = self.told.notes.len();
        self.run_until("writes resume", true, |world| {
            world.decided.in_sync == ids && world.told.notes.len() > acknowledged
        });
        self.run_until("every node has everything", false, |Self { nodes, told, .. }| {
            let is_whole = |node: &Node| {
                told.serials.keys().all(|&offset| offset < node.read_to)
                    && node.notes == nodes[0].notes
            };
            nodes.iter().all(is_whole)
        });
        let stored: BTreeSet<_> = self.nodes[0]
            .notes
            .0
            .as_chunks()
            .0
            .iter()
            .map(|&note| u64::from_le_bytes(note))
            .collect();
        assert!(self.told.notes.iter().all(|note| stored.contains(note)), "a note has been lost");
        assert_eq!(stored.len() * 8, self.nodes[0].notes.0.len(), "a note has been repeated");
    }

    fn run_until(&mut self, what: &str, sends: bool, holds: impl Fn(&Self) -> bool) {
        let has_come = (0..2_000).any(|_| {
            (0..100).for_each(|_| self.step(sends));
            holds(self)
        });
        assert!(has_come, "it never came to be that {what}: {:?}", self.decided);
    }
}

/// `SEEDS=7` or `SEEDS=0..10000` chooses others.
#[test]
fn nothing_acknowledged_or_seen_is_lost_in_any_failover() {
    let seeds = std::env::var("SEEDS").map_or(0..QUICK_SEEDS, |text| match text.split_once("..") {
        Some((start, end)) => start.parse().unwrap()..end.parse().unwrap(),
        None => text.parse().map(|seed| seed..seed + 1).unwrap(),
    });
    let mut happened = BTreeSet::new();
    let run = |&seed: &u64| {
        catch_unwind(|| World::run(seed, false)).map(|more| happened.extend(more)).is_err()
    };
    let failed: Vec<_> = seeds.clone().filter(run).take(10).collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    assert!(
        seeds.count() == 1 || MUST_HAPPEN.iter().all(|what| happened.contains(what)),
        "only {happened:?}"
    );
}

#[test]
fn a_master_that_does_not_wait_for_its_slaves_is_caught() {
    assert!((0..QUICK_SEEDS).any(|seed| catch_unwind(|| World::run(seed, true)).is_err()));
}
