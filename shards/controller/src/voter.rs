//! One voter: answers the other voters and the replicas, and acts on its judges while it leads.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::time::{MissedTickBehavior, timeout};

use crate::group::{Change, Groups};
use crate::judge::{Judge, TICK_MS};
use crate::raft::{self, Raft, Rpc, Storage};
use crate::{Channel, Group, Heartbeat, Purpose, Secret, accept_each};

/// A heartbeat is answered when there is news, or after this long.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(100);
const PROPOSAL_PATIENCE: Duration = Duration::from_secs(1);
const MAX_BROKERS: usize = 4_096;

#[derive(Clone)]
pub struct Voters {
    /// Sorted, and the same on every node. A voter's place here is its id.
    pub addresses: Vec<String>,
    pub secret: Secret,
}

/// The first frame on a connection.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello(Vec<String>);

impl Hello {
    pub async fn say(voters: &Voters, address: &str) -> io::Result<Channel> {
        let mut channel = Channel::dial(address, &voters.secret, Purpose::Controller).await?;
        channel.send(&Self(voters.addresses.clone())).await?;
        let Self(theirs) = channel.receive().await?;
        let refusal = || {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("its controllerAddr is {:?}, which is not ours", theirs.join(";")),
            )
        };
        (theirs == voters.addresses).then_some(channel).ok_or_else(refusal)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Heartbeat(Heartbeat),
    /// From a voter that has no state.
    Recall,
    Raft(Rpc),
}

pub struct Voter {
    voters: Voters,
    id: u64,
    storage: Storage,
    /// Once it has a state to start from.
    raft: OnceLock<Raft>,
    groups: watch::Receiver<Groups>,
    judges: Mutex<BTreeMap<String, Judge>>,
    news: Notify,
    sessions: AtomicU64,
}

impl Voter {
    /// Its state is in the file at `path`. The tasks that it starts end with the runtime.
    pub fn start(
        voters: Voters,
        id: usize,
        listeners: Vec<std::net::TcpListener>,
        path: &Path,
    ) -> io::Result<Arc<Self>> {
        let storage = Storage::open(path, &voters.addresses)?;
        let (secret, groups) = (voters.secret.clone(), storage.groups());
        let (raft, judges, news, sessions) = Default::default();
        let voter =
            Arc::new(Self { voters, id: id as u64, storage, raft, groups, judges, news, sessions });
        for listener in listeners {
            let serving = voter.clone();
            let serve = move |channel| serving.clone().serve(channel);
            tokio::spawn(accept_each(
                TcpListener::from_std(listener)?,
                secret.clone(),
                Purpose::Controller,
                serve,
            ));
        }
        tokio::spawn(voter.clone().keep_ticking());
        let running = voter.clone();
        tokio::spawn(async move {
            let Err(error) = running.run().await;
            tracing::error!(
                "this controller has stopped voting: {error}. Check its disk, and restart it"
            );
        });
        Ok(voter)
    }

    /// Saves the others an election, if it leads.
    pub async fn resign(&self) {
        if let Some(raft) = self.raft.get() {
            raft::hand_over(raft).await;
        }
    }

    async fn run(&self) -> io::Result<std::convert::Infallible> {
        let raft = raft::start(&self.voters, self.id, self.storage.clone()).await?;
        let raft = self.raft.get_or_init(|| raft);
        // Any replica that remembers more than this voter is then heard before one that has just started.
        tokio::time::sleep(3 * HEARTBEAT).await;
        let (mut is_leader, mut has_complained) = (false, false);
        loop {
            self.news.notified().await;
            raft::check_running(raft)?;
            if !std::mem::replace(&mut is_leader, raft.is_leader()) && is_leader {
                tracing::info!("this node now leads the voters");
            }
            if is_leader
                && raft::has_applied_all(raft)
                && self.has_forgotten_a_broker()
                && !std::mem::replace(&mut has_complained, true)
            {
                tracing::error!(
                    "a replica knows of elections that the voters do not, so they will decide nothing for its \
                     broker. If their state is lost, stop all of its replicas, and start the last master first"
                );
            }
            let changes = if is_leader { self.decide() } else { Vec::new() };
            // Whatever becomes of them, the next decisions start from what has been applied.
            let propose = |change| timeout(PROPOSAL_PATIENCE, raft.client_write(change));
            join_all(changes.into_iter().map(propose)).await;
        }
    }

