//! Producers' ids, and their transactions.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::*;
use kerolox_broker::{Actions, Error, Intent, Kind, Misstep, Producer};

use crate::fault::{Code, Fault, Outcome, require};
use crate::groups::{is_name, seat};
use crate::offsets::bookmark;
use crate::reach::place_in;
use crate::requests::Call;
use crate::session::Session;

/// Kafka's.
const MAX_TIMEOUT_MS: i32 = 15 * 60_000;

impl Session {
    /// Rules have no kind for it, so it counts as a group that the user may publish as.
    pub fn check_transactional_id(&self, name: &str) -> Result<(), Fault> {
        require(
            is_name(name),
            Code::InvalidRequest,
            "a transactional id has 1 to 255 bytes, and no control character",
        )?;
        self.check(Actions::PUB, Kind::Group, name)
            .map_err(|it| Fault { code: Code::TransactionalIdAuthorizationFailed, ..it })
    }
}

impl Call<'_> {
    /// From version `fenced_from`, the request has its own code for a producer that is shut out.
    async fn transact(
        &self,
        name: &str,
        intent: Intent,
        fenced_from: i16,
    ) -> Result<Producer, Fault> {
        self.check_transactional_id(name)?;
        self.messaging.broker.transact(name, intent).await.map_err(|error| {
            // A client that still wants it asks again, on a connection that is newer than any.
            if matches!(error, Error::Misstep(Misstep::Overtaken)) {
                self.connection.finish();
            }
            match Fault::of_coordinator(error) {
                fault
                    if fault.code == Code::InvalidProducerEpoch && self.version >= fenced_from =>
                {
                    Fault { code: Code::ProducerFenced, ..fault }
                }
                fault => fault,
            }
        })
    }

    pub async fn init_producer(&self, request: InitProducerIdRequest) -> InitProducerIdResponse {
        // Among 2^63, chance keeps ids apart across restarts and replicas without a write.
        let (unused_id, timeout_ms) = (fastrand::i64(0..), request.transaction_timeout_ms);
        let current = Some(Producer { id: *request.producer_id, epoch: request.producer_epoch })
            .filter(|it| it.id >= 0);
        let producer = match &request.transactional_id {
            None => Ok(Producer { id: unused_id, epoch: 0 }),
            Some(_) if !(1..=MAX_TIMEOUT_MS).contains(&timeout_ms) => {
                Err(Fault::new(Code::InvalidTransactionTimeout, ""))
            }
            Some(name) => {
                self.transact(
                    name,
                    Intent::Start { timeout_ms: timeout_ms as u64, unused_id, current },
                    4,
                )
                .await
            }
        };
        let reply = InitProducerIdResponse::default().with_error_code(producer.code());
        let Producer { id, epoch } = producer.unwrap_or(Producer { id: -1, epoch: -1 });
        reply.with_producer_id(id.into()).with_producer_epoch(epoch)
    }

    /// All of them, or none.
    pub async fn add_partitions(
        &self,
        request: AddPartitionsToTxnRequest,
    ) -> AddPartitionsToTxnResponse {
        let places = Vec::from_iter(request.v3_and_below_topics.iter().map(|asked| {
            let topic = self.topic(&asked.name, Actions::PUB);
            Vec::from_iter(asked.partitions.iter().map(|&index| place_in(&topic, index)))
        }));
        let producer = Producer {
            id: *request.v3_and_below_producer_id,
            epoch: request.v3_and_below_producer_epoch,
        };
        let added = match places.iter().flatten().cloned().collect() {
            Ok(all) => {
                self.transact(
                    &request.v3_and_below_transactional_id,
                    Intent::Add(producer, all, self.number),
                    2,
                )
                .await
            }
            Err(_) => Err(Fault::new(Code::OperationNotAttempted, "")),
        };
        let topics = request.v3_and_below_topics.into_iter().zip(places).map(|(asked, places)| {
            let results = asked.partitions.into_iter().zip(places).map(|(index, place)| {
                let code = if place.is_err() { place.code() } else { added.code() };
                AddPartitionsToTxnPartitionResult::default()
                    .with_partition_index(index)
                    .with_partition_error_code(code)
            });
            AddPartitionsToTxnTopicResult::default()
                .with_name(asked.name)
                .with_results_by_partition(results.collect())
        });
        AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(topics.collect())
    }

    /// It only opens the transaction. The offsets say which logs it must reach.
    pub async fn add_group(&self, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
        let adding = async {
            self.consuming_group(&request.group_id).await?;
            let producer = Producer { id: *request.producer_id, epoch: request.producer_epoch };
            self.transact(
                &request.transactional_id,
                Intent::Add(producer, Vec::new(), self.number),
                2,
            )
            .await
        };
        AddOffsetsToTxnResponse::default().with_error_code(adding.await.code())
    }

    pub async fn add_offsets(&self, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
        let (group, mut offsets) = (self.consuming_group(&request.group_id).await, Vec::new());
        for asked in &request.topics {
            let topic = self.topic_read_by(&group, &asked.name).await;
            offsets.push(Vec::from_iter(asked.partitions.iter().map(|it| {
                let bookmark = bookmark(it.committed_offset, &it.committed_metadata)?;
                Ok::<_, Fault>((place_in(&topic, it.partition_index)?, bookmark))
            })));
        }
        let (producer, generation) = (
            Producer { id: *request.producer_id, epoch: request.producer_epoch },
            request.generation_id_or_member_epoch,
        );
        let seat = (generation >= 0 || !request.member_id.is_empty())
            .then(|| seat(&request.member_id, &request.group_instance_id, generation));
        let adding = async {
            let sound = offsets
                .iter()
                .flatten()
                .flatten()
                .filter_map(|(place, it)| Some((*place, it.clone()?)));
            self.transact(
                &request.transactional_id,
                Intent::AddOffsets(producer, (group?, seat), sound.collect()),
                i16::MAX,
            )
            .await
        };
        let added = adding.await;
        let topics = request.topics.into_iter().zip(offsets).map(|(asked, offsets)| {
            let partitions = asked.partitions.iter().zip(offsets).map(|(it, offset)| {
                let code = if offset.is_err() { offset.code() } else { added.code() };
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(code)
            });
            TxnOffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(asked.name)
        });
        TxnOffsetCommitResponse::default().with_topics(topics.collect())
    }

    pub async fn end_transaction(&self, request: EndTxnRequest) -> EndTxnResponse {
        let producer = Producer { id: *request.producer_id, epoch: request.producer_epoch };
        let ended = self
            .transact(
                &request.transactional_id,
                Intent::End { producer, commits: request.committed, connection: self.number },
                2,
            )
            .await;
        EndTxnResponse::default().with_error_code(ended.code())
    }
}
