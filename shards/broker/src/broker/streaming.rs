//! The broker as it is seen by clients that read and write in bundles, and keep their own place.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddrV4;
use std::sync::Arc;

use futures_util::future::try_join_all;
use kerolox_runtime::{Now, next_tick};
use kerolox_store::{Producer, QueueId, QueueSpan};

use crate::assembly::Motion;
use crate::core::owner;
use crate::message::{CONTROL_CORE, Command, Edit, Message, QueueRequest, Reply};
use crate::{
    Allotted, Beat, Blob, Bookmark, Broker, Catalog, Change, Discord, Error, Fetch, Fetched,
    GroupId, Intent, Join, Joined, Labels, MAX_QUEUES, Minutes, Place, Seat, Share, Tally, Topic,
    TopicSettings, Want, Wish,
};

/// It is less than clients wait for an answer.
const TRANSACTION_PATIENCE_MS: u64 = 2_000;

/// Leave to set a group's bookmarks. A member's lapses if the group is reset.
#[derive(Debug, Clone, Copy)]
pub struct Permit {
    pub group: GroupId,
    begun_ms: Option<u64>,
}

impl Permit {
    pub fn for_operator(group: GroupId) -> Self {
        Self { group, begun_ms: None }
    }
}

/// Messages and topics.
impl Broker {
    /// For the ids of the messages that are taken out of bundles.
    pub fn name_host(&self, host: SocketAddrV4) {
        self.core.borrow_mut().hosts.values_mut().for_each(|it| it.log.name_host(host));
    }

    /// In the order asked. The peer gets [`crate::Notice::Readable`] when one that had nothing may have more.
    pub async fn fetch(
        &self,
        fetch: Fetch,
        wants: &[Want],
    ) -> Result<Vec<Result<Fetched, Error>>, Error> {
        let mut by_log = BTreeMap::<_, Vec<_>>::new();
        wants.iter().for_each(|want| by_log.entry(want.place.log).or_default().push(*want));
        let ask = async |(log, wants)| {
            let message = |reply| Message::Fetch(log, fetch, wants, reply);
            Ok::<_, Error>((
                log,
                self.ask(owner(log, self.mesh.cores()), message).await?.into_iter(),
            ))
        };
        let mut answers = BTreeMap::from_iter(try_join_all(by_log.into_iter().map(ask)).await?);
        Ok(wants.iter().filter_map(|want| answers.get_mut(&want.place.log)?.next()).collect())
    }

    /// For the metrics, once what has been fetched is passed on.
    pub fn count_fetched(&self, tally: Tally) {
        *self.fetched.borrow_mut() += tally;
    }

    pub async fn span(&self, place: Place) -> Result<QueueSpan, Error> {
        self.ask_queue(place, QueueRequest::Span).await
    }

    /// The first message that its producer dated at or after the time: its offset, and its date.
    pub async fn first_born_from(
        &self,
        place: Place,
        time_ms: i64,
    ) -> Result<Option<(u64, i64)>, Error> {
        self.ask_queue(place, |reply| QueueRequest::FirstBornFrom(time_ms, reply)).await
    }

    /// Deletes the messages before an offset that the queue has reached.
    pub async fn delete_before(
        &self,
        topic: &Topic,
        place: Place,
        offset: u64,
    ) -> Result<(), Error> {
        let name = topic.name.clone();
        self.edit(Edit::Planned(Box::new(move |catalog| {
            let is_there = catalog.topic(&name).is_some_and(|it| it.places.contains(&place));
            let offset = catalog.floors.get(&place.queue).map_or(offset, |old| offset.max(old.1));
            is_there.then_some(Change::Floor(place, offset)).ok_or(Error::Deleted)
        })))
        .await
    }

    /// `edit` is given the topic as every earlier edit has left it.
    pub async fn edit_topic(
        &self,
        name: &str,
        edit: impl FnOnce(Option<&Topic>) -> Result<(TopicSettings, Labels), Error>
        + Send
        + Sync
        + 'static,
    ) -> Result<(), Error> {
        let name = Arc::<str>::from(name);
        self.edit(Edit::Planned(Box::new(move |catalog: &Catalog| {
            let (settings, labels) = edit(catalog.topic(&name).map(|topic| &**topic))?;
            (settings.queues() <= MAX_QUEUES).then_some(()).ok_or(Error::TooManyQueues)?;
            Ok(catalog.plan_labelled_topic(name, settings, labels))
        })))
        .await
    }
}

/// Offsets and transactions.
impl Broker {
    pub async fn bookmark(&self, place: Place, group: GroupId) -> Result<Option<Bookmark>, Error> {
        self.ask_queue(place, |reply| QueueRequest::Bookmark(group, reply)).await
    }