    fn has_forgotten_a_broker(&self) -> bool {
        let (groups, none) = (self.groups.borrow(), Group::default());
        self.judges
            .lock()
            .iter()
            .any(|(broker, judge)| !groups.0.contains_key(broker) && judge.knows_better_than(&none))
    }

    fn decide(&self) -> Vec<Change> {
        let (groups, none) = (self.groups.borrow(), Group::default());
        let decide = |(broker, judge): (&String, &Judge)| {
            let group = judge.decide(groups.0.get(broker).unwrap_or(&none))?;
            Some(Change { broker: broker.clone(), group })
        };
        self.judges.lock().iter().filter_map(decide).collect()
    }

    async fn keep_ticking(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(Duration::from_millis(TICK_MS));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.judges.lock().values_mut().for_each(Judge::handle_tick);
            self.news.notify_one();
        }
    }

    async fn serve(self: Arc<Self>, mut channel: Channel) -> io::Result<()> {
        let Hello(theirs) = channel.receive().await?;
        channel.send(&Hello(self.voters.addresses.clone())).await?;
        if theirs != self.voters.addresses {
            return Ok(());
        }
        let session = self.sessions.fetch_add(1, Relaxed);
        let Err(ended) = self.answer_calls(session, &mut channel).await;
        // A timeout is left to the judges, who do not count this voter's own pauses.
        if ended.kind() != io::ErrorKind::TimedOut {
            self.judges.lock().values_mut().for_each(|judge| judge.handle_end(session));
            self.news.notify_one();
        }
        Err(ended)
    }

    async fn answer_calls(
        &self,
        session: u64,
        channel: &mut Channel,
    ) -> io::Result<std::convert::Infallible> {
        loop {
            match channel.receive().await? {
                Call::Heartbeat(heartbeat) => {
                    let answer = self.hear(session, heartbeat, channel).await?;
                    channel.send(&answer).await?;
                }
                Call::Recall => channel.send(&self.storage.saved()).await?,
                Call::Raft(rpc) => {
                    let raft = self.raft.get().ok_or(io::ErrorKind::NotConnected)?;
                    raft::answer(raft, rpc, channel).await?;
                }
            }
        }
    }

    async fn hear(
        &self,
        session: u64,
        heartbeat: Heartbeat,
        channel: &Channel,
    ) -> io::Result<Result<Group, &'static str>> {
        let address = match &heartbeat.host {
            Some(host) => format!("{host}:{}", heartbeat.port),
            None => std::net::SocketAddr::new(
                channel.stream().peer_addr()?.ip().to_canonical(),
                heartbeat.port,
            )
            .to_string(),
        };
        let (broker, version) = (heartbeat.broker.clone(), heartbeat.version);
        let heard = match &mut *self.judges.lock() {
            judges if judges.len() >= MAX_BROKERS && !judges.contains_key(&broker) => {
                Err("a controller takes at most 4,096 brokers")
            }
            judges => judges
                .entry(broker.clone())
                .or_default()
                .handle_heartbeat(session, heartbeat, address),
        };
        if let Err(reason) = heard {
            return Ok(Err(reason));
        }
        self.news.notify_one();
        let mut groups = self.groups.clone();
        // A node that has yet to join knows no version, and is told once a heartbeat.
        let known = if version == 0 {
            groups.borrow().0.get(&broker).map_or(0, |it| it.version)
        } else {
            version
        };
        let is_newer =
            |groups: &Groups| groups.0.get(&broker).is_some_and(|group| group.version > known);
        tokio::select! {
            _ = async { timeout(HEARTBEAT, groups.wait_for(is_newer)).await.is_ok() } => {}
            () = channel.stirred() => {}
        }
        Ok(Ok(self.groups.borrow().0.get(&broker).cloned().unwrap_or_default()))
    }
}
