//! A channel's transactions. Messages are staged as they come, and acknowledgements wait here.

use amq_protocol::protocol::AMQPClass;
use kerolox_broker::post::{Letter, Outlet};
use kerolox_broker::{Destination, Error, Hold, Parcels, Rejection, Storing};

use crate::AmqpFormat;
use crate::acknowledging::{Unacknowledged, Verdict};
use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::method;
use crate::replies::Address;
use crate::session::Session;

const MOST_COPIES: usize = 100_000;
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
            it.staging.len() + outlets.len() <= MOST_COPIES && it.reply_bytes <= MOST_REPLY_BYTES
        })?;
        let reason = format_args!(
            "a transaction stores at most {MOST_COPIES} messages, and has {MOST_REPLY_BYTES} bytes of direct replies"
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
        for (_, Unacknowledged { subscription, ticket }, verdict) in &verdicts {
            let mailbox = &subscription.mailbox;
            let is_dropped =
                *verdict == Verdict::Reject && mailbox.settings.dead_letter_exchange.is_none();
            if *verdict == Verdict::Finish || is_dropped {
                parcels.entry(mailbox.log()).or_default().finish(mailbox, *ticket);
            }
        }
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
        if !parcels.is_empty() {
            self.broker.commit_parcels(parcels, crate::random()).await?;
        }
        verdicts.into_iter().for_each(|(_, it, verdict)| self.apply_verdict(channel, it, verdict));
        replies
            .into_iter()
            .for_each(|(to, record)| self.broker.pass_on(to.peer, to.secret, record));
        Ok(method!(tx::CommitOk {}))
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
