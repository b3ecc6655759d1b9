//! What the front ends have in common: logging in, relaying, and limits on what connections hold. RocketMQ's two
//! protocols also share the stored record and what its properties ask for, filters, shared consumption, dead
//! letters, and the name servers' routes.
//!
//! It knows no request. A refusal has remoting's code, which the other front end translates.

mod allowance;
pub mod attributes;
mod deduplication;
pub mod durations;
pub mod failures;
pub mod filter;
pub mod foreign;
mod format;
pub mod intake;
mod login;
mod lookup;
mod pop;
mod refused;
mod registrar;
mod relaying;
mod selectors;
mod settings;
pub mod stored;
mod timed;
mod transactions;
mod unanswered;

use std::rc::Rc;
use std::sync::Arc;

use kerolox_broker::{Broker, Error, TopicSettings, Whereabouts};
use kerolox_runtime::{Now, next_tick, spawn};
use kerolox_wire::names::TRACE_TOPIC;

pub use allowance::Allowance;
pub use deduplication::{SenderInTurn, Sighting};
pub use format::{FORMAT, RocketMqFormat};
pub use login::{Signer, plain_credentials};
pub use pop::{Leased, MAX_BYTES, MAX_RECORDS, Pop, Popped};
pub use refused::{Kind as RefusalKind, Refused};
pub use registrar::{Advertised, Identity, NameServer, Registrar, describe};
pub use selectors::Selectors;
pub use settings::{MAX_DELAY_MS, MAX_MESSAGE_BYTES, Settings};
pub use timed::RecallHandle;
pub use unanswered::Unanswered;

/// One core's.
pub struct Messaging {
    pub broker: Rc<Broker>,
    pub settings: Settings,
    pub registrar: Arc<Registrar>,
    pub whereabouts: Arc<Whereabouts>,
}

impl Messaging {
    /// From now on, producers are asked about the transactions on this core's logs.
    pub fn start(self) -> Rc<Self> {
        let messaging = Rc::new(self);
        let checker = Rc::downgrade(&messaging);
        messaging.broker.watch_undecided(move |handle| {
            checker.upgrade().into_iter().for_each(|it| spawn(it.check_transaction(handle)));
        });
        messaging
    }

    /// Gives `round` the steady time at each interval, until the broker stops.
    pub async fn make_rounds(&self, interval_ms: u64, mut round: impl FnMut(u64)) {
        let mut due_ms = 0;
        while !self.broker.is_stopping() {
            let now_ms = Now::read().steady_ms;
            if now_ms >= due_ms {
                due_ms = now_ms + interval_ms;
                round(now_ms);
            }
            next_tick().await;
        }
    }

    /// Registers the broker, and from then on each change to its topics. One core does this.
    pub async fn advertise(&self, identity: Identity) -> Result<(), Error> {
        for name in self.settings.system_topics().iter().map(String::as_str).chain([TRACE_TOPIC]) {
            self.broker.provide_topic(name, TopicSettings::with_queues(1)).await?;
        }
        let (registrar, is_master) = (self.registrar.clone(), identity.is_master());
        registrar.start(&self.settings, identity, &self.broker.catalog());
        if is_master {
            let (broker, settings) = (Rc::downgrade(&self.broker), self.settings.clone());
            self.broker.watch_catalog(move |change| {
                broker
                    .upgrade()
                    .inspect(|it| registrar.handle_change(change, &settings, &it.catalog()));
            });
        }
        self.registrar.flush().await;
        Ok(())
    }
}
