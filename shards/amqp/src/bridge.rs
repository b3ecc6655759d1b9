//! Fills a queue from a topic, which it reads as a group. A message is acknowledged there once its copy is durable.

use std::rc::Rc;
use std::sync::Arc;

use kerolox_broker::post::{LETTER, Mailbox, Revision};
use kerolox_broker::{
    Borrow, Change, Destination, Limits, Manner, Notice, Peer, PeerId, Role, Start,
};
use kerolox_messaging::{MAX_MESSAGE_BYTES, Messaging, Refused};
use kerolox_runtime::{Now, next_tick, spawn_later};
use kerolox_wire::record;

use crate::mapping;

/// The rest of a backlog stays in the topic, as the group's lag.
const MOST_READY: u64 = 10_000;
const BATCH: Limits = Limits { records: 1_024, bytes: 1 << 20 };
/// After a crash, what was being copied waits this long.
const LEASE_MS: u64 = 10_000;
const WAIT_MS: u64 = 10_000;
const PAUSE_MS: u64 = 1_000;

struct Unreachable;

impl Peer for Unreachable {
    fn tell(&self, _: Notice) {}
}

/// Each bridge runs on the core that has its queue.
pub fn start(messaging: &Rc<Messaging>) {
    let (weak, logs) = (Rc::downgrade(messaging), messaging.broker.logs());
    let start = move |mailbox: &Arc<Mailbox>| {
        if mailbox.settings.source.is_some() && logs.contains(&mailbox.log()) {
            let messaging = weak.upgrade().filter(|it| it.broker.role() != Role::Slave);
            messaging.into_iter().for_each(|it| spawn_later(run(it, mailbox.clone())));
        }
    };
    messaging.broker.catalog().post.mailboxes().for_each(&start);
    messaging.broker.watch_catalog(move |change| {
        if let Change::Post(Revision::PutMailbox(mailbox)) = change {
            start(mailbox);
        }
    });
}

async fn run(messaging: Rc<Messaging>, mailbox: Arc<Mailbox>) {
    let broker = &messaging.broker;
    let (peer, mut paused_to_ms, mut has_failed) = (broker.attach(Rc::new(Unreachable)), 0, false);
    while !broker.is_stopping() && broker.catalog().post.has(&mailbox) {
        if Now::read().steady_ms < paused_to_ms || broker.hindrance().is_some() {
            next_tick().await;
            continue;
        }
        let result = copy_some(&messaging, &mailbox, peer).await;
        if let Some(Refused { refusal, .. }) =
            result.as_ref().err().filter(|_| !has_failed && !broker.is_stopping())
        {
            tracing::warn!(queue = ?mailbox.name, reason = refusal.remark, "a queue cannot be filled from its topic for now");
        }
        has_failed = result.is_err();
        paused_to_ms = if has_failed { Now::read().steady_ms + PAUSE_MS } else { 0 };
    }
    broker.detach(peer);
}

async fn copy_some(
    messaging: &Messaging,
    mailbox: &Arc<Mailbox>,
    peer: PeerId,
) -> Result<(), Refused> {
    let (broker, Some((topic, group))) = (&messaging.broker, &mailbox.settings.source) else {
        return Ok(());
    };
    let (topic, group) =
        (messaging.readable_topic(topic)?, messaging.consuming_group(group).await?.id);
    if broker.catalog().interest(group, &topic.name).is_none_or(|it| !it.shared) {
        broker
            .put_interest(group, &topic.name, Manner { shared: Some(true), broadcast: None })
            .await?;
    }
    let ready = broker.depth(mailbox).await?.ready;
    let room = mailbox
        .settings
        .most_letters
        .unwrap_or(u64::MAX)
        .clamp(1, MOST_READY)
        .saturating_sub(ready);
    let places = topic.readable_places();
    if room == 0 || places.is_empty() {
        next_tick().await;
        return Ok(());
    }
    let terms = |_| Borrow {
        group,
        filter: Default::default(),
        limits: Limits { records: BATCH.records.min(room as u32), ..BATCH },
        token: 0,
        declined_token: u64::MAX,
        duration_ms: LEASE_MS,
        ordered: true,
        start: Start::First,
    };
    let is_wanted = || broker.catalog().post.has(mailbox);
    let Some((index, lent)) = broker.borrow(peer, places, WAIT_MS, terms, is_wanted).await? else {
        return Ok(());
    };
    let mut copies = Vec::new();
    for record in lent.parts.iter().flat_map(|part| record::iter(part.bytes())).flatten() {
        // Each may be far longer once it is decompressed.
        broker.credit().await;
        let mut letter = Vec::new();
        let priority = mapping::write_letter(&record, MAX_MESSAGE_BYTES, &mut letter);
        let destination = Destination { place: mailbox.lane(priority), format: LETTER, hold: None };
        copies.push((
            record.queue_offset,
            broker.store(destination, |out| out.extend_from_slice(&letter))?,
        ));
    }
    let (mut stored, mut failure) = (Vec::new(), None);
    for (offset, copy) in copies {
        copy.await.map_or_else(|error| failure = Some(error), |_| stored.push(offset));
    }
    broker.sync(mailbox.log()).await?;
    broker.acknowledge(places[index], group, stored).await?;
    failure.map_or(Ok(()), |error| Err(error.into()))
}
