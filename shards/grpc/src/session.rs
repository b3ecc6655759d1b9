//! One client connection, and the core's look at all of them once a second.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use kerolox_messaging::intake::Hosts;
use kerolox_messaging::{Allowance, Messaging, Selectors, Signer, Unanswered};
use kerolox_proto::{Status, code};
use kerolox_runtime::net::Connection;

use crate::clients::Clients;
use crate::gathering::Gatherings;
use crate::transport::{self, Holdings};
use crate::{FrontEnd, Sessions, calls};

const UPKEEP_INTERVAL_MS: u64 = 1_000;
/// After this many with little room, the connections that hold the most are closed.
const CROWDED_SECONDS: u32 = 5;

pub(crate) struct Session {
    pub front: Rc<FrontEnd>,
    pub messaging: Rc<Messaging>,
    pub connection: Rc<Connection>,
    pub hosts: Hosts,
    pub holdings: Rc<Holdings>,
    pub signer: RefCell<Signer>,
    pub has_sent: Cell<bool>,
    /// For the one send that may be looking for an earlier copy of itself.
    pub searching: Rc<Allowance>,
    pub open_calls: Unanswered,
    pub selectors: RefCell<Selectors>,
    pub clients: Clients,
    pub gatherings: Gatherings,
}

pub(crate) async fn serve(front: Rc<FrontEnd>, sessions: Rc<Sessions>, connection: Rc<Connection>) {
    let messaging = front.messaging.clone();
    // HTTP/2 cannot change servers halfway, so a connection is relayed whole or not at all. So is TLS that has no
    // certificate to go on with.
    if messaging.relay_whole(&connection, |master| master.grpc_port).await {
        return;
    }
    if let Some(config) = &front.self_signed
        && !Box::pin(connection.offer_tls(config)).await
    {
        return;
    }
    let store = messaging.settings.store_host(connection.local.ip());
    let session = Rc::new(Session {
        hosts: Hosts { born: connection.peer, store },
        front,
        messaging,
        connection,
        holdings: Holdings::new(),
        signer: RefCell::default(),
        has_sent: Cell::new(false),
        searching: Allowance::new(1),
        open_calls: Unanswered::default(),
        selectors: RefCell::default(),
        clients: Clients::default(),
        gatherings: Gatherings::default(),
    });
    let key = sessions.borrow_mut().insert(session.clone());
    match session.accept_calls().await {
        Err(error) if !error.is_io() && !error.is_remote() => {
            tracing::warn!(peer = %session.connection.peer, %error, "closing a connection to grpcServerPort; check that it is from a gRPC client");
        }
        _ => {}
    }
    sessions.borrow_mut().remove(key);
    session.forget_clients();
    session.connection.part().await;
}

impl Session {
    async fn accept_calls(self: &Rc<Self>) -> Result<(), h2::Error> {
        let session = self.clone();
        let admission =
            async move || session.messaging.broker.admit_input(session.has_sent.get()).await;
        let start = |request, response| calls::start(self, request, response);
        transport::serve(self.connection.clone(), admission, start).await
    }

    /// For a reply that may be far larger than its request.
    pub fn check_room_for(&self, length: usize) -> Result<(), Status> {
        if !self.connection.has_room_for(length) {
            return Err(Status::new(code::TOO_MANY_REQUESTS, "earlier replies have not been read"));
        }
        self.holdings.check_room_for(length)
    }
}

pub(crate) async fn keep_up(front: Rc<FrontEnd>, sessions: Rc<Sessions>) {
    let mut crowded_seconds = 0;
    let round = |now_ms| {
        let all = Vec::from_iter(sessions.borrow().iter().map(|(_, session)| session.clone()));
        all.iter().for_each(|session| session.look_after_clients(now_ms));
        // They came while there was no master. Their clients connect again, and are relayed.
        if front.messaging.relay_target().and_then(|master| master.grpc_port).is_some() {
            all.iter().for_each(|session| session.connection.close());
        }
        crowded_seconds = if Holdings::is_core_crowded() { crowded_seconds + 1 } else { 0 };
        if crowded_seconds >= CROWDED_SECONDS
            && let Some(session) = all.iter().max_by_key(|session| session.holdings.bytes())
        {
            tracing::warn!(peer = %session.connection.peer, "closing a connection that holds much memory; see whether that client is paused or overloaded");
            session.connection.close();
        }
    };
    front.messaging.make_rounds(UPKEEP_INTERVAL_MS, round).await;
}
