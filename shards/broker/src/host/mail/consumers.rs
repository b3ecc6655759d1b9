//! Those who are given a mailbox's letters, and whose turn it is.

use std::collections::VecDeque;

use kerolox_runtime::net::Part;

use crate::PeerId;

#[derive(Clone, Copy)]
pub struct Consumer {
    pub peer: PeerId,
    /// Among the peer's.
    pub number: u64,
    /// Those with a lower one get only what it has no credit for.
    pub priority: i32,
    pub is_exclusive: bool,
}

/// Stands for a letter that is out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    pub(super) priority: u8,
    pub(super) offset: u64,
    pub(super) due_ms: u64,
    pub(super) body_bytes: u32,
}

pub struct Delivery {
    pub ticket: Ticket,
    /// It may have been delivered before.
    pub is_repeat: bool,
    pub record: Part,
}

/// What has become of some letters, and what more their consumer can take.
#[derive(Default)]
pub struct Settlement {
    pub finished: Vec<Ticket>,
    pub returned: Vec<Ticket>,
    pub rejected: Vec<Ticket>,
    /// In letters and in bytes of records. A consumer starts with none, and is given letters while it has both.
    pub credit: (i64, i64),
}

pub(super) struct Seat {
    pub consumer: Consumer,
    credit: (i64, i64),
    /// What it has been dealt in this turn.
    pub hand: Vec<Delivery>,
}

impl Seat {
    fn has_credit(&self) -> bool {
        self.credit.0 > 0 && self.credit.1 > 0
    }
}

/// By priority, and then by whose turn is next, unless only the oldest is active.
#[derive(Default)]
pub(super) struct Consumers {
    pub seats: VecDeque<Seat>,
    has_one_active: bool,
}

impl Consumers {
    pub fn new(has_one_active: bool) -> Self {
        Self { seats: VecDeque::new(), has_one_active }
    }

    /// Returns false if it, or one that is there, must be alone.
    pub fn add(&mut self, consumer: Consumer) -> bool {
        let is_refused = match self.seats.front() {
            Some(first) => consumer.is_exclusive || first.consumer.is_exclusive,
            None => consumer.is_exclusive && self.has_one_active,
        };
        if !is_refused {
            self.seat(Seat { consumer, credit: (0, 0), hand: Vec::new() });
        }
        !is_refused
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, id: (PeerId, u64)) -> bool {
        self.position(id).and_then(|index| self.seats.remove(index)).is_some()
    }

    pub fn grant(&mut self, id: (PeerId, u64), (letters, bytes): (i64, i64)) {
        if let Some(index) = self.position(id) {
            let credit = &mut self.seats[index].credit;
            *credit = (credit.0 + letters, credit.1 + bytes);
        }
    }

    pub fn halt(&mut self, id: (PeerId, u64)) {
        // More than it can ever give back.
        self.position(id).into_iter().for_each(|index| self.seats[index].credit.0 = i64::MIN / 2);
    }

    /// How many letters could be dealt, at most.
    pub fn demand(&self, most: u32) -> u32 {
        let mut demand = 0;
        for seat in self.active().filter(|seat| seat.has_credit()) {
            demand += seat.credit.0;
            if demand >= most.into() {
                break;
            }
        }
        demand.min(most.into()) as u32
    }

    /// Returns false if nobody can take it.
    #[inline]
    pub fn deal(&mut self, delivery: Delivery) -> bool {
        let Some(index) = self.active().position(Seat::has_credit) else { return false };
        let seat = &mut self.seats[index];
        seat.credit = (seat.credit.0 - 1, seat.credit.1 - delivery.record.bytes().len() as i64);
        seat.hand.push(delivery);
        if !self.has_one_active && self.seats.len() > 1 {
            self.seats.remove(index).into_iter().for_each(|seat| self.seat(seat));
        }
        true
    }

    fn active(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().take(if self.has_one_active { 1 } else { usize::MAX })
    }

    fn seat(&mut self, seat: Seat) {
        let comes_first =
            |it: &Seat| self.has_one_active || it.consumer.priority >= seat.consumer.priority;
        self.seats.insert(self.seats.partition_point(comes_first), seat);
    }

    fn position(&self, id: (PeerId, u64)) -> Option<usize> {
        self.seats.iter().position(|it| (it.consumer.peer, it.consumer.number) == id)
    }
}
