//! Consumer groups as their members see them: joining, leaving and listing.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;
use kerolox_broker::{Addressee, Client, Manner, Membership, Profile, Subscription, TopicSettings};
use kerolox_runtime::Now;
use kerolox_wire::Frame;
use kerolox_wire::body::{self, ClientConfig, Consumer, ConsumerList, Heartbeat};
use kerolox_wire::code::response;
use kerolox_wire::names::{self, RETRY_PREFIX};
use kerolox_wire::pull::{SQL_EXPRESSION, TAG_EXPRESSION};

use crate::json;
use crate::session::Session;
use kerolox_messaging::Refused;
use kerolox_messaging::Selectors;
use kerolox_messaging::filter;

impl Session {
    pub async fn heartbeat(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let Heartbeat { client_id, mut consumers, producers } = json::decode(frame)?;
        names::check_client_id(&client_id)?;
        let (broker, client_id) = (&self.messaging.broker, Arc::<str>::from(client_id));
        let producer_groups = producers
            .iter()
            .filter(|producer| names::check_group(&producer.group).is_ok())
            .map(|producer| Addressee::ProducerGroup(producer.group.as_str().into()));
        let own =
            BTreeSet::from_iter(producer_groups.chain([Addressee::Client(client_id.clone())]));
        self.answer_to(Vec::from_iter(own))?;
        let (id, address, language) = (client_id.clone(), self.connection.peer, frame.language());
        let (version, heard_wall_ms) = (frame.head.version, Now::read().wall_ms);
        broker.introduce(self.peer, Client { id, address, language, version, heard_wall_ms });
        consumers.retain(|consumer| names::check_group(&consumer.group).is_ok());
        let wanted = self.enrol(&client_id, consumers)?;

        let (mut memberships, mut created_topic) = (Vec::new(), false);
        for (name, membership) in wanted {
            // A group that is refused must not keep the client out of its others. Its pulls say why.
            let Ok(group) = self.messaging.group(&name).await else { continue };
            let (retries, queues) = (format!("{RETRY_PREFIX}{name}"), group.settings.retry_queues);
            if queues > 0 && broker.catalog().topic(&retries).is_none() {
                // The store logs its own failure, and what is already stored can still be consumed.
                created_topic |=
                    broker.ensure_topic(&retries, TopicSettings::with_queues(queues)).await.is_ok();
            }
            let is_news = |(topic, wanted): &(&String, &Subscription)| {
                broker
                    .catalog()
                    .interest(group.id, topic)
                    .is_none_or(|old| old.broadcast != wanted.broadcast)
                    && names::check_topic(topic).is_ok()
            };
            join_all(membership.subscriptions.iter().filter(is_news).map(|(topic, wanted)| {
                broker.put_interest(
                    group.id,
                    topic,
                    Manner { shared: None, broadcast: Some(wanted.broadcast) },
                )
            }))
            .await;
            memberships.push(membership);
        }
        let (head, refiltered) =
            (frame.head, memberships.iter().any(|new| self.changes_a_filter(new)));
        self.later(head, async move |session| {
            session.messaging.broker.heartbeat(session.peer, memberships).await?;
            if refiltered {
                session.messaging.broker.end_waits(session.peer);
            }
            if created_topic {
                // The client looks its route up next, and if that is too early, again only in 30 s.
                session.messaging.registrar.flush().await;
            }
            session.succeed(head)
        })
    }

    pub fn answer_to(&self, names: Vec<Addressee>) -> Result<(), Refused> {
        let broker = &self.messaging.broker;
        self.enrolment.borrow_mut().add_names(&names, Now::read().steady_ms, |silent| {
            self.transaction_group.take();
            broker.stop_answering_to(self.peer, silent);
        })?;
        names.into_iter().for_each(|name| broker.answer_to(self.peer, name, self.caller()));
        Ok(())
    }

    /// Each group's membership, if all of them are within the connection's limits.
    fn enrol(
        &self,
        client_id: &Arc<str>,
        consumers: Vec<Consumer>,
    ) -> Result<BTreeMap<Arc<str>, Membership>, Refused> {
        let mut enrolment = self.enrolment.borrow_mut();
        let joined = enrolment.with_groups(&consumers, Now::read().steady_ms)?;
        let mut memberships = BTreeMap::new();
        for consumer in consumers {
            let membership = membership(client_id, consumer, &mut self.selectors.borrow_mut())?;
            memberships.insert(membership.group.clone(), membership);
        }
        enrolment.groups = joined;
        Ok(memberships)
    }

    fn changes_a_filter(&self, new: &Membership) -> bool {
        new.subscriptions.iter().any(|(topic, wanted)| {
            self.messaging
                .broker
                .subscription(&new.group, topic)
                .is_some_and(|old| old.filter != wanted.filter)
        })
    }

    pub fn unregister(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        if let Some(group) = frame.fields.optional_text("producerGroup")? {
            self.transaction_group.take();
            let name = Addressee::ProducerGroup(group.into());
            self.enrolment.borrow_mut().remove_name(&name);
            self.messaging.broker.stop_answering_to(self.peer, name);
        }
        let (head, group) =
            (frame.head, frame.fields.optional_text("consumerGroup")?.map(Arc::<str>::from));
        if let Some(group) = &group {
            self.enrolment.borrow_mut().groups.remove(group);
        }
        self.later(head, async move |session| {
            if let Some(group) = group {
                session.messaging.broker.leave(session.peer, group).await?;
            }
            session.succeed(head)
        })
    }

    pub fn consumer_list(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, group) = (frame.head, Arc::<str>::from(frame.fields.text("consumerGroup")?));
        self.later(head, async move |session| {
            let ids = session.messaging.broker.client_ids(group.clone()).await?;
            if ids.is_empty() {
                return Err(Refused::new(
                    response::SYSTEM_ERROR,
                    format!("the group {group} has no members"),
                ));
            }
            let list =
                ConsumerList { consumer_id_list: ids.iter().map(ToString::to_string).collect() };
            session.succeed_with(head, &body::encode(&list))
        })
    }

    pub fn check_filter(&self, frame: &Frame) -> Result<(), Refused> {
        let ClientConfig { subscription } = json::decode(frame)?;
        self.parse_filter(subscription.expression_type(), &subscription.expression)?;
        self.succeed(frame.head)
    }
}

fn membership(
    client_id: &Arc<str>,
    Consumer { group, broadcast, subscriptions: wanted, manner, start }: Consumer,
    selectors: &mut Selectors,
) -> Result<Membership, Refused> {
    let (mut subscriptions, mut filters) = (BTreeMap::new(), BTreeMap::new());
    for one in wanted {
        let filter = filter::parse(one.expression_type(), &one.expression, selectors)?;
        let kind =
            if one.expression_type() == SQL_EXPRESSION { SQL_EXPRESSION } else { TAG_EXPRESSION };
        filters.insert(one.topic.clone(), (kind, one.expression));
        subscriptions.insert(one.topic, Subscription { version: one.version, filter, broadcast });
    }
    let profile = Arc::new(Profile { manner, start, filters });
    Ok(Membership { group: group.into(), client_id: client_id.clone(), subscriptions, profile })
}
