//! The broker as it is seen by clients of mailboxes.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_runtime::{Now, next_tick};
use kerolox_store::{LogId, WriteError};

use crate::core::owner;
use crate::host::MailRequest;
use crate::message::{Edit, Message, Reply};
use crate::post::{Amendment, Mailbox, Mishap};
use crate::{
    Broker, Consumer, Delivery, Depth, Error, Intent, Notice, Parcel, PeerId, Proviso, Settlement,
};

const BURIAL_PATIENCE_MS: u64 = 10_000;

/// What a transaction does in each log.
pub type Parcels = BTreeMap<LogId, Parcel>;

fn is_passing(error: &Error) -> bool {
    matches!(
        error,
        Error::TooFewReplicas | Error::Write(WriteError::Full | WriteError::Hindered(_))
    )
}

impl Broker {
    pub async fn amend(&self, amendment: Amendment) -> Result<(), Error> {
        self.edit(Edit::Post(amendment)).await
    }

    /// Returns how it last stood. It first waits a while for its dead letters to be stored elsewhere.
    pub async fn delete_mailbox(
        &self,
        mailbox: &Arc<Mailbox>,
        proviso: Proviso,
    ) -> Result<Depth, Error> {
        self.check_writable()?;
        let deadline_ms = Now::read().steady_ms + BURIAL_PATIENCE_MS;
        let close = |reply| {
            let awaits_dead_letters = Now::read().steady_ms < deadline_ms;
            MailRequest::Close { proviso, awaits_dead_letters, reply }
        };
        let depth = match self.ask_mailbox(mailbox, close).await {
            // The amendment still waits until every core has that deletion.
            Err(Error::Deleted) => Depth::default(),
            closed => closed?,
        };
        if let Err(error) = self.amend(Amendment::DeleteMailbox(mailbox.clone())).await {
            self.post(mailbox.log(), Message::Mail(mailbox.place, MailRequest::Reopen));
            return Err(error);
        }
        if depth.dying > 0 {
            tracing::warn!(queue = ?mailbox.name, dying = depth.dying, "deleted a queue whose dead letters could not all be stored");
        }
        Ok(depth)
    }

    /// Deletes a mailbox that nobody is left to ask about, however long the store takes no writes, unless it gains a
    /// consumer meanwhile.
    pub async fn discard(&self, mailbox: &Arc<Mailbox>) {
        let proviso = Proviso { if_unused: true, if_empty: false };
        while self.delete_mailbox(mailbox, proviso).await.is_err_and(|it| is_passing(&it)) {
            next_tick().await;
        }
    }

    /// Why letters should not be sent just now, if they should not.
    pub fn hindrance(&self) -> Option<Error> {
        let refusal = || self.core.borrow().hosts.values().find_map(|host| host.log.send_refusal());
        self.check_writable().err().or_else(|| refusal().map(Error::Write))
    }

    /// It counts as a use of the mailbox.
    pub async fn visit(&self, mailbox: &Mailbox) -> Result<Depth, Error> {
        self.ask_mailbox(mailbox, MailRequest::Visit).await
    }

    pub async fn depth(&self, mailbox: &Arc<Mailbox>) -> Result<Depth, Error> {
        Ok(self.depths(std::slice::from_ref(mailbox)).await?[0])
    }

    /// In the order asked. It counts as no use.
    pub async fn depths(&self, mailboxes: &[Arc<Mailbox>]) -> Result<Vec<Depth>, Error> {
        let look = |core: &mut crate::core::Core, it: &Arc<Mailbox>, now: Now| {
            core.host(it.log()).depth(it.id(), now)
        };
        self.survey_with(mailboxes, |mailbox| mailbox.log(), look).await
    }

    /// Its peer gets [`Notice::Letters`] once it has been given credit, until it is cancelled or dismissed.
    pub async fn consume(&self, mailbox: &Mailbox, consumer: Consumer) -> Result<(), Error> {
        self.ask_mailbox(mailbox, |reply| MailRequest::Consume(consumer, reply)).await
    }

