//! What cores say to each other, and to themselves.

use std::any::Any;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use kerolox_store::{Batch, Handle, KeyQuery, LogId, Producer, QueueSpan, WriteError};

use crate::assembly::Motion;
use crate::host::{Forwarded, Lack, MailRequest, ShareKey};
use crate::members::Subscriptions;
use crate::post::{Amendment, Mailbox};
use crate::{
    Addressee, Bookmark, Borrow, Broker, Caller, Catalog, Change, Claimant, Client, Error,
    Extension, Fetch, Fetched, GroupId, GroupSettings, Intent, Lent, Manner, Membership, Notice,
    Outcome, PeerId, Place, Pull, Pulled, StoredMessage, TopicSettings, Want,
};

/// The core that owns the metadata log and the group members.
pub(crate) const CONTROL_CORE: usize = 0;

type Inspection = Box<dyn FnOnce(&Broker, &mut Outbox) + Send + Sync>;
/// Says what to change, given the catalog with every change that has been decided.
pub(crate) type Plan = Box<dyn FnOnce(&Catalog) -> Result<Change, Error> + Send + Sync>;

pub(crate) enum Message {
    Append {
        origin: usize,
        log: LogId,
        batch: Batch,
    },
    Appended {
        log: LogId,
        batch: Batch,
        result: Result<(), WriteError>,
    },
    /// To the core that owns the queue's log.
    Queue(Place, QueueRequest),
    /// To the core that owns the message's log.
    Stored(Handle, MessageRequest),
    Search(LogId, KeyQuery, Reply<Vec<StoredMessage>>),
    Fetch(LogId, Fetch, Vec<Want>, Reply<Vec<Result<Fetched, Error>>>),
    /// From control, which is answered with [`Command::Ended`].
    EndTransaction(LogId, Arc<str>),
    AbortOrphans(LogId),
    /// To the core that owns the mailbox's log.
    Mail(Place, MailRequest),
    /// Dead letters, from one host to another. The batch comes back if it has failed.
    Forward(LogId, Batch, Forwarded),
    Forwarded(Forwarded, Option<(LogId, Batch)>),
    /// It is answered once all that the log has committed is durable.
    Sync(LogId, Reply<()>),
    Unstage(LogId, Vec<u64>),
    Control(Command),
    Answer {
        call: usize,
        answer: Box<dyn Any + Send + Sync>,
    },
    /// From control to every core, which answers with `Seen`.
    Publish(Arc<[Update]>),
    Seen {
        core: usize,
    },
    Rebalance {
        peer: PeerId,
        group: Arc<str>,
    },
    Tell {
        peer: PeerId,
        notice: Notice,
    },
    EndWaits(PeerId),
    Inspect(Inspection),
    /// To the core that keeps the turns for this name.
    TakeTurn(u64, Reply<()>),
    EndTurn(u64),
    /// Why a share has nothing for borrowers with one `declined_token`, or that it is worth asking again.
    Lacking(ShareKey, Option<(u64, Lack)>),
    /// It is time to ask a transaction's producer for its outcome.
    Undecided(Handle),
    /// The sender is stopping, and has had an answer to everything that it asked.
    Drained,
}

pub(crate) enum QueueRequest {
    Pull(Pull, Reply<Pulled>),
    Offsets(Reply<Range<u64>>),
    OffsetAtTime(u64, Reply<u64>),
    MessageAt(u64, Reply<Option<StoredMessage>>),
    GroupOffset {
        group: Option<GroupId>,
        zero_if_young: bool,
        reply: Reply<Option<u64>>,
    },
    Commit {
        group: GroupId,
        offset: u64,
        reply: Option<Reply<()>>,
    },
    Lock(Claimant, Reply<bool>),
    Unlock {
        group: Arc<str>,
        client_id: Arc<str>,
    },
    Reset {
        group: GroupId,
        offset: u64,
        reply: Reply<()>,
    },
    Borrow(Borrow, Reply<Lent>),
    Acknowledge {
        group: GroupId,
        offsets: Vec<u64>,
        in_order: bool,
        reply: Reply<bool>,
    },
    Extend(GroupId, Extension, Reply<bool>),
    Span(Reply<QueueSpan>),
    TimeAt(u64, Reply<Option<u64>>),
    /// Whether the log has room for it.
    MayBookmark(GroupId, Bookmark, Reply<()>),
    FirstBornFrom(i64, Reply<Option<(u64, i64)>>),
    Bookmark(GroupId, Reply<Option<Bookmark>>),
    SetBookmark {
        group: GroupId,
        bookmark: Option<Bookmark>,
        /// If it is a member's, when they asked whether they may.
        begun_ms: Option<u64>,
        reply: Reply<()>,
    },
}

