//! The front end for AMQP 0-9-1, as RabbitMQ speaks it. A queue is one of the broker's mailboxes, and a virtual host
//! is a realm.
//!
//! A connection has two tasks. One reads its frames, and finishes each request before the next, except that
//! publishes are under way together. The other, its courier, writes what nobody has just asked for.

mod acknowledging;
mod arguments;
mod bridge;
mod channel;
mod claims;
mod confirms;
mod consuming;
mod content;
mod courier;
mod deaths;
mod exchanges;
mod fault;
mod frames;
mod handshake;
mod mapping;
mod properties;
mod publishing;
mod queues;
mod replies;
mod rights;
mod session;
mod tables;
mod transactions;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use kerolox_broker::post::{Buried, Death, Headers, Letter, PostFormat};
use kerolox_broker::{Error, FormatId, Label, PeerId};
use kerolox_messaging::Messaging;
use kerolox_runtime::net::{Server, ServerPort};
use kerolox_runtime::spawn;

use properties::Properties;
use session::Session;

/// The shortest heartbeat is a second, and two are sent in each.
const ROUND_MS: u64 = 250;

/// One core's share of the front end.
pub struct FrontEnd {
    messaging: Rc<Messaging>,
    sessions: RefCell<HashMap<PeerId, Rc<Session>>>,
    /// Of the messages that have come in part.
    gathered_bytes: Rc<Cell<usize>>,
}

impl FrontEnd {
    pub fn new(messaging: Rc<Messaging>) -> Rc<Self> {
        Rc::new(Self { messaging, sessions: RefCell::default(), gathered_bytes: Rc::default() })
    }

    /// Starts serving the connections dealt to this core.
    pub fn serve(self: &Rc<Self>, port: ServerPort) -> Server {
        if self.messaging.settings.amqp_port.is_some() {
            spawn(self.clone().make_rounds());
            bridge::start(&self.messaging);
        }
        let front = self.clone();
        port.open(move |connection| session::serve(front.clone(), connection))
    }

    /// Once the broker has drained, so that clients have their last confirms first.
    pub fn dismiss_clients(&self) {
        self.sessions
            .borrow()
            .values()
            .for_each(|session| session.hang_up(&Error::Stopping.into()));
    }

    async fn make_rounds(self: Rc<Self>) {
        let round = |now_ms| self.sessions.borrow().values().for_each(|it| it.handle_round(now_ms));
        self.messaging.make_rounds(ROUND_MS, round).await;
    }
}

pub struct AmqpFormat;

impl PostFormat for AmqpFormat {
    fn headers(&self, letter: &Letter) -> Headers {
        tables::comparables(&Properties::of(letter).headers().unwrap_or_default())
    }

    fn bury(&self, letter: &Letter, death: Death) -> Buried {
        deaths::bury(letter, death)
    }

    fn topic_format(&self) -> FormatId {
        kerolox_messaging::FORMAT
    }

    fn write_for_topic(&self, letter: &Letter, label: &Label, out: &mut Vec<u8>) {
        mapping::write_for_topic(letter, label, out)
    }
}

/// For names and secrets that nobody can guess.
fn random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the kernel has random numbers");
    u128::from_le_bytes(bytes)
}