    /// The peer has had all the consumer's letters by the time that this returns. It gives those back before it
    /// cancels, so that the next consumer gets them first.
    pub async fn halt(&self, mailbox: &Mailbox, consumer: (PeerId, u64)) {
        // It fails only if nothing more is dealt anyway.
        let _ = self.ask_mailbox(mailbox, |reply| MailRequest::Halt(consumer, reply)).await;
    }

    pub async fn cancel(&self, mailbox: &Arc<Mailbox>, consumer: (PeerId, u64)) {
        let was_last =
            self.ask_mailbox(mailbox, |reply| MailRequest::Cancel(consumer, reply)).await;
        if was_last.unwrap_or(false) && mailbox.settings.goes_with_last_consumer {
            self.discard(mailbox).await;
        }
    }

    /// One letter, and how many are left.
    pub async fn get(&self, mailbox: &Mailbox) -> Result<Option<(Delivery, u64)>, Error> {
        self.ask_mailbox(mailbox, MailRequest::Get).await
    }

    /// Every ticket must come back in one of these.
    pub fn settle_letters(
        &self,
        mailbox: &Mailbox,
        consumer: (PeerId, u64),
        settlement: Settlement,
    ) {
        self.post(
            mailbox.log(),
            Message::Mail(mailbox.place, MailRequest::Settle(consumer, settlement)),
        );
    }

    /// Drops the letters that are ready, and returns their number once that is written.
    pub async fn purge(&self, mailbox: &Mailbox) -> Result<u64, Error> {
        self.ask_mailbox(mailbox, MailRequest::Purge).await
    }

    /// Hands a letter to a peer, if that is still there. Nothing is stored.
    pub fn pass_on(&self, peer: PeerId, secret: u128, record: Vec<u8>) {
        if peer.core < self.mesh.cores() && self.check_running().is_ok() {
            self.mesh
                .send(peer.core, Message::Tell { peer, notice: Notice::Reply(secret, record) });
        }
    }

    /// Returns once all that the log has committed is durable, whatever the flush mode.
    pub async fn sync(&self, log: LogId) -> Result<(), Error> {
        self.ask(owner(log, self.mesh.cores()), |reply| Message::Sync(log, reply)).await
    }

    /// Comes before the commit, so that no decision outlasts what it names. After an error, roll back.
    pub async fn prepare(&self, parcels: &Parcels) -> Result<(), Error> {
        try_join_all(parcels.keys().map(|&log| self.sync(log))).await.map(drop)
    }

    /// Does all that the parcels say, or none of it. After an error, which of the two is not known until the store
    /// is opened again, so their tickets must not be given back.
    pub async fn commit_parcels(&self, parcels: Parcels, unique: u128) -> Result<(), Error> {
        let name = format!("{unique:x}");
        loop {
            let intent =
                Intent::Commit { parcels: parcels.clone(), unused_id: unique as i64 | i64::MIN };
            match self.transact(&name, intent).await {
                Err(error) if is_passing(&error) => next_tick().await,
                outcome => return outcome.map(drop),
            }
        }
    }

    pub fn roll_back(&self, parcels: Parcels) {
        parcels
            .into_iter()
            .for_each(|(log, parcel)| self.post(log, Message::Unstage(log, parcel.into_staged())));
    }

    /// Clients of mailboxes do not try again, so it waits for a log that is catching up, or a deletion under way.
    async fn ask_mailbox<T: 'static>(
        &self,
        mailbox: &Mailbox,
        request: impl Fn(Reply<T>) -> MailRequest,
    ) -> Result<T, Error> {
        let core = owner(mailbox.log(), self.mesh.cores());
        loop {
            match self.ask(core, |reply| Message::Mail(mailbox.place, request(reply))).await {
                Err(
                    Error::CatchingUp | Error::TooFewReplicas | Error::Mishap(Mishap::Going(_)),
                ) => next_tick().await,
                answer => return answer,
            }
        }
    }
}