impl QueueRequest {
    /// A lock is left out, so that its holder can still renew it.
    pub fn waits_for_a_write(&self) -> bool {
        matches!(
            self,
            Self::Commit { reply: Some(_), .. }
                | Self::Reset { .. }
                | Self::SetBookmark { .. }
                | Self::Borrow(..)
                | Self::Acknowledge { .. }
                | Self::Extend(..)
        )
    }

    pub fn needs_a_master(&self) -> bool {
        self.waits_for_a_write() || matches!(self, Self::Lock(..))
    }

    pub fn refuse(self, error: Error, out: &mut Outbox) {
        match self {
            Self::Pull(_, reply) => out.answer(reply, Err(error)),
            Self::Offsets(reply) => out.answer(reply, Err(error)),
            Self::OffsetAtTime(_, reply) => out.answer(reply, Err(error)),
            Self::MessageAt(_, reply) => out.answer(reply, Err(error)),
            Self::GroupOffset { reply, .. } => out.answer(reply, Err(error)),
            Self::Commit { reply, .. } => out.answer_if_asked(reply, Err(error)),
            Self::TimeAt(_, reply) => out.answer(reply, Err(error)),
            Self::MayBookmark(.., reply) => out.answer(reply, Err(error)),
            Self::Span(reply) => out.answer(reply, Err(error)),
            Self::FirstBornFrom(_, reply) => out.answer(reply, Err(error)),
            Self::Bookmark(_, reply) => out.answer(reply, Err(error)),
            Self::Reset { reply, .. } | Self::SetBookmark { reply, .. } => {
                out.answer(reply, Err(error))
            }
            Self::Borrow(_, reply) => out.answer(reply, Err(error)),
            Self::Lock(.., reply) | Self::Acknowledge { reply, .. } | Self::Extend(.., reply) => {
                out.answer(reply, Err(error))
            }
            Self::Unlock { .. } => {}
        }
    }
}

pub(crate) enum MessageRequest {
    Find(Reply<Option<StoredMessage>>),
    Recall(Reply<bool>),
    Settle(Outcome),
    /// Like a commit or rollback by its producer. The answer says whether it was the first.
    Resolve(Outcome, Reply<bool>),
}

pub(crate) enum Command {
    Edit(Edit, Reply<()>),
    Heartbeat(PeerId, Vec<Membership>, Reply<()>),
    Leave(PeerId, Arc<str>, Reply<()>),
    Disconnect(PeerId),
    Introduce(PeerId, Arc<Client>),
    AnswerTo(PeerId, Addressee, Caller),
    StopAnsweringTo(PeerId, Addressee),
    Tell(Addressee, Option<Arc<str>>, Notice, Reply<bool>),
    ClientIds(Arc<str>, Reply<BTreeSet<Arc<str>>>),
    Assemble(GroupId, Motion),
    Transact(Arc<str>, Box<Intent>, Reply<Producer>),
    Ended(Arc<str>, Result<(), Error>),
    /// It has gone unused for its whole life.
    Abandon(Arc<Mailbox>),
}

/// Without `replace`, what already exists is left as it is.
pub(crate) enum Edit {
    PutTopic { name: Arc<str>, settings: TopicSettings, replace: bool },
    DeleteTopic(Arc<str>),
    PutGroup { name: Arc<str>, settings: GroupSettings, replace: bool },
    DeleteGroup { name: Arc<str>, keep_offsets: bool },
    PutInterest { group: GroupId, topic: Arc<str>, manner: Manner },
    Post(Amendment),
    Planned(Plan),
}

pub(crate) enum Update {
    Catalog(Change),
    Subscriptions(Arc<str>, Arc<Subscriptions>),
}

/// Where an answer of `Result<T, Error>` goes. Each is answered exactly once.
pub(crate) struct Reply<T> {
    core: usize,
    call: usize,
    answer: PhantomData<fn(T)>,
}

impl<T> Reply<T> {
    pub fn new(core: usize, call: usize) -> Self {
        Self { core, call, answer: PhantomData }
    }

    pub fn core(&self) -> usize {
        self.core
    }
}

/// Messages waiting to be sent, each with its destination core.
#[derive(Default)]
pub(crate) struct Outbox(pub Vec<(usize, Message)>);

impl Outbox {
    pub fn send(&mut self, core: usize, message: Message) {
        self.0.push((core, message));
    }

    pub fn answer<T: Send + Sync + 'static>(&mut self, reply: Reply<T>, answer: Result<T, Error>) {
        self.send(reply.core, Message::Answer { call: reply.call, answer: Box::new(answer) });
    }

    pub fn answer_if_asked<T: Send + Sync + 'static>(
        &mut self,
        reply: Option<Reply<T>>,
        answer: Result<T, Error>,
    ) {
        if let Some(reply) = reply {
            self.answer(reply, answer);
        }
    }
}