    /// Returns once it has been written. `None` leaves the group with no offset there.
    pub async fn set_bookmark(
        &self,
        place: Place,
        Permit { group, begun_ms }: Permit,
        bookmark: Option<Bookmark>,
    ) -> Result<(), Error> {
        self.ask_queue(place, |reply| QueueRequest::SetBookmark {
            group,
            bookmark,
            begun_ms,
            reply,
        })
        .await
    }

    /// The queues on which a transaction may yet move the group.
    pub async fn pending_offsets(&self, group: GroupId) -> Result<BTreeSet<QueueId>, Error> {
        self.inspect_control(move |control| control.pending_offsets(group)).await
    }

    /// Returns the name's producer. A transaction has ended everywhere by the time that its end is answered.
    pub async fn transact(&self, name: &str, intent: Intent) -> Result<Producer, Error> {
        self.check_writable()?;
        // Once it has committed, it is too late to refuse them.
        if let Intent::AddOffsets(_, (group, _), offsets) = &intent {
            let check = |(place, it): &(Place, Bookmark)| {
                let (group, bookmark) = (*group, it.clone());
                self.ask_queue(*place, move |reply| {
                    QueueRequest::MayBookmark(group, bookmark, reply)
                })
            };
            try_join_all(offsets.iter().map(check)).await?;
        }
        self.ask_control(|reply| Command::Transact(name.into(), Box::new(intent), reply)).await
    }
}

/// Assemblies. They write nothing, and so go on while there are too few replicas.
impl Broker {
    pub async fn join(&self, group: GroupId, join: Join) -> Result<Joined, Error> {
        self.submit(group, |reply| Motion::Join(Box::new(join), reply)).await
    }

    /// Waits for the leader, whose `plan` has each member's share.
    pub async fn share(
        &self,
        group: GroupId,
        seat: Seat,
        plan: Vec<(Arc<str>, Blob)>,
    ) -> Result<Share, Error> {
        self.submit(group, |reply| Motion::Share(seat, plan, reply)).await
    }

    /// Returns every member's topics.
    pub async fn keep_seat(&self, group: GroupId, seat: Seat) -> Result<Arc<[Arc<str>]>, Error> {
        self.submit(group, |reply| Motion::Heartbeat(seat, reply)).await
    }

    /// In an allotment, an instance that `will_return` keeps its queues.
    pub async fn give_up_seat(
        &self,
        group: GroupId,
        seat: Seat,
        will_return: bool,
    ) -> Result<(), Error> {
        self.submit(group, |reply| Motion::Leave(seat, will_return, reply)).await
    }

    pub async fn beat(&self, group: GroupId, beat: Beat) -> Result<Allotted, Error> {
        self.submit(group, |reply| Motion::Beat(Box::new(beat), reply)).await
    }

    pub async fn wish_of(&self, group: GroupId, member_id: Arc<str>) -> Result<Wish, Error> {
        let wish = self.inspect_control(move |it| it.assemblies.wish_of(group, &member_id)).await?;
        wish.ok_or(Discord::Stranger.into())
    }

    /// Without a seat, only while the group has no members.
    pub async fn check_may_commit(
        &self,
        group: GroupId,
        seat: Option<Seat>,
    ) -> Result<Permit, Error> {
        let begun_ms = seat.is_some().then(|| Now::read().steady_ms);
        self.submit(group, |reply| Motion::MayCommit(seat, reply)).await?;
        Ok(Permit { group, begun_ms })
    }

    /// Without `with_members`, each has only its first.
    pub async fn minutes(
        &self,
        groups: Vec<GroupId>,
        with_members: bool,
    ) -> Result<Vec<Minutes>, Error> {
        self.inspect_control(move |it| {
            groups.iter().map(|&group| it.assemblies.minutes(group, with_members)).collect()
        })
        .await
    }

    /// Returns once nothing can move the group on the queue but new members. The queue refuses old ones' permits.
    pub(super) async fn silence(&self, group: GroupId, queue: QueueId) -> Result<(), Error> {
        let deadline_ms = Now::read().steady_ms + TRANSACTION_PATIENCE_MS;
        while Now::read().steady_ms < deadline_ms {
            self.dissolve(group);
            if !self.pending_offsets(group).await?.contains(&queue) {
                return Ok(());
            }
            next_tick().await;
        }
        Err(Error::Invalid(
            "an open transaction has offsets for the group; try again once it has ended".into(),
        ))
    }

    /// Its members join again, and so go on from the group's offsets.
    pub(super) fn dissolve(&self, group: GroupId) {
        if self.check_running().is_ok() {
            self.mesh
                .send(CONTROL_CORE, Message::Control(Command::Assemble(group, Motion::Dissolve)));
        }
    }

    async fn submit<T: 'static>(
        &self,
        group: GroupId,
        motion: impl FnOnce(Reply<T>) -> Motion,
    ) -> Result<T, Error> {
        self.ask_control(|reply| Command::Assemble(group, motion(reply))).await
    }
}
