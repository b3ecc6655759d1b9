//! Which queues a consumer reads, and how, when it leaves that to the broker.

use std::rc::Rc;

use kerolox_wire::body::{
    self, Assignment, AssignmentRequest, Assignments, MessageQueue, RequestMode, Route, SetMode,
    permission,
};
use kerolox_wire::code::response;
use kerolox_wire::names::{self, RETRY_PREFIX};
use kerolox_wire::{Frame, Refusal};

use crate::json;
use crate::session::Session;
use kerolox_messaging::Refused;

const ANY_QUEUE: i32 = -1;

#[derive(Clone, Copy)]
enum Strategy {
    Ranges,
    InTurn,
}

impl Session {
    pub async fn set_mode(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let SetMode { topic, consumer_group, mode } = json::decode(frame)?;
        names::check_topic(&topic).map_err(Refusal::from)?;
        if topic.starts_with(RETRY_PREFIX) {
            return Err(Refused::forbidden("a retry topic is always pulled".to_owned()));
        }
        let group = self.messaging.group(&consumer_group).await?.id;
        let manner =
            kerolox_broker::Manner { shared: Some(mode == RequestMode::Pop), broadcast: None };
        self.messaging.broker.put_interest(group, &topic, manner).await?;
        self.succeed(frame.head)
    }

    pub fn assign(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, request): (_, AssignmentRequest) = (frame.head, json::decode(frame)?);
        names::check_topic(&request.topic).map_err(Refusal::from)?;
        let catalog = self.messaging.broker.catalog();
        let interest = catalog
            .group_id(&request.consumer_group)
            .and_then(|group| catalog.interest(group, &request.topic));
        drop(catalog);
        let broadcast = request.message_model == "BROADCASTING";
        let mode = if !broadcast && interest.is_some_and(|interest| interest.shared) {
            RequestMode::Pop
        } else {
            RequestMode::Pull
        };
        self.later(head, async move |session| {
            // The consumer asks one broker about all of them. An error leaves it with what it has.
            let route = session.messaging.registrar.route(&request.topic).await;
            let mut queues = readable_queues(
                &request.topic,
                &route.ok_or_else(|| Refused::no_topic(&request.topic))?,
                mode,
            );
            if mode == RequestMode::Pull && !broadcast {
                let strategy = match request.strategy_name.as_str() {
                    "AVG" => Strategy::Ranges,
                    "AVG_BY_CIRCLE" => Strategy::InTurn,
                    _ => {
                        return Err(Refused::new(
                            response::INVALID_PARAMETER,
                            "the strategy is neither AVG nor AVG_BY_CIRCLE",
                        ));
                    }
                };
                let members =
                    session.messaging.broker.client_ids(request.consumer_group.into()).await?;
                let member = members.iter().position(|id| **id == request.client_id);
                queues = member
                    .map(|member| strategy.share(queues, member, members.len()))
                    .unwrap_or_default();
            }
            let assignments =
                queues.into_iter().map(|message_queue| Assignment { message_queue, mode });
            session.succeed_with(
                head,
                &body::encode(&Assignments { message_queue_assignments: assignments.collect() }),
            )
        })
    }
}

/// In the order that Java sorts them.
fn readable_queues(topic: &str, route: &Route, mode: RequestMode) -> Vec<MessageQueue> {
    let mut queues = Vec::new();
    for data in route.queue_datas.iter().filter(|data| data.perm & permission::READ != 0) {
        let count = data.read_queue_nums.min(kerolox_broker::MAX_QUEUES) as i32;
        let ids = if mode == RequestMode::Pop { ANY_QUEUE..0 } else { 0..count };
        queues.extend(ids.map(|queue_id| MessageQueue {
            topic: topic.to_owned(),
            broker_name: data.broker_name.clone(),
            queue_id,
        }));
    }
    queues.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
    queues
}

impl Strategy {
    /// The same share that a Java client would give itself, so that a group can mix the two ways.
    fn share<T>(self, queues: Vec<T>, member: usize, members: usize) -> Vec<T> {
        let (each, extra) = (queues.len() / members, queues.len() % members);
        let queues = queues.into_iter();
        match self {
            Self::Ranges => queues
                .skip(member * each + member.min(extra))
                .take(each + usize::from(member < extra))
                .collect(),
            Self::InTurn => queues.skip(member).step_by(members).collect(),
        }
    }
}

#[test]
fn every_queue_goes_to_one_member() {
    let shares = |strategy: Strategy, queues| {
        [0, 1, 2].map(|member| strategy.share((0..queues).collect(), member, 3))
    };
    assert_eq!(shares(Strategy::Ranges, 8), [vec![0, 1, 2], vec![3, 4, 5], vec![6, 7]]);
    assert_eq!(shares(Strategy::Ranges, 2), [vec![0], vec![1], vec![]]);
    assert_eq!(shares(Strategy::InTurn, 5), [vec![0, 3], vec![1, 4], vec![2]]);
}
