//! The right that each request needs. One that is not listed needs a super user.

use kerolox_admin::{READ, check_topic};
use kerolox_broker::{Actions, Caller, Kind};
use kerolox_wire::Frame;
use kerolox_wire::body::{
    AssignmentRequest, BatchAcks, ClientConfig, GroupConfig, Heartbeat, LockRequest, SetMode,
};
use kerolox_wire::code::request::*;

use crate::json;
use kerolox_messaging::Refused;

const SUB: Actions = Actions::SUB;
const CHANGE: Actions = Actions::UPDATE;
const ANY_USE: Actions = READ.or(Actions::PUB);
const SURVEY: Actions = Actions::GET.or(Actions::LIST);

pub(crate) fn check(caller: &Caller, frame: &Frame, cluster: &str) -> Result<(), Refused> {
    let fields = frame.fields;
    let topic = |actions| Ok::<_, Refused>(check_topic(caller, actions, fields.text("topic")?)?);
    let group =
        |key, actions| Ok::<_, Refused>(caller.check(actions, Kind::Group, fields.text(key)?)?);
    let consumes = |group: &str, topic: &str| {
        caller.check(SUB, Kind::Group, group).and_then(|()| check_topic(caller, SUB, topic))
    };
    let whole = |actions| Ok::<_, Refused>(caller.check(actions, Kind::Cluster, cluster)?);
    // Only a rule for every name matches the empty one.
    let all = |kind| if caller.may(SURVEY, kind, "") { Ok(()) } else { whole(SURVEY) };
    match frame.head.code {
        // Each of these is checked where its topic is known: as it is parsed, or once its message is found.
        SEND_MESSAGE
        | SEND_MESSAGE_V2
        | SEND_BATCH_MESSAGE
        | SEND_REPLY_MESSAGE
        | SEND_REPLY_MESSAGE_V2
        | END_TRANSACTION
        | RECALL_MESSAGE
        | VIEW_MESSAGE_BY_ID
        | OPERATE => Ok(()),
        // These two are also checked against their message.
        CONSUMER_SEND_MSG_BACK => group("group", SUB),
        CONSUME_MESSAGE_DIRECTLY => group("consumerGroup", CHANGE),

        PULL_MESSAGE
        | LITE_PULL_MESSAGE
        | POP_MESSAGE
        | ACK_MESSAGE
        | CHANGE_MESSAGE_INVISIBLETIME => {
            Ok(consumes(fields.text("consumerGroup")?, fields.text("topic")?)?)
        }
        BATCH_ACK_MESSAGE => {
            let BatchAcks { acks } = json::decode(frame)?;
            Ok(acks.iter().try_for_each(|ack| consumes(&ack.group, &ack.topic))?)
        }
        HEART_BEAT => {
            for consumer in json::decode::<Heartbeat>(frame)?.consumers {
                caller.check(SUB, Kind::Group, &consumer.group)?;
                consumer
                    .subscriptions
                    .iter()
                    .try_for_each(|it| check_topic(caller, SUB, &it.topic))?;
            }
            Ok(())
        }
        LOCK_BATCH_MQ | UNLOCK_BATCH_MQ => {
            let LockRequest { consumer_group, mut queues, .. } = json::decode(frame)?;
            caller.check(SUB, Kind::Group, &consumer_group)?;
            queues.dedup_by(|one, other| one.topic == other.topic);
            Ok(queues.iter().try_for_each(|queue| check_topic(caller, SUB, &queue.topic))?)
        }
        QUERY_ASSIGNMENT => {
            let AssignmentRequest { consumer_group, topic, .. } = json::decode(frame)?;
            Ok(consumes(&consumer_group, &topic)?)
        }
        CHECK_CLIENT_CONFIG => {
            Ok(check_topic(caller, SUB, &json::decode::<ClientConfig>(frame)?.subscription.topic)?)
        }
        // It ends only what its own connection has joined.
        UNREGISTER_CLIENT => Ok(()),
        QUERY_CONSUMER_OFFSET => group("consumerGroup", READ).and_then(|()| topic(READ)),
        UPDATE_CONSUMER_OFFSET => {
            group("consumerGroup", SUB | CHANGE).and_then(|()| topic(SUB | CHANGE))
        }
        INVOKE_BROKER_TO_RESET_OFFSET => group("group", CHANGE).and_then(|()| topic(READ | CHANGE)),
        SET_MESSAGE_REQUEST_MODE => {
            let SetMode { consumer_group, topic, .. } = json::decode(frame)?;
            caller.check(CHANGE, Kind::Group, &consumer_group)?;
            Ok(check_topic(caller, READ | CHANGE, &topic)?)
        }

        SEARCH_OFFSET_BY_TIMESTAMP
        | GET_MAX_OFFSET
        | GET_MIN_OFFSET
        | GET_EARLIEST_MSG_STORETIME
        | GET_TOPIC_STATS_INFO
        | GET_TOPIC_CONFIG => topic(ANY_USE),
        QUERY_MESSAGE | QUERY_TOPIC_CONSUME_BY_WHO => topic(READ),
        UPDATE_AND_CREATE_TOPIC => topic(Actions::CREATE | CHANGE),
        DELETE_TOPIC_IN_BROKER => topic(Actions::DELETE),
        GET_ALL_TOPIC_CONFIG | GET_SYSTEM_TOPIC_LIST_FROM_BROKER => all(Kind::Topic),

        GET_CONSUMER_LIST_BY_GROUP | GET_CONSUMER_CONNECTION_LIST | GET_CONSUME_STATS => {
            group("consumerGroup", READ)
        }
        GET_CONSUMER_RUNNING_INFO => group("consumerGroup", Actions::GET),
        GET_SUBSCRIPTIONGROUP_CONFIG | QUERY_TOPICS_BY_CONSUMER => group("group", READ),
        UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => {
            let GroupConfig { group_name, .. } = json::decode(frame)?;
            Ok(caller.check(Actions::CREATE | CHANGE, Kind::Group, &group_name)?)
        }
        DELETE_SUBSCRIPTIONGROUP => group("groupName", Actions::DELETE),
        GET_ALL_SUBSCRIPTIONGROUP_CONFIG => all(Kind::Group),

        GET_BROKER_CONFIG
        | GET_BROKER_RUNTIME_INFO
        | GET_BROKER_CONSUME_STATS
        | VIEW_BROKER_STATS_DATA
        | GET_PRODUCER_CONNECTION_LIST
        | GET_ALL_PRODUCER_INFO => whole(Actions::GET),
        UPDATE_BROKER_CONFIG => whole(CHANGE),
        _ => Ok(caller.check_super()?),
    }
}

pub(crate) fn check_for_name_server(
    caller: &Caller,
    frame: &Frame,
    cluster: &str,
) -> Result<(), Refused> {
    Ok(match frame.head.code {
        DELETE_TOPIC_IN_NAMESRV => {
            check_topic(caller, Actions::DELETE, frame.fields.text("topic")?)
        }
        DELETE_KV_CONFIG => check_topic(caller, Actions::DELETE, frame.fields.text("key")?),
        WIPE_WRITE_PERM_OF_BROKER | ADD_WRITE_PERM_OF_BROKER => {
            caller.check(CHANGE, Kind::Cluster, cluster)
        }
        _ => caller.check_super(),
    }?)
}
