//! Asks the name servers for routes, and remembers them. A route outlasts the name servers.

use std::mem::replace;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kerolox_wire::code::{request, response};
use kerolox_wire::names::AUTO_CREATE_TOPIC;
use parking_lot::Mutex;

use crate::Error;
use crate::access::Access;
use crate::pool::Pool;
use crate::route::{Route, Told};

const MAX_AGE: Duration = Duration::from_secs(30);
/// A topic that a send is creating will soon have a route of its own.
const MAX_BORROWED_AGE: Duration = Duration::from_secs(1);
/// However many calls fail at once, a topic is asked about no more often.
const LEAST_INTERVAL: Duration = Duration::from_millis(50);
/// How long one name server has to itself, before the next is asked too.
const HEAD_START: Duration = Duration::from_millis(100);

pub(crate) struct NameServers {
    pub addresses: Vec<String>,
    /// The one to ask first. They may disagree for a while, so it changes only with reason.
    first: AtomicUsize,
    pool: Pool,
    topics: Mutex<HashMap<String, Topic>>,
}

/// The last route that there has been, or else the last error.
type Known = Result<Arc<Route>, Error>;

#[derive(Default)]
struct Topic {
    /// With when it was last asked for.
    known: Option<(Known, Instant)>,
    asking: Arc<tokio::sync::Mutex<()>>,
    is_renewing: bool,
}

impl NameServers {
    pub fn new(addresses: &str, access: Access) -> Self {
        let addresses = addresses.split(';').map(str::trim).filter(|it| !it.is_empty());
        let (addresses, first) =
            (addresses.map(str::to_owned).collect(), fastrand::usize(..1 << 16).into());
        Self { addresses, first, pool: Pool::anonymous(access), topics: Mutex::default() }
    }

    /// Waits only the first time. After that, an old route is renewed in the background.
    pub async fn route(self: &Arc<Self>, name: &str) -> Result<Arc<Route>, Error> {
        let known = self.topics.lock().get(name).and_then(|topic| topic.known.clone());
        let Some((Ok(route), asked)) = known else {
            return Box::pin(self.renew(name)).await;
        };
        let most = if route.is_borrowed { MAX_BORROWED_AGE } else { MAX_AGE };
        if asked.elapsed() > most
            && !self.with_topic(name, |topic| replace(&mut topic.is_renewing, true))
        {
            let (this, name) = (self.clone(), route.topic.clone());
            tokio::spawn(async move {
                let _ = this.renew(&name).await;
                this.with_topic(&name, |topic| topic.is_renewing = false);
            });
        }
        Ok(route)
    }

    /// After a broker has failed. It asks another name server, in case the last is cut off with that broker.
    pub async fn doubt(&self, name: &str) -> Result<Arc<Route>, Error> {
        self.ask_unless_fresh(name, 1).await
    }

    pub async fn renew(&self, name: &str) -> Result<Arc<Route>, Error> {
        self.ask_unless_fresh(name, 0).await
    }

    async fn ask_unless_fresh(&self, name: &str, skipped: usize) -> Result<Arc<Route>, Error> {
        let _alone = self.with_topic(name, |topic| topic.asking.clone()).lock_owned().await;
        let last = match self.with_topic(name, |topic| topic.known.clone()) {
            Some((known, asked)) if asked.elapsed() < LEAST_INTERVAL => return known,
            known => known.and_then(|(known, _)| known.ok()),
        };
        self.first.fetch_add(skipped, Relaxed);
        let found = match self.ask(name).await {
            Ok(route) => Ok(Route::new(name, route, false)),
            // If it has had a route, its broker may only be restarting, and it must not be created on another.
            Err(error)
                if error.code() == Some(response::TOPIC_NOT_EXIST)
                    && last.as_ref().is_none_or(|it| it.is_borrowed) =>
            {
                self.ask(AUTO_CREATE_TOPIC)
                    .await
                    .map(|it| Route::new(name, it, true))
                    .or(Err(error))
            }
            Err(error) => Err(error),
        };
        let keep_unless_new = |new: Route| {
            last.clone().filter(|old| old.is_same_as(&new)).unwrap_or_else(|| new.into())
        };
        let known = found.map(keep_unless_new).or_else(|error| {
            tracing::debug!(topic = name, %error, "cannot get a route");
            last.ok_or(error)
        });
        self.with_topic(name, |topic| topic.known = Some((known.clone(), Instant::now())));
        known
    }

    /// From the first that has one. One that has just restarted may not.
    async fn ask(&self, topic: &str) -> Result<Told, Error> {
        let (first, count) = (self.first.load(Relaxed), self.addresses.len());
        let ask = async |turn: usize| {
            if turn > 0 {
                tokio::time::sleep(HEAD_START * turn as u32).await;
            }
            let (address, code) =
                (&self.addresses[(first + turn) % count], request::GET_ROUTEINFO_BY_TOPIC);
            let reply = self
                .pool
                .call(address, code, |frame| frame.text("topic", topic).finish(&[]))
                .await?;
            reply.success(|reply| Ok((turn, Told::decode(reply.body).map_err(Error::bad_reply)?)))
        };
        let mut answers = FuturesUnordered::from_iter((0..count).map(ask));
        let mut failure = Error::Invalid("no name server was given");
        while let Some(answer) = answers.next().await {
            match answer {
                Ok((turn, route)) => {
                    self.first.store(first + turn, Relaxed);
                    return Ok(route);
                }
                Err(error) if failure.code().is_none() => failure = error,
                Err(_) => {}
            }
        }
        Err(failure)
    }

    fn with_topic<T>(&self, name: &str, action: impl FnOnce(&mut Topic) -> T) -> T {
        action(self.topics.lock().entry(name.to_owned()).or_default())
    }
}
