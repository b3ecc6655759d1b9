//! The way in from other threads.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use futures_channel::mpsc::{UnboundedSender, unbounded};
use futures_channel::oneshot;
use futures_util::{FutureExt, StreamExt};
use kerolox_broker::{Access, Caller, Rebuff, Users};
use kerolox_runtime::{Now, spawn};
use kerolox_wire::operation::{Answer, Operation};
use kerolox_wire::signature::Key;
use parking_lot::{Mutex, MutexGuard};

use crate::{Failure, History, Operator};

/// An errand goes on when its visitor has left, so the limit on connections does not bound them.
const MAX_ERRANDS: usize = 512;

/// Someone who has come in over HTTP.
#[derive(Clone)]
pub struct Visitor {
    pub address: IpAddr,
    /// The user and the password.
    pub login: Option<(String, String)>,
}

enum Errand {
    Perform(Caller, Operation, oneshot::Sender<Result<Answer, Failure>>),
    CheckReady(oneshot::Sender<Result<(), Failure>>),
}

/// It lasts as long as the process, and is attended while the store is open.
#[derive(Clone)]
pub struct Desk(Arc<Shared>);

struct Shared {
    access: Access,
    /// A copy of the catalog's, as they were when the store was last open.
    users: Mutex<Users>,
    history: Mutex<History>,
    errands: Mutex<Option<UnboundedSender<Errand>>>,
}

impl Desk {
    pub fn new(access: Access) -> Self {
        let (users, history, errands) = Default::default();
        Self(Arc::new(Shared { access, users, history, errands }))
    }

    /// Whether the visitor may see the console's own files.
    pub fn admit(&self, visitor: Visitor) -> Result<(), Failure> {
        self.log_in(visitor).map(drop)
    }

    pub async fn perform(&self, visitor: Visitor, operation: Operation) -> Result<Answer, Failure> {
        let caller = self.log_in(visitor)?;
        self.ask(|reply| Errand::Perform(caller, operation, reply)).await
    }

    /// Whether clients should be sent here. It needs no login, so the reason gives nothing away.
    pub async fn check_ready(&self) -> Result<(), Failure> {
        self.ask(Errand::CheckReady).await
    }

    /// The user of that name, if `knows` finds that whoever is asking has their secret.
    pub fn identify(
        &self,
        name: &str,
        address: IpAddr,
        knows: impl FnOnce(&Key) -> bool,
    ) -> Result<Caller, Rebuff> {
        let access = &self.0.access;
        if access.is_open() {
            return Ok(Caller::ANYONE);
        }
        let user = access.user(&self.0.users.lock(), name).cloned();
        access.log_in((name, address), user.filter(|it| knows(&Key::new(&it.secret))), Now::read())
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.0.history.lock()
    }

    /// One core does this. It goes on until [`Desk::close`].
    pub fn attend(&self, operator: Rc<Operator>) {
        let (sender, mut errands) = unbounded();
        *self.0.errands.lock() = Some(sender);
        *self.0.users.lock() = operator.broker.catalog().users.clone();
        let desk = self.clone();
        operator.broker.watch_catalog(move |change| {
            if let kerolox_broker::Change::SetUser(name, user) = change {
                desk.0.users.lock().set(name, user.clone());
            }
        });
        spawn(operator.clone().keep_sampling());
        spawn(async move {
            let under_way = Rc::new(());
            while let Some(errand) = errands.next().await {
                match errand {
                    Errand::Perform(.., reply) if Rc::strong_count(&under_way) > MAX_ERRANDS => {
                        let reason = "too many requests are under way; try again";
                        let _ = reply.send(Err(Failure::Unavailable(reason.into())));
                    }
                    errand => {
                        let (operator, counted) = (operator.clone(), under_way.clone());
                        spawn(operator.run(errand).map(|()| drop(counted)));
                    }
                }
            }
        });
    }

    pub fn close(&self) {
        self.0.errands.lock().take();
    }

    fn log_in(&self, Visitor { address, login }: Visitor) -> Result<Caller, Failure> {
        // A browser asks once with none, and that is no guess.
        let Some((name, password)) = login else {
            return self
                .0
                .access
                .is_open()
                .then_some(Caller::ANYONE)
                .ok_or(Failure::Unauthenticated);
        };
        self.identify(&name, address, |key| key.is_of(&password)).map_err(|rebuff| match rebuff {
            Rebuff::Wrong => Failure::Unauthenticated,
            Rebuff::TooManyGuesses => Failure::Unavailable(rebuff.denied("password").0),
        })
    }

    async fn ask<T>(
        &self,
        errand: impl FnOnce(oneshot::Sender<Result<T, Failure>>) -> Errand,
    ) -> Result<T, Failure> {
        let (reply, replied) = oneshot::channel();
        // An errand that nobody takes is dropped, and its reply with it.
        let errand = errand(reply);
        self.0.errands.lock().as_ref().and_then(move |errands| errands.unbounded_send(errand).ok());
        let closed = "the store is not open: the broker is starting, stopping or changing its role";
        replied.await.unwrap_or_else(|_| Err(Failure::Unavailable(closed.into())))
    }
}

impl Operator {
    /// Whoever asked may have gone.
    async fn run(self: Rc<Self>, errand: Errand) {
        match errand {
            Errand::Perform(caller, operation, reply) => {
                let answer = self.perform(&caller, operation).await;
                if matches!(answer, Err(Failure::Forbidden(_))) {
                    self.broker.count_denial();
                }
                let _ = reply.send(answer);
            }
            Errand::CheckReady(reply) => _ = reply.send(self.check_ready().await),
        }
    }
}
