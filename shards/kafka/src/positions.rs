//! Where a partition starts and ends, where a time falls in it, and moving its start.

use futures_util::future::join_all;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::*;
use kerolox_broker::{Actions, Place, Topic};

use crate::fault::{Code, Fault, Outcome, require};
use crate::metadata::DESCRIBE;
use crate::reach::{Once, place_in};
use crate::requests::Call;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

impl Call<'_> {
    pub async fn list_offsets(&self, request: ListOffsetsRequest) -> ListOffsetsResponse {
        let (mut topics, once) = (Vec::new(), Once::default());
        for asked in request.topics {
            let topic = self.topic(&asked.name, DESCRIBE);
            let one = async |it: &ListOffsetsPartition| {
                let found = self
                    .position(
                        place_in(&topic, it.partition_index).and_then(|it| once.check(it)),
                        it.timestamp,
                        request.isolation_level == 0,
                    )
                    .await;
                let (offset, time_ms) = found.as_ref().map_or((-1, -1), |found| *found);
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(found.code())
                    .with_offset(offset)
                    .with_timestamp(time_ms)
            };
            let partitions = join_all(asked.partitions.iter().map(one)).await;
            topics.push(
                ListOffsetsTopicResponse::default()
                    .with_name(asked.name)
                    .with_partitions(partitions),
            );
        }
        ListOffsetsResponse::default().with_topics(topics)
    }

    /// An offset and its time, either of which may be -1.
    async fn position(
        &self,
        place: Result<Place, Fault>,
        time_ms: i64,
        takes_unstable: bool,
    ) -> Result<(i64, i64), Fault> {
        let (broker, place) = (&self.messaging.broker, place?);
        let span = broker.span(place).await?;
        let end = if takes_unstable { span.unstable_end } else { span.offsets.end };
        Ok(match time_ms {
            LATEST => (end as i64, -1),
            EARLIEST => (span.offsets.start as i64, -1),
            ..0 => return Err(Fault::new(Code::UnsupportedVersion, "")),
            _ => {
                let found = broker
                    .first_born_from(place, time_ms)
                    .await?
                    .filter(|&(offset, _)| offset < end);
                found.map_or((-1, -1), |(offset, time_ms)| (offset as i64, time_ms))
            }
        })
    }

    pub async fn delete_records(&self, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
        let (mut topics, once) = (Vec::new(), Once::default());
        for asked in request.topics {
            let topic = self.topic(&asked.name, Actions::DELETE);
            let one = async |it: &delete_records_request::DeleteRecordsPartition| {
                let deleting = async {
                    let place = once.check(place_in(&topic, it.partition_index)?)?;
                    self.delete_before(topic.as_deref().map_err(Fault::clone)?, place, it.offset)
                        .await
                };
                let start = deleting.await;
                DeleteRecordsPartitionResult::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(start.code())
                    .with_low_watermark(start.unwrap_or(-1))
            };
            let partitions = join_all(asked.partitions.iter().map(one)).await;
            topics.push(
                DeleteRecordsTopicResult::default()
                    .with_name(asked.name)
                    .with_partitions(partitions),
            );
        }
        DeleteRecordsResponse::default().with_topics(topics)
    }

    /// Returns the new start.
    async fn delete_before(&self, topic: &Topic, place: Place, offset: i64) -> Result<i64, Fault> {
        require(!topic.settings.retention.never_expires, Code::PolicyViolation, "")?;
        let span = self.messaging.broker.span(place).await?;
        let offset = if offset == LATEST { span.unstable_end } else { offset as u64 };
        require(offset <= span.unstable_end, Code::OffsetOutOfRange, "")?;
        if offset > span.offsets.start {
            self.messaging.broker.delete_before(topic, place, offset).await?;
        }
        Ok(offset.max(span.offsets.start) as i64)
    }
}
