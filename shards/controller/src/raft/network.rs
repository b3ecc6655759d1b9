//! Raft's calls, as JSON over a [`Channel`].

use std::io;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::impls::EmptyNode;
use openraft::network::v2::RaftNetworkV2;
use openraft::network::{RPCOption, RaftNetworkFactory};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::storage::Snapshot;
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Raft, Types};
use crate::group::Groups;
use crate::voter::{Call, Hello};
use crate::{Channel, Voters};

#[derive(Serialize, Deserialize)]
pub enum Rpc {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Groups),
    Transfer(TransferLeaderRequest<Types>),
}

/// openraft's own error cannot be serialized. Its hint only saves round trips over a long log.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Conflict(LogIdOf<Types>),
    HigherVote(VoteOf<Types>),
}

impl From<AppendError<Types>> for Refusal {
    fn from(error: AppendError<Types>) -> Self {
        match error {
            AppendError::Conflict { log_id, .. } => Self::Conflict(log_id),
            AppendError::HigherVote(vote) => Self::HigherVote(vote),
        }
    }
}

pub async fn answer(raft: &Raft, rpc: Rpc, channel: &mut Channel) -> io::Result<()> {
    async fn send(
        channel: &mut Channel,
        result: Result<impl Serialize, impl ToString>,
    ) -> io::Result<()> {
        let answer = result.map_err(|error| io::Error::other(error.to_string()))?;
        channel.send(&answer).await
    }
    match rpc {
        Rpc::Append(request) => {
            send(channel, raft.append_entries(request).await.map(|it| it.map_err(Refusal::from)))
                .await
        }
        Rpc::PreVote(request) => send(channel, raft.pre_vote(request).await).await,
        Rpc::Vote(request) => send(channel, raft.vote(request).await).await,
        Rpc::Snapshot(vote, meta, snapshot) => {
            send(channel, raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await).await
        }
        Rpc::Transfer(request) => send(channel, raft.handle_transfer_leader(request).await).await,
    }
}

pub struct Network(pub Voters);

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Client {
        Client { voters: self.0.clone(), target: target as usize, channel: None }
    }
}

pub struct Client {
    voters: Voters,
    target: usize,
    /// Taken during a call, so that one that is cancelled leaves no late answer for the next.
    channel: Option<Channel>,
}

impl Client {
    async fn call<T: DeserializeOwned>(&mut self, rpc: Rpc) -> Result<T, Unreachable<Types>> {
        let call = Call::Raft(rpc);
        // The other end closes a connection that has been idle. Raft does not mind a repeated call.
        if let Some(channel) = self.channel.take()
            && let Ok(answer) = self.exchange(channel, &call).await
        {
            return Ok(answer);
        }
        let afresh = async {
            let address = self.voters.addresses.get(self.target).ok_or(io::ErrorKind::NotFound)?;
            let channel = Hello::say(&self.voters, address).await?;
            self.exchange(channel, &call).await
        };
        afresh.await.map_err(|error| Unreachable::new(&error))
    }

    async fn exchange<T: DeserializeOwned>(
        &mut self,
        mut channel: Channel,
        call: &Call,
    ) -> io::Result<T> {
        channel.send(call).await?;
        let answer = channel.receive().await?;
        self.channel = Some(channel);
        Ok(answer)
    }
}

type Answer<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Groups;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answer<AppendResult<Types>> {
        let answer: Result<_, _> = self.call(Rpc::Append(request)).await?;
        Ok(answer.map_err(|refusal| match refusal {
            Refusal::Conflict(log_id) => AppendError::Conflict { log_id, hint: None },
            Refusal::HigherVote(vote) => AppendError::HigherVote(vote),
        }))
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        Ok(self.call(Rpc::PreVote(request)).await?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        Ok(self.call(Rpc::Vote(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Groups>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.call(Rpc::Snapshot(vote, meta, snapshot)).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answer<TransferLeaderResponse<Types>> {
        Ok(self.call(Rpc::Transfer(request)).await?)
    }
}
