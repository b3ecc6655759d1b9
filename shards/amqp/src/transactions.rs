//! A channel's transactions. Messages are staged as they come, and acknowledgements wait here.

use amq_protocol::protocol::AMQPClass;
use kerolox_broker::post::{Letter, Outlet};
use kerolox_broker::{Destination, Error, Hold, Parcels, Rejection, Storing};
use kerolox_runtime::{spawn, unless};

use crate::AmqpFormat;
use crate::acknowledging::{Unacknowledged, Verdict};
use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::method;
use crate::replies::Address;
use crate::session::Session;

/// Of each.
const MOST_COPIES_AND_VERDICTS: usize = 100_000;
const MOST_REPLY_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Transaction {
    staging: Vec<Storing>,
    /// With their delivery tags.
    pub verdicts: Vec<(u64, Unacknowledged, Verdict)>,
    replies: Vec<(Address, Vec<u8>)>,
    reply_bytes: usize,
}

impl Channel {
    pub fn select_transactions(&self) -> Result<AMQPClass, Fault> {
        require(
            !self.confirms.is_on.get(),
            Code::PreconditionFailed,
            "cannot switch from confirm to tx mode",
        )?;
        self.transaction.borrow_mut().get_or_insert_default();
        Ok(method!(tx::SelectOk {}))
    }

    fn with_transaction<T>(&self, action: impl FnOnce(&mut Transaction) -> T) -> Result<T, Fault> {
        let done = self.transaction.borrow_mut().as_mut().map(action);
        done.ok_or_else(|| Fault::precondition("channel is not transactional"))
    }

    fn take_back(&self, verdicts: Vec<(u64, Unacknowledged, Verdict)>) {
        self.unacknowledged.borrow_mut().extend(verdicts.into_iter().map(|(tag, it, _)| (tag, it)));
    }
}

/// Whether it is part of what the broker commits.
fn finishes(
    (_, Unacknowledged { subscription, .. }, verdict): &(u64, Unacknowledged, Verdict),
) -> bool {
    let drops_rejects = subscription.mailbox.settings.dead_letter_exchange.is_none();
    *verdict == Verdict::Finish || *verdict == Verdict::Reject && drops_rejects
}

/// What has been staged, and why something has not.
async fn staged(staging: Vec<Storing>) -> (Parcels, Option<Error>) {
    let (mut parcels, mut failure) = (Parcels::new(), None);
    for storing in staging {
        match storing.await.map(|placed| placed.first_handle) {
            Ok(handle) => parcels.entry(handle.log()).or_default().release(handle),
            Err(Error::Deleted) => {}
            Err(error) => failure = Some(error),
        }
    }
    (parcels, failure)
}

impl Session {
    pub async fn stage(
        &self,
        channel: &Channel,
        letter: &Letter<'_>,
        (outlets, requester): (Vec<Outlet>, Option<Address>),
    ) -> Result<(), Fault> {
        let has_room = channel.with_transaction(|it| {
            if let Some((requester, record)) = requester.map(|it| (it, letter.to_vec())) {
                it.reply_bytes += record.len();
                it.replies.push((requester, record));
            }
            it.staging.len() + outlets.len() <= MOST_COPIES_AND_VERDICTS
                && it.reply_bytes <= MOST_REPLY_BYTES
        })?;
        let reason = format_args!(
            "a transaction stores at most {MOST_COPIES_AND_VERDICTS} messages, and has {MOST_REPLY_BYTES} bytes of direct replies"
        );
        require(has_room, Code::PreconditionFailed, reason)?;
        for outlet in outlets {
            self.broker.credit().await;
            let destination =
                Destination { hold: Some(Hold::Staged), ..outlet.destination(letter, &AmqpFormat) };
            let storing =
                self.broker.store(destination, |out| self.write_copy(&outlet, letter, out))?;
            channel.with_transaction(|it| it.staging.push(storing))?;
        }
        Ok(())
    }

    pub async fn commit(&self, channel: &Channel) -> Result<AMQPClass, Fault> {
        let Transaction { staging, verdicts, replies, .. } =
            channel.with_transaction(std::mem::take)?;
        let (mut parcels, failure) = staged(staging).await;
        let finished = verdicts.iter().filter(|it| finishes(it)).map(|it| &it.1);
        for Unacknowledged { subscription, ticket } in finished {
            parcels
                .entry(subscription.mailbox.log())
                .or_default()
                .finish(&subscription.mailbox, *ticket);
        }
        let too_many = Error::TooMany {
            what: "acknowledgements in one transaction",
            limit: MOST_COPIES_AND_VERDICTS,
        };
        let failure = failure.or((verdicts.len() > MOST_COPIES_AND_VERDICTS).then_some(too_many));
        let prepared = match failure {
            Some(error) => Err(error),
            None => self.broker.prepare(&parcels).await,
        };
        if let Err(error) = prepared {
            self.broker.roll_back(parcels);
            channel.take_back(verdicts);
            return Err(match error {
                Error::Rejected(Rejection::Overflow) => {
                    Fault::precondition("the transaction is rolled back, since a queue is full")
                }
                error => error.into(),
            });
        }
        if let Err(error) = self.decide(parcels).await {
            channel.take_back(verdicts.into_iter().filter(|it| !finishes(it)).collect());
            return Err(error.into());
        }
        verdicts.into_iter().for_each(|(_, it, verdict)| self.apply_verdict(channel, it, verdict));
        replies
            .into_iter()
            .for_each(|(to, record)| self.broker.pass_on(to.peer, to.secret, record));
        Ok(method!(tx::CommitOk {}))
    }

    /// It can take as long as the store takes no writes, and goes on if the client leaves meanwhile.
    async fn decide(&self, parcels: Parcels) -> Result<(), Error> {
        if parcels.is_empty() {
            return Ok(());
        }
        let (broker, (tell, outcome)) = (self.broker.clone(), futures_channel::oneshot::channel());
        spawn(async move { _ = tell.send(broker.commit_parcels(parcels, crate::random()).await) });
        let has_left = || {
            self.expect_heartbeats();
            self.connection.is_broken()
        };
        unless(has_left, outcome).await.and_then(Result::ok).unwrap_or(Err(Error::Stopping))
    }

    pub async fn roll_back(&self, channel: &Channel) -> Result<AMQPClass, Fault> {
        let Transaction { staging, verdicts, .. } = channel.with_transaction(std::mem::take)?;
        channel.take_back(verdicts);
        self.broker.roll_back(staged(staging).await.0);
        Ok(method!(tx::RollbackOk {}))
    }

    pub async fn abandon_transaction(&self, channel: &Channel) {
        // It fails only for a channel that has none.
        let _ = self.roll_back(channel).await;
    }
}
