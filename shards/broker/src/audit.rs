//! Checks and repairs a store that no broker has open.

use std::path::Path;
use std::sync::Arc;

use kerolox_store::{Damage, Directory, IdSet, LogId, OpenError, Salvage, Survey};

use crate::host::Ledger;
use crate::open::LACKS_TOPICS;
use crate::post::{DEFAULT_REALM, LETTER, Mailbox, MailboxSettings, Revision};
use crate::{Catalog, Change, MAX_QUEUES, Place, Topic, TopicRetention, TopicSettings};

/// More than the changes between two snapshots of the catalog can have given out.
const SKIPPED_IDS: u64 = 1 << 32;

pub struct Audit {
    pub damage: Vec<Damage>,
    catalog: Catalog,
    metadata: Salvage,
    /// Whether the metadata log lacks changes that were once made.
    has_lost_changes: bool,
    logs: Vec<(LogId, Salvage, Ledger)>,
}

impl Audit {
    /// About how many bytes a check reads. [`Audit::for_repair`] reads them twice.
    pub fn size(directory: &Directory) -> Result<u64, OpenError> {
        directory.logs()?.into_iter().map(|id| Survey::size(&directory.home(id))).sum()
    }

    /// Changes nothing. `progress` is told each time that so many more bytes have been read.
    pub fn check(directory: &Directory, progress: &dyn Fn(u64)) -> Result<Vec<Damage>, OpenError> {
        Ok(Self::take(directory, false, progress)?.damage)
    }

    /// Reads all that [`Audit::repair`] needs, and changes nothing.
    pub fn for_repair(directory: &Directory, progress: &dyn Fn(u64)) -> Result<Self, OpenError> {
        Self::take(directory, true, progress)
    }

    fn take(
        directory: &Directory,
        everything: bool,
        progress: &dyn Fn(u64),
    ) -> Result<Self, OpenError> {
        let survey = |id| Survey::take(directory.home(id), progress);
        let again: &dyn Fn(u64) = if everything { progress } else { &|_| {} };
        let mut catalog = Catalog::default();
        let metadata = survey(LogId::METADATA)?.salvage(&mut catalog, everything, again)?;
        let (mut damage, mut logs) = (Vec::from_iter(metadata.damage().cloned()), Vec::new());
        let found = directory.logs()?;
        for id in (1..=catalog.logs.max(found.last().map_or(0, |id| id.0))).map(LogId) {
            // One that start-up was adding when it was cut short is simply added again.
            if id.0 <= catalog.logs || found.contains(&id) {
                let mut ledger = Ledger::default();
                let salvage = survey(id)?.salvage(&mut ledger, everything, again)?;
                damage.extend(salvage.damage().cloned());
                logs.push((id, salvage, ledger));
            }
        }
        let mut queues = logs.iter().flat_map(|(_, salvage, _)| salvage.queues());
        let lacks_topics = queues.any(|(queue, _)| queue >= catalog.next_queue());
        damage.extend(lacks_topics.then(|| directory.damage(LogId::METADATA, LACKS_TOPICS)));
        drop(queues);
        Ok(Self {
            damage,
            catalog,
            has_lost_changes: lacks_topics || metadata.has_lost_notes(),
            metadata,
            logs,
        })
    }

    /// About how many bytes [`Audit::repair`] reads.
    pub fn repair_size(&self) -> u64 {
        let damaged = self
            .logs
            .iter()
            .map(|(_, salvage, _)| salvage)
            .filter(|salvage| salvage.damage().next().is_some());
        damaged.map(Salvage::repair_size).sum()
    }

    /// The topics whose limits [`Audit::repair`] lifts, as they are before it. A change that was lost
    /// may have raised any of them, and what expires under an older limit cannot be brought back.
    pub fn topics_in_doubt(&self) -> Vec<Arc<Topic>> {
        let mut topics =
            Vec::from_iter(self.catalog.topics().filter(|_| self.has_lost_changes).cloned());
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        topics
    }

    /// Copies the damaged bytes to files in `aside`, and keeps everything else. Names the topics and
    /// mailboxes that it has made for messages whose own were lost.
    pub fn repair(
        mut self,
        aside: &Path,
        progress: &dyn Fn(u64),
    ) -> Result<Vec<String>, OpenError> {
        self.lift_limits();
        let adopters = if self.has_lost_changes { self.adopt_orphans() } else { Vec::new() };
        if self.has_lost_changes || self.metadata.damage().next().is_some() {
            self.metadata.repair(self.catalog.snapshot(), std::iter::empty(), aside, progress)?;
        }
        for (id, salvage, mut ledger) in self.logs {
            if salvage.damage().next().is_some() {
                ledger.salvage(&salvage.held, salvage.has_lost_notes());
                let queues = self.catalog.queue_ids_on(id);
                salvage.repair(ledger.snapshot(), queues, aside, progress)?;
            }
        }
        Ok(adopters)
    }

    fn lift_limits(&mut self) {
        for topic in self.topics_in_doubt() {
            let (name, places) = (topic.name.clone(), topic.places.clone());
            let mut settings = topic.settings;
            settings.retention.age_ms = Some(TopicRetention::FOR_EVER_MS);
            settings.retention.bytes = None;
            self.catalog.change(&Change::PutTopic(Arc::new(Topic {
                name,
                settings,
                places,
                labels: topic.labels.clone(),
            })));
        }
    }

    /// A queue that no topic has would be taken for a deleted one, and its messages dropped.
    fn adopt_orphans(&mut self) -> Vec<String> {
        let (mut orphans, mut lanes, mut queues) = (Vec::new(), Vec::new(), 0);
        for (log, salvage, _) in &self.logs {
            let known: IdSet<_> = self.catalog.queue_ids_on(*log).collect();
            let unknown = salvage
                .queues()
                .filter(|&(queue, has_messages)| has_messages && !known.contains(&queue));
            for (queue, _) in unknown {
                let is_lane = salvage.format_of(queue) == Some(LETTER);
                (if is_lane { &mut lanes } else { &mut orphans }).push(Place { log: *log, queue });
            }
            queues = salvage.queues().map(|(queue, _)| queue.0 + 1).fold(queues, u64::max);
            self.catalog.logs = self.catalog.logs.max(log.0);
        }
        orphans.sort_unstable_by_key(|place| place.queue);
        self.catalog.change(&Change::UsedIds { queues, groups: 0 });
        self.catalog.skip_ids(SKIPPED_IDS);
        let adopt = |places: &[Place]| {
            let name = Arc::<str>::from(format!("RECOVERED_{}", places[0].queue.0));
            let retention = TopicRetention {
                age_ms: Some(TopicRetention::FOR_EVER_MS),
                ..TopicRetention::default()
            };
            let settings = TopicSettings {
                writable: false,
                retention,
                ..TopicSettings::with_queues(places.len() as u32)
            };
            self.catalog.change(&Change::PutTopic(Arc::new(Topic {
                name: name.clone(),
                settings,
                places: places.to_vec(),
                labels: Default::default(),
            })));
            format!("the topic {name}")
        };
        let mut adopters = Vec::from_iter(orphans.chunks(MAX_QUEUES as usize).map(adopt));
        for place in lanes {
            let settings = MailboxSettings { is_durable: true, ..MailboxSettings::default() };
            let (realm, name) =
                (DEFAULT_REALM.into(), format!("RECOVERED_{}", place.queue.0).into());
            adopters.push(format!("the AMQP queue {name}"));
            self.catalog.change(&Change::Post(Revision::PutMailbox(
                Mailbox { realm, name, settings, place }.into(),
            )));
        }
        adopters
    }
}
