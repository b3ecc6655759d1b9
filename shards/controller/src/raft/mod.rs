//! openraft, with the storage and the network that it asks for.

mod network;
mod storage;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{Config, SnapshotPolicy};

use network::Network;
pub use network::{Rpc, answer};
use storage::Saved;
pub use storage::Storage;

use crate::Voters;
use crate::group::Change;
use crate::voter::{Call, Hello};

openraft::declare_raft_types!(pub Types: D = Change, R = (), Node = openraft::impls::EmptyNode);

pub type Raft = openraft::Raft<Types, Storage>;

const RECALL_RETRY: Duration = Duration::from_millis(50);
const HANDOVER_PATIENCE: Duration = Duration::from_millis(500);

pub async fn start(voters: &Voters, id: u64, storage: Storage) -> io::Result<Raft> {
    if !storage.saved().has_had_a_leader()
        && let Some(saved) = recall(voters, id).await
    {
        storage.adopt(saved).await?;
    }
    // A needless election costs nothing but a moment without one: it changes no master.
    let config = Config {
        heartbeat_interval: 50,
        election_timeout_min: 150,
        election_timeout_max: 250,
        enable_pre_vote: Some(true),
        backoff: Some("50ms 50ms".into()),
        // A voter that has been replaced may come back with less than it had, though not less than was committed.
        allow_log_reversion: Some(true),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(64),
        max_in_snapshot_log_to_keep: 16,
        ..Config::default()
    };
    let config = Arc::new(config.validate().map_err(io::Error::other)?);
    let raft = Raft::new(id, config, Network(voters.clone()), storage.clone(), storage).await;
    let raft = raft.map_err(io::Error::other)?;
    if !raft.is_initialized().await.map_err(io::Error::other)? {
        // It is refused only if another voter has been quicker.
        let _ = raft.initialize(BTreeSet::from_iter(0..voters.addresses.len() as u64)).await;
    }
    Ok(raft)
}

/// A voter with no state may be new, or may have been wiped and forgotten what it promised. So it asks the
/// others. If a majority have never had a leader, the cluster is new. Otherwise it takes the best of what
/// enough others have to include someone from every majority that it may have been in.
async fn recall(voters: &Voters, id: u64) -> Option<Saved> {
    let ask = async |address: &String| {
        let mut channel = Hello::say(voters, address).await?;
        channel.send(&Call::Recall).await?;
        channel.receive::<Saved>().await
    };
    let (count, mut has_said) = (voters.addresses.len(), false);
    let majority = count / 2 + 1;
    loop {
        let others = (0..).zip(&voters.addresses).filter(|&(other, _)| other != id);
        let answers = join_all(others.map(|(_, address)| ask(address))).await;
        // One with another list of voters may be what is left of this cluster.
        let has_stranger = answers
            .iter()
            .any(|it| it.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::InvalidInput));
        let answers = Vec::from_iter(answers.into_iter().flatten().filter(|_| !has_stranger));
        let is_new = !has_stranger && !answers.iter().any(Saved::has_had_a_leader);
        if is_new && answers.len() + 1 >= majority {
            return None;
        } else if !is_new && answers.len() > count - majority {
            return Saved::best_of(answers);
        } else if !is_new && !std::mem::replace(&mut has_said, true) {
            tracing::warn!(
                "this controller has no state, and cannot vote until it has heard from more of the others"
            );
        }
        tokio::time::sleep(RECALL_RETRY).await;
    }
}

pub fn check_running(raft: &Raft) -> io::Result<()> {
    raft.metrics().borrow_watched().running_state.clone().map_err(io::Error::other)
}

/// After a restart the groups are only the snapshot's, until a new leader has committed something.
pub fn has_applied_all(raft: &Raft) -> bool {
    let metrics = raft.metrics();
    let metrics = metrics.borrow_watched();
    metrics.last_applied.as_ref().map(|id| id.index()) == metrics.last_log_index
}

pub async fn hand_over(raft: &Raft) {
    let own = *raft.node_id();
    let heard = raft.metrics().borrow_watched().heartbeat.clone().unwrap_or_default();
    let latest = heard.into_iter().filter(|&(other, _)| other != own).max_by_key(|&(_, at)| at);
    if let Some((other, _)) = latest
        && raft.trigger().transfer_leader(other).await.is_ok()
    {
        // If it has not worked by then, the others hold an election.
        let _ = raft.wait(Some(HANDOVER_PATIENCE)).current_leader(other, "handing over").await;
    }
}
