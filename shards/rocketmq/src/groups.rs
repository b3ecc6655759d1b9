//! Consumer groups as their members see them: joining, leaving and listing.

use std::rc::Rc;
use std::sync::Arc;

use kerolox_broker::{Group, Membership, Subscription, TopicSettings};
use kerolox_wire::body::{self, ClientConfig, Consumer, ConsumerList, Heartbeat};
use kerolox_wire::code::response;
use kerolox_wire::names::{self, RETRY_PREFIX, TOOLS_GROUP};
use kerolox_wire::{Frame, Refusal};

use crate::pull::{filter, unsupported_filter};
use crate::session::{Refused, Session};

impl Session {
    /// The group, which is created if it is new and the settings allow that.
    pub async fn group(&self, name: &str) -> Result<Group, Refused> {
        let broker = &self.front.broker;
        if let Some(group) = broker.catalog().group(name) {
            return Ok(group);
        }
        names::check_group(name).map_err(Refusal::from)?;
        if self.front.settings.auto_create_groups || name == TOOLS_GROUP {
            broker.ensure_group(name).await?;
        }
        broker.catalog().group(name).ok_or_else(|| {
            Refused::new(
                response::SUBSCRIPTION_GROUP_NOT_EXIST,
                format!("the group {name} does not exist"),
            )
        })
    }

    pub async fn heartbeat(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let Heartbeat { client_id, consumers } = body::decode(frame.body).map_err(Refusal::from)?;
        let (client_id, mut memberships) = (Arc::<str>::from(client_id), Vec::new());
        for consumer in consumers {
            // A group that is refused must not keep the client out of its others. Its pulls say why.
            let Ok(group) = self.group(&consumer.group).await else { continue };
            if group.settings.retry_queues > 0 {
                let retries = TopicSettings::with_queues(group.settings.retry_queues);
                let name = format!("{RETRY_PREFIX}{}", consumer.group);
                // The store logs its own failure, and what is already stored can still be consumed.
                let _ = self.front.broker.ensure_topic(&name, retries).await;
            }
            memberships.push(membership(&client_id, consumer));
        }
        let head = frame.head;
        self.later(head, async move |session| {
            session.front.broker.heartbeat(session.peer, memberships).await?;
            session.succeed(head)
        })
    }

    pub fn unregister(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, group) =
            (frame.head, frame.fields.optional_text("consumerGroup")?.map(Arc::from));
        self.later(head, async move |session| {
            if let Some(group) = group {
                session.front.broker.leave(session.peer, group).await?;
            }
            session.succeed(head)
        })
    }

    pub fn consumer_list(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, group) = (frame.head, Arc::<str>::from(frame.fields.text("consumerGroup")?));
        self.later(head, async move |session| {
            let ids = session.front.broker.client_ids(group.clone()).await?;
            if ids.is_empty() {
                return Err(Refused::new(
                    response::SYSTEM_ERROR,
                    format!("the group {group} has no members"),
                ));
            }
            let list =
                ConsumerList { consumer_id_list: ids.iter().map(ToString::to_string).collect() };
            session.reply(head, response::SUCCESS, |frame| frame.finish(&body::encode(&list)));
            Ok(())
        })
    }

    pub fn check_filter(&self, frame: &Frame) -> Result<(), Refused> {
        let ClientConfig { subscription } = body::decode(frame.body).map_err(Refusal::from)?;
        filter(subscription.expression_type(), &subscription.expression)
            .ok_or_else(unsupported_filter)?;
        self.succeed(frame.head)
    }
}

fn membership(client_id: &Arc<str>, consumer: Consumer) -> Membership {
    let subscriptions = consumer.subscriptions.into_iter().map(|wanted| {
        let filter = filter(wanted.expression_type(), &wanted.expression);
        (
            wanted.topic,
            Subscription { version: wanted.version, filter, broadcast: consumer.broadcast },
        )
    });
    Membership {
        group: consumer.group.into(),
        client_id: client_id.clone(),
        subscriptions: subscriptions.collect(),
    }
}
