//! Which queue a message goes to.

use std::sync::Arc;

use super::courier::Courier;
use crate::route::Route;
use crate::{Error, Message, Queue};

type Chooser = dyn Fn(&Message, &[Queue]) -> usize + Send + Sync;

/// Round robin and random both pass over brokers that have lately failed or been slow.
#[derive(Clone, Default)]
pub enum QueueChoice {
    #[default]
    RoundRobin,
    Random,
    /// See [`QueueChoice::by`].
    Custom(Arc<Chooser>),
}

impl QueueChoice {
    /// `choose` returns an index into the queues, which is taken modulo their number. The message keeps to
    /// that queue, and to its turn in it.
    pub fn by(choose: impl Fn(&Message, &[Queue]) -> usize + Send + Sync + 'static) -> Self {
        Self::Custom(Arc::new(choose))
    }

    pub(super) fn pins(&self, message: &Message) -> bool {
        message.order_hash.is_some() || matches!(self, Self::Custom(_))
    }

    /// With whether it must be that one.
    pub(super) fn choose(
        &self,
        message: &Message,
        route: &Route,
        courier: &Courier,
    ) -> Result<(Queue, bool), Error> {
        let queues = &route.writable;
        let first = queues.first().ok_or_else(|| route.no_queue())?;
        let pinned = |index: usize| (queues[index % queues.len()].clone(), true);
        let any = |turn| (courier.sound_queue(route, turn).unwrap_or(first).clone(), false);
        Ok(match (message.order_hash, self) {
            (Some(hash), _) => pinned(hash.unsigned_abs() as usize),
            (None, Self::Custom(choose)) => pinned(choose(message, queues)),
            (None, Self::RoundRobin) => any(route.next_turn()),
            (None, Self::Random) => any(fastrand::usize(..)),
        })
    }
}
