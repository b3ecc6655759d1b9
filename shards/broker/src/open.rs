//! Start-up: recovers the logs, adds more until every core has one, and deals them out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use kerolox_runtime::{MeshPort, mesh};
use kerolox_store::{Batch, Directory, Flush, Formats, Log, LogId, LogOptions, OpenError, codec};

use crate::control::{Control, MetadataLog};
use crate::core::{Core, owner};
use crate::host::{Host, Ledger, Waiting};
use crate::message::{CONTROL_CORE, Message};

use crate::{Catalog, Change, CheckPolicy};

/// Shared by the logs of one core.
const TAIL_CACHE_BYTES: usize = 24 << 20;
/// About a fifth of a second of recovery.
const SNAPSHOT_INTERVAL_BYTES: u64 = 256 << 20;
const METADATA_LOG: LogOptions = LogOptions {
    flush: Flush::Sync,
    segment_bytes: 64 << 20,
    cache_bytes: 0,
    snapshot_interval_bytes: 4 << 20,
};

pub struct StoreOptions {
    pub root: PathBuf,
    pub flush: Flush,
    pub segment_bytes: u64,
    pub formats: Formats,
    pub checks: CheckPolicy,
}

/// One core's share of the broker, on its way to that core.
pub struct BrokerPort {
    pub(crate) core: Core,
    pub(crate) mesh: MeshPort<Message>,
    /// Holds the store's lock until the last core is done.
    pub(crate) directory: Arc<Directory>,
}

impl BrokerPort {
    pub fn catalog(&self) -> &Catalog {
        &self.core.catalog
    }
}

/// Locks and recovers the store. It blocks, so it comes before the cores start.
pub fn open(options: &StoreOptions, cores: usize) -> Result<Vec<BrokerPort>, OpenError> {
    let directory = Arc::new(Directory::lock(&options.root, options.formats)?);
    let mut catalog = Catalog::default();
    let mut metadata: MetadataLog =
        directory.open_log(LogId::METADATA, METADATA_LOG, &mut catalog)?;
    let found = directory.logs()?;
    if let Some(lost) = (1..=catalog.logs).map(LogId).find(|id| !found.contains(id)) {
        return Err(directory.damage(lost, "the log is missing"));
    }

    let logs = found.last().map_or(0, |id| id.0).max(cores as u16);
    let log_options = LogOptions {
        flush: options.flush,
        segment_bytes: options.segment_bytes,
        cache_bytes: TAIL_CACHE_BYTES / usize::from(logs).div_ceil(cores),
        snapshot_interval_bytes: SNAPSHOT_INTERVAL_BYTES,
    };
    let open_hosts = |core| -> Result<BTreeMap<_, _>, OpenError> {
        let own = (1..=logs).map(LogId).filter(|&id| owner(id, cores) == core);
        own.map(|id| {
            let (log, ledger) = open_log(&directory, id, log_options, &catalog)?;
            Ok((id, Host::new((id, core), log, ledger, options.checks)))
        })
        .collect()
    };
    let hosts: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..cores).map(|core| scope.spawn(move || open_hosts(core))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a panic aborts"))
            .collect::<Result<_, _>>()
    })?;

    if logs > catalog.logs {
        // It reaches the disk before any topic that could use the new logs.
        catalog.change(&Change::Logs(logs));
        metadata.submit(Batch::note(codec::encode(&Change::Logs(logs))), (None, None));
    }
    let mut control = Some(Control::new(metadata, catalog.clone(), cores));
    let port = |(number, (hosts, mesh))| {
        let control = control.take_if(|_| number == CONTROL_CORE);
        let (catalog, (subscriptions, turns)) = (catalog.clone(), Default::default());
        let core = Core { number, catalog, subscriptions, hosts, control, turns };
        BrokerPort { core, mesh, directory: directory.clone() }
    };
    Ok(hosts.into_iter().zip(mesh(cores)).enumerate().map(port).collect())
}

fn open_log(
    directory: &Directory,
    id: LogId,
    options: LogOptions,
    catalog: &Catalog,
) -> Result<(Log<Waiting>, Ledger), OpenError> {
    let mut ledger = Ledger::default();
    let mut log = directory.open_log(id, options, &mut ledger)?;
    // Carrying on would drop these queues as deleted, and give their ids to new ones.
    if log.newest_queue().is_some_and(|queue| queue >= catalog.next_queue()) {
        return Err(
            directory.damage(LogId::METADATA, "it lacks topics that other logs have messages for")
        );
    }
    let places = catalog.topics().flat_map(|topic| &topic.places);
    let queues: HashSet<_> =
        places.filter(|place| place.log == id).map(|place| place.queue).collect();
    let groups: HashSet<_> = catalog.group_ids().collect();
    log.retain_queues(catalog.next_queue(), |queue| queues.contains(&queue));
    queues.iter().for_each(|&queue| log.add_queue(queue));
    ledger.retain(|queue, group| queues.contains(&queue) && groups.contains(&group));
    ledger.schedule_timers(&log)?;
    Ok((log, ledger))
}
