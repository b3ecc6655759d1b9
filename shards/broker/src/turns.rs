//! Lets one request at a time, from any core, work on a name. Deduplication takes a message's turn
//! before it looks for the message, and keeps it until the message is stored.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::message::{Outbox, Reply};

/// Each name that somebody has, with those who wait for it.
#[derive(Default)]
pub(crate) struct Turns(HashMap<u64, VecDeque<Reply<()>>>);

impl Turns {
    pub fn take(&mut self, name: u64, reply: Reply<()>, out: &mut Outbox) {
        match self.0.entry(name) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push_back(reply),
            Entry::Vacant(free) => {
                free.insert(VecDeque::new());
                out.answer(reply, Ok(()));
            }
        }
    }

    pub fn end(&mut self, name: u64, out: &mut Outbox) {
        match self.0.get_mut(&name).and_then(VecDeque::pop_front) {
            Some(next) => out.answer(next, Ok(())),
            None => drop(self.0.remove(&name)),
        }
    }
}
