//! Start-up: recovers the logs, adds more until every core has one, and deals them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use kerolox_runtime::{MeshPort, Now, mesh};
use kerolox_store::{
    Batch, Directory, DiskPolicy, Flush, IdSet, LogId, LogOptions, OpenError, Recovery, Role,
    Volume, codec,
};

use crate::control::Control;
use crate::core::{Core, owner};
use crate::host::{Host, Ledger, Waiting, name_queues};
use crate::message::{CONTROL_CORE, Message};
use crate::post::PostFormat;
use crate::{Catalog, Change, Policies};

/// Shared by the logs of one core.
const TAIL_CACHE_BYTES: usize = 24 << 20;
/// About a fifth of a second of recovery.
const SNAPSHOT_INTERVAL_BYTES: u64 = 256 << 20;
/// A slave is recovered when it is promoted, while senders wait.
const SLAVE_SNAPSHOT_INTERVAL_BYTES: u64 = 64 << 20;
/// Some thousands of offset commits.
const MARGIN_BYTES: u64 = 1 << 20;
/// Disk comes back a segment at a time, so a small volume gets at least this many for each log.
const SEGMENTS_PER_VOLUME: u64 = 16;

pub(crate) const LACKS_TOPICS: &str = "it lacks topics that other logs have messages for";

#[derive(Clone)]
pub struct StoreOptions {
    pub role: Role,
    pub flush: Flush,
    pub segment_bytes: u64,
    pub disk: DiskPolicy,
    pub policies: Policies,
    pub post_format: &'static dyn PostFormat,
}

/// One core's share of the broker, on its way to that core.
pub struct BrokerPort {
    pub(crate) core: Core,
    pub(crate) role: Role,
    pub(crate) mesh: MeshPort<Message>,
    /// Holds the store's lock until the last core is done.
    pub(crate) directory: Arc<Directory>,
}

impl BrokerPort {
    pub fn catalog(&self) -> &Catalog {
        &self.core.catalog
    }

    /// Those that this core owns.
    pub fn logs(&self) -> Vec<LogId> {
        self.core.logs()
    }

    /// Whether each of them has something in it.
    pub fn has_blocks(&self) -> bool {
        self.core.hosts.values().all(|host| host.log.has_blocks())
            && self.core.control.iter().all(|control| control.log.has_blocks())
    }
}

/// Recovers the store. It blocks, so it comes before the cores start.
pub fn open(
    directory: Arc<Directory>,
    options: &StoreOptions,
    cores: usize,
) -> Result<Vec<BrokerPort>, OpenError> {
    let logs = count_logs(&directory, cores)?;
    let is_slave = options.role == Role::Slave;
    let share_bytes = directory.space()?.total_bytes / SEGMENTS_PER_VOLUME / u64::from(logs);
    let messages = LogOptions {
        role: options.role,
        flush: if options.role == Role::Master { options.flush } else { Flush::Sync },
        segment_bytes: options.segment_bytes.min(share_bytes.max(1 << 20)),
        cache_bytes: TAIL_CACHE_BYTES / usize::from(logs).div_ceil(cores),
        snapshot_interval_bytes: if is_slave {
            SLAVE_SNAPSHOT_INTERVAL_BYTES
        } else {
            SNAPSHOT_INTERVAL_BYTES
        },
        margin_bytes: MARGIN_BYTES,
    };
    let metadata = LogOptions {
        flush: Flush::Sync,
        segment_bytes: share_bytes.clamp(1 << 20, 16 << 20),
        cache_bytes: 0,
        snapshot_interval_bytes: 4 << 20,
        ..messages
    };
    let (volume, policies) = (Volume::new(options.disk.clone()), options.policies);
    let opening = Opening {
        directory: &directory,
        messages,
        metadata,
        volume,
        policies,
        post_format: options.post_format,
        now: Now::read(),
    };
    let cores = opening.run(cores, cores)?;
    let meshes = mesh(cores.len());
    Ok(cores
        .into_iter()
        .zip(meshes)
        .map(|(core, mesh)| BrokerPort {
            core,
            role: options.role,
            mesh,
            directory: directory.clone(),
        })
        .collect())
}

fn count_logs(directory: &Directory, cores: usize) -> Result<u16, OpenError> {
    Ok(directory.logs()?.last().map_or(0, |id| id.0).max(cores as u16))
}

pub(crate) struct Opening<'a> {
    pub directory: &'a Directory,
    pub messages: LogOptions,
    pub metadata: LogOptions,
    pub volume: Arc<Volume>,
    pub policies: Policies,
    pub post_format: &'static dyn PostFormat,
    pub now: Now,
}

