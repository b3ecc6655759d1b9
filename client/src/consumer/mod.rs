//! Consuming as a member of a group.
//!
//! The `member` decides which queues are this consumer's, and runs a task for each. That task pulls or pops,
//! and gives each message to a [`Sink`]: the user's handler, or a stream.

mod allocation;
mod claim;
mod handling;
mod member;
mod offsets;
mod popping;
mod pulling;
mod stream;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use kerolox_wire::names;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

pub use allocation::Allocation;
use claim::Claim;
use handling::Handling;
use member::Member;
pub use stream::Deliveries;

use crate::delivery::Sealed;
use crate::{Client, Delivery, Error, Filter, Position};

/// Whatever a handler fails with. It is logged.
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Concurrent,
    Ordered,
    Pop { invisible: Duration },
}

struct Settings {
    /// With any namespace, as are the topics.
    group: Arc<str>,
    subscriptions: BTreeMap<String, Arc<Filter>>,
    start: Position,
    mode: Mode,
    is_broadcast: bool,
    offsets_file: Option<PathBuf>,
    allocation: Allocation,
    concurrency: usize,
    max_retries: Option<u32>,
    retry_delay: Option<Duration>,
}

/// What a queue's task gives its messages to.
trait Sink: Send + Sync + 'static {
    /// Whether a message is finished once the sink has taken it. If not, the sink commits.
    const FINISHES: bool;

    /// Returns false if it has left the message, because the queue is being given up.
    fn take(&self, claim: &Arc<Claim>, message: Sealed) -> impl Future<Output = bool> + Send;
}

/// It ends with [`ConsumerBuilder::handle`] or [`ConsumerBuilder::stream`].
#[must_use]
pub struct ConsumerBuilder {
    client: Client,
    settings: Settings,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: Client, group: &str) -> Self {
        let settings = Settings {
            group: client.namespace.wrap(group).into(),
            subscriptions: BTreeMap::new(),
            start: Position::Beginning,
            mode: Mode::Concurrent,
            is_broadcast: false,
            offsets_file: None,
            allocation: Allocation::Average,
            concurrency: 64,
            max_retries: None,
            retry_delay: None,
        };
        Self { client, settings }
    }

    /// The topic need not exist yet.
    pub fn subscribe(mut self, topic: &str, filter: Filter) -> Self {
        self.settings.subscriptions.insert(self.client.namespace.wrap(topic).into(), filter.into());
        self
    }

    /// Where a new group starts. The default is the beginning, so that nothing is skipped, where Java's is the end.
    /// A queue that is added later is read from its beginning, unless this is a time or an offset.
    pub fn start_from(mut self, position: Position) -> Self {
        self.settings.start = position;
        self
    }

    /// One message of a queue at a time, under a lock that keeps other members from it. One that fails is tried
    /// again where it is, and holds up its queue.
    pub fn ordered(mut self) -> Self {
        self.settings.mode = Mode::Ordered;
        self
    }

    /// Members share all the queues, and the broker lends out each message, so there can be more members than
    /// queues. If a member dies, its messages come back after `invisible`. It needs a handler.
    pub fn pop(mut self, invisible: Duration) -> Self {
        self.settings.mode = Mode::Pop { invisible };
        self
    }

    /// Every member gets every message. Without [`ConsumerBuilder::offsets_file`], it starts afresh each time.
    pub fn broadcast(mut self) -> Self {
        self.settings.is_broadcast = true;
        self
    }

    /// Where a member that broadcasts keeps its offsets. No two may share one.
    pub fn offsets_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.offsets_file = Some(path.into());
        self
    }

    pub fn allocation(mut self, allocation: Allocation) -> Self {
        self.settings.allocation = allocation;
        self
    }

    /// How many calls of the handler may be under way at once. The default is 64.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.settings.concurrency = calls.clamp(1, 1 << 20);
        self
    }

    /// After so many retries, a message goes to the topic `%DLQ%<group>`, or is dropped if the group broadcasts.
    /// The default is 16, and for an ordered consumer there is no limit.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.settings.max_retries = Some(retries);
        self
    }

    /// By default the delay grows from 10 s to 2 h, and is 1 s for a consumer that is ordered or broadcasts. Where
    /// the broker keeps the message meanwhile, this is rounded up to one of its delay levels.
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.settings.retry_delay = Some(delay);
        self
    }

    /// Calls `handler` for each message. If it fails or panics, the message is retried.
    ///
    /// A queue's calls share one task, so move work that blocks to `spawn_blocking`. A call that is still under
    /// way 30 s after its queue has been lost, or the consumer stopped, is dropped.
    pub async fn handle<F>(
        self,
        handler: impl Fn(Delivery) -> F + Send + Sync + 'static,
    ) -> Result<Consumer, Error>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        let member = self.join(true).await?;
        let handling = Arc::new(Handling::new(handler, &member.settings));
        Ok(Consumer::start(member, move |claim| {
            match claim.member.invisible_in(&claim.queue().topic) {
                Some(invisible) => popping::run(claim, handling.clone(), invisible).left_future(),
                None => pulling::run(claim, handling.clone()).right_future(),
            }
        }))
    }

    /// Leaves it to the caller to take messages, and to commit. Nothing is retried.
    pub async fn stream(self) -> Result<Deliveries, Error> {
        if let Mode::Pop { .. } = self.settings.mode {
            return Err(Error::Invalid("a consumer that pops needs a handler"));
        }
        Ok(Deliveries::start(self.join(false).await?))
    }

    async fn join(self, has_handler: bool) -> Result<Arc<Member>, Error> {
        let Settings { group, subscriptions, mode, is_broadcast, offsets_file, start, .. } =
            &self.settings;
        names::check_group(group)?;
        subscriptions.keys().try_for_each(|topic| names::check_topic(topic))?;
        let flaw = match mode {
            _ if subscriptions.is_empty() => Some("a consumer must subscribe to some topic"),
            _ if offsets_file.is_some() && !is_broadcast => {
                Some("only a consumer that broadcasts has a file of offsets")
            }
            Mode::Pop { .. } if *is_broadcast => Some("a consumer cannot both pop and broadcast"),
            Mode::Pop { invisible } if *invisible < Duration::from_secs(5) => {
                Some("a message is lent for 5 s at the least")
            }
            Mode::Pop { .. } if !matches!(start, Position::Beginning | Position::End) => {
                Some("a consumer that pops starts from the beginning or the end")
            }
            _ => None,
        };
        flaw.map_or(Ok(()), |flaw| Err(Error::Invalid(flaw)))?;
        Member::join(self.client, self.settings, has_handler).await
    }
}

/// A running member of a group. Dropping it stops it too, but does not wait for that.
#[must_use = "the consumer stops when this is dropped"]
pub struct Consumer {
    member: Arc<Member>,
    running: JoinHandle<Result<(), Error>>,
    stop: DropGuard,
}

impl Consumer {
    fn start<F>(
        member: Arc<Member>,
        run_queue: impl Fn(Arc<Claim>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let stop = member.stopping.clone().drop_guard();
        Self { running: tokio::spawn(member.clone().run(run_queue)), member, stop }
    }

    /// The queues that it has now, among them any of the group's retry topic. One that pops has the first of
    /// each broker's, which stands for all.
    pub fn queues(&self) -> Vec<crate::Queue> {
        self.member.queues()
    }

    /// Lets the handler's calls finish, for up to 30 s, commits, and leaves the group. After an error, some
    /// finished messages may be delivered again.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.stop);
        self.running.await.map_err(|_| {
            Error::Invalid("the consumer's task has been cancelled, or has panicked")
        })?
    }
}
