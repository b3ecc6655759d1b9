//! How many things a request names. Each costs far more to handle than the few bytes that name it.

use kafka_protocol::messages::*;

pub trait Counted {
    fn items(&self) -> usize {
        1
    }
}

/// Each with its list, and the list in each item of that, if there is one.
macro_rules! counted {
    ($($request:ident $(.$list:ident $(.$inner:ident)?)?;)*) => {$(
        impl Counted for $request {$(
            fn items(&self) -> usize {
                self.$list.iter().map(|_item| 1 $(+ _item.$inner.len())?).sum()
            }
        )?}
    )*};
}

counted! {
    FetchRequest.topics.partitions;
    ListOffsetsRequest.topics.partitions;
    DeleteRecordsRequest.topics.partitions;
    OffsetCommitRequest.topics.partitions;
    OffsetDeleteRequest.topics.partitions;
    TxnOffsetCommitRequest.topics.partitions;
    AddPartitionsToTxnRequest.v3_and_below_topics.partitions;
    ShareFetchRequest.topics.partitions;
    ShareAcknowledgeRequest.topics.partitions;
    AlterShareGroupOffsetsRequest.topics.partitions;
    DeleteShareGroupOffsetsRequest.topics;
    CreateTopicsRequest.topics;
    DeleteTopicsRequest.topic_names;
    CreatePartitionsRequest.topics;
    DescribeConfigsRequest.resources;
    AlterConfigsRequest.resources;
    IncrementalAlterConfigsRequest.resources;
    SyncGroupRequest.assignments;
    LeaveGroupRequest.members;
    ConsumerGroupDescribeRequest.group_ids;
    DescribeGroupsRequest.groups;
    DeleteGroupsRequest.groups_names;
    ListGroupsRequest.states_filter;
    SaslHandshakeRequest;
    SaslAuthenticateRequest;
    FindCoordinatorRequest;
    DescribeClusterRequest;
    DescribeLogDirsRequest;
    ListPartitionReassignmentsRequest;
    JoinGroupRequest;
    HeartbeatRequest;
    InitProducerIdRequest;
    AddOffsetsToTxnRequest;
    EndTxnRequest;
}

impl Counted for MetadataRequest {
    fn items(&self) -> usize {
        self.topics.as_ref().map_or(0, Vec::len)
    }
}

impl Counted for OffsetFetchRequest {
    fn items(&self) -> usize {
        self.topics.iter().flatten().map(|topic| 1 + topic.partition_indexes.len()).sum()
    }
}

impl Counted for ConsumerGroupHeartbeatRequest {
    fn items(&self) -> usize {
        self.subscribed_topic_names.as_ref().map_or(0, Vec::len)
    }
}

impl Counted for ShareGroupHeartbeatRequest {
    fn items(&self) -> usize {
        self.subscribed_topic_names.as_ref().map_or(0, Vec::len)
    }
}

impl Counted for DescribeShareGroupOffsetsRequest {
    fn items(&self) -> usize {
        let topics = self.groups.iter().flat_map(|group| group.topics.iter().flatten());
        self.groups.len() + topics.map(|topic| 1 + topic.partitions.len()).sum::<usize>()
    }
}