impl Opening<'_> {
    /// No log is trimmed until all have been found sound.
    pub fn run(&self, cores: usize, threads: usize) -> Result<Vec<Core>, OpenError> {
        let (directory, mut catalog) = (self.directory, Catalog::default());
        let home = directory.home(LogId::METADATA);
        let metadata =
            Recovery::run(home, self.metadata, self.volume.clone(), &mut catalog, self.now)?;
        let (found, role) = (directory.logs()?, self.messages.role);
        // A new log would have to be copied to replicas that are counted on to be whole.
        let adds_logs = role == Role::Master || role == Role::SyncMaster && catalog.logs == 0;
        let logs = count_logs(directory, if adds_logs { cores } else { catalog.logs.into() })?;
        let mut expected = (1..=catalog.logs).map(LogId).filter(|_| role != Role::Slave);
        if let Some(lost) = expected.find(|id| !found.contains(id)) {
            return Err(directory.damage(lost, "the log is missing").into());
        }
        let recover = |thread| -> Result<Vec<_>, OpenError> {
            let own = (1..=logs).map(LogId).filter(|&id| owner(id, threads) == thread);
            own.map(|id| Ok((id, self.recover(id, &catalog)?))).collect()
        };
        let recovered: Result<Vec<_>, _> = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..threads).map(|thread| scope.spawn(move || recover(thread))).collect();
            [recover(0)]
                .into_iter()
                .chain(others.into_iter().map(|thread| thread.join().expect("a panic aborts")))
                .collect()
        });
        let mut hosts: Vec<_> = (0..cores).map(|_| BTreeMap::new()).collect();
        for (id, (recovery, ledger)) in recovered?.into_iter().flatten() {
            let core = owner(id, cores);
            let mut host = Host::new((id, cores), recovery.start()?, ledger, self.policies);
            host.retention = self.policies.retention.in_force(&catalog.overrides);
            catalog.post.mailboxes().for_each(|mailbox| host.add_mailbox(mailbox, true, self.now));
            if role != Role::Slave {
                host.recover_parcels(&catalog);
            }
            hosts[core].insert(id, host);
        }

        let mut metadata = metadata.start()?;
        let written = catalog.clone();
        // Each reaches the disk before any topic that could use the new logs, and before any floor is raised again.
        let mut changes = Vec::from_iter((logs > catalog.logs).then_some(Change::Logs(logs)));
        for &(place, floor) in catalog.floors.values().filter(|_| role != Role::Slave) {
            // A power cut can take messages from under a floor, which would then hide the ones that get their offsets.
            let log = &mut hosts[owner(place.log, cores)]
                .get_mut(&place.log)
                .expect("it has been recovered")
                .log;
            let end = log.span(place.queue).unwrap_or_default().unstable_end;
            log.set_floor(place.queue, floor.min(end));
            changes.extend((floor > end).then_some(Change::Floor(place, end)));
        }
        changes.extend(catalog.post.plan_opening().into_iter().map(Change::Post));
        for change in changes.into_iter().filter(|_| role != Role::Slave) {
            catalog.change(&change);
            metadata.submit(Batch::note(codec::encode(&change)), (Some(change), None));
        }
        let mut control = Some(Control::new(metadata, written, catalog.clone(), cores));
        let core = |(number, hosts)| {
            let control = control.take_if(|_| number == CONTROL_CORE);
            let (catalog, (subscriptions, turns)) = (catalog.clone(), Default::default());
            Core {
                number,
                catalog,
                subscriptions,
                hosts,
                control,
                turns,
                post_format: self.post_format,
            }
        };
        Ok(hosts.into_iter().enumerate().map(core).collect())
    }

    fn recover(
        &self,
        id: LogId,
        catalog: &Catalog,
    ) -> Result<(Recovery<Waiting>, Ledger), OpenError> {
        let (home, mut ledger) = (self.directory.home(id), Ledger::default());
        let mut recovery =
            Recovery::run(home, self.messages, self.volume.clone(), &mut ledger, self.now)?;
        let log = &mut recovery.log;
        // A slave's metadata log may only be behind. On a master, carrying on would drop these queues as
        // deleted, and give their ids to new ones.
        let (is_slave, is_unheard_of) =
            (log.role() == Role::Slave, |queue| queue >= catalog.next_queue());
        if !is_slave && log.newest_queue().is_some_and(is_unheard_of) {
            return Err(self.directory.damage(LogId::METADATA, LACKS_TOPICS).into());
        }
        let queues: BTreeMap<_, _> = catalog.queues_on(id).collect();
        let groups: IdSet<_> = catalog.group_ids().collect();
        let known: IdSet<_> = catalog.queue_ids_on(id).collect();
        log.retain_queues(catalog.next_queue(), |queue| {
            known.contains(&queue) || is_unheard_of(queue)
        });
        let retention = self.policies.retention.in_force(&catalog.overrides);
        queues
            .iter()
            .for_each(|(&queue, settings)| log.add_queue(queue, retention.apply(settings)));
        catalog.topics().for_each(|topic| name_queues(log, id, topic));
        catalog.floors.values().for_each(|&(place, offset)| log.set_floor(place.queue, offset));
        if !is_slave {
            ledger.retain(|queue, group| queues.contains_key(&queue) && groups.contains(&group));
            ledger.retain_lanes(|lane| known.contains(&lane));
            ledger.schedule_timers(log)?;
        }
        Ok((recovery, ledger))
    }
}
