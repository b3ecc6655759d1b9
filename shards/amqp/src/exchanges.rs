//! Declaring and deleting exchanges, and their bindings.

use std::sync::Arc;

use amq_protocol::protocol::{AMQPClass, exchange, queue};
use amq_protocol::types::{FieldTable, ShortString};
use kerolox_broker::post::{Amendment, Binding, Exchange, Matching, Target};
use kerolox_broker::{Actions, Kind};

use crate::arguments::{self, check_same};
use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::method;
use crate::rights;
use crate::session::Session;

/// Every virtual host has these. One is put in the catalog when it is first bound.
const BUILT_IN: [(&str, Matching); 5] = [
    ("amq.direct", Matching::Key),
    ("amq.fanout", Matching::Nothing),
    ("amq.topic", Matching::Pattern),
    ("amq.headers", Matching::Headers),
    ("amq.match", Matching::Headers),
];

fn check_not_default(name: &str) -> Result<(), Fault> {
    require(
        !name.is_empty(),
        Code::AccessRefused,
        "operation not permitted on the default exchange",
    )
}

impl Session {
    fn find_exchange(&self, name: &str) -> Option<Arc<Exchange>> {
        let stored = self.broker.catalog().post.exchange(&self.terms.realm, name).cloned();
        stored.or_else(|| self.built_in(name).map(Arc::new))
    }

    fn built_in(&self, name: &str) -> Option<Exchange> {
        BUILT_IN.iter().find(|it| it.0 == name).map(|&(name, matching)| Exchange {
            realm: self.terms.realm.clone(),
            name: name.into(),
            matching,
            is_durable: true,
            goes_with_last_binding: false,
            is_internal: false,
            alternate: None,
            topic: None,
        })
    }

    #[inline]
    pub fn check_exchange_takes_publishes(&self, name: &str) -> Result<(), Fault> {
        if name.is_empty()
            || !self.find_exchange(name).ok_or_else(|| self.missing("exchange", name))?.is_internal
        {
            return Ok(());
        }
        Err(Fault::new(
            Code::AccessRefused,
            format_args!("cannot publish to internal {}", self.describe("exchange", name)),
        ))
    }

    pub async fn declare_exchange(&self, request: &exchange::Declare) -> Result<AMQPClass, Fault> {
        let (name, answer) = (request.exchange.as_str(), method!(exchange::DeclareOk {}));
        check_not_default(name)?;
        self.check(rights::USE, name)?;
        if request.passive {
            return self
                .find_exchange(name)
                .map(|_| answer)
                .ok_or_else(|| self.missing("exchange", name));
        }
        let (kind, subject) = (request.kind.as_str(), self.describe("exchange", name));
        let matching = Matching::ALL.into_iter().find(|it| it.name() == kind);
        let [alternate, topic] = arguments::of_exchange(&request.arguments, &subject)?;
        let wanted = Exchange {
            realm: self.terms.realm.clone(),
            name: name.into(),
            matching: matching.ok_or_else(|| {
                Fault::precondition(format_args!("unknown exchange type '{kind}'"))
            })?,
            is_durable: request.durable,
            goes_with_last_binding: request.auto_delete,
            is_internal: request.internal,
            alternate,
            topic,
        };
        if self.find_exchange(name).is_none() {
            self.make_exchange(wanted.clone()).await?;
        }
        let Some(current) = self.find_exchange(name) else { return Ok(answer) };
        let both = [&wanted, &*current];
        check_same("type", &subject, both.map(|it| Some(it.matching.name())))?;
        check_same("durable", &subject, both.map(|it| Some(it.is_durable)))?;
        check_same("auto_delete", &subject, both.map(|it| Some(it.goes_with_last_binding)))?;
        check_same("internal", &subject, both.map(|it| Some(it.is_internal)))?;
        check_same("alternate-exchange", &subject, both.map(|it| it.alternate.as_ref()))?;
        check_same("x-topic", &subject, both.map(|it| it.topic.as_ref()))?;
        Ok(answer)
    }

    async fn make_exchange(&self, exchange: Exchange) -> Result<(), Fault> {
        let name = &exchange.name;
        let reason = format_args!("exchange name '{name}' contains reserved prefix 'amq.*'");
        require(!name.starts_with("amq."), Code::AccessRefused, reason)?;
        // Either would let it read what others send there.
        if exchange.alternate.is_some() || exchange.topic.is_some() {
            self.check(Actions::SUB | Actions::CREATE, name)?;
        }
        exchange.alternate.iter().try_for_each(|alternate| self.check_sending(alternate, None))?;
        if let Some(topic) = &exchange.topic {
            self.check_right(Actions::PUB, Kind::Topic, topic)?;
            self.check_topic(topic)?;
        }
        Ok(self.broker.amend(Amendment::MakeExchange(exchange)).await?)
    }

    pub async fn delete_exchange(&self, request: &exchange::Delete) -> Result<AMQPClass, Fault> {
        let name = request.exchange.as_str();
        check_not_default(name)?;
        self.check(Actions::DELETE, name)?;
        let reason = format!("deletion of system {} not allowed", self.describe("exchange", name));
        require(!name.starts_with("amq."), Code::AccessRefused, reason)?;
        let (realm, if_unbound) = (self.terms.realm.clone(), request.if_unused);
        self.amend(Amendment::DeleteExchange { realm, name: name.into(), if_unbound }).await?;
        Ok(method!(exchange::DeleteOk {}))
    }

    pub async fn bind_exchange(&self, request: &exchange::Bind) -> Result<AMQPClass, Fault> {
        let exchange::Bind { source, routing_key, arguments, destination, .. } = request;
        let binding = self.binding(
            source,
            (routing_key.as_str(), arguments),
            self.exchange_target(destination)?,
        )?;
        self.provide_built_in(destination.as_str()).await?;
        self.bind(binding).await.map(|()| method!(exchange::BindOk {}))
    }

    pub async fn unbind_exchange(&self, request: &exchange::Unbind) -> Result<AMQPClass, Fault> {
        let exchange::Unbind { source, routing_key, arguments, destination, .. } = request;
        let binding = self.binding(
            source,
            (routing_key.as_str(), arguments),
            self.exchange_target(destination)?,
        )?;
        self.amend(Amendment::Unbind(self.terms.realm.clone(), binding)).await?;
        Ok(method!(exchange::UnbindOk {}))
    }

    pub async fn bind_queue(
        &self,
        channel: &Channel,
        request: &queue::Bind,
    ) -> Result<AMQPClass, Fault> {
        let queue::Bind { queue, exchange, routing_key, arguments, .. } = request;
        let binding = self.queue_binding(channel, [queue, exchange, routing_key], arguments)?;
        self.bind(binding).await.map(|()| method!(queue::BindOk {}))
    }

    pub async fn unbind_queue(
        &self,
        channel: &Channel,
        request: &queue::Unbind,
    ) -> Result<AMQPClass, Fault> {
        let queue::Unbind { queue, exchange, routing_key, arguments } = request;
        let binding = self.queue_binding(channel, [queue, exchange, routing_key], arguments)?;
        self.amend(Amendment::Unbind(self.terms.realm.clone(), binding)).await?;
        Ok(method!(queue::UnbindOk {}))
    }

    fn exchange_target(&self, name: &ShortString) -> Result<Target, Fault> {
        check_not_default(name.as_str())?;
        self.check(Actions::PUB, name.as_str()).map(|()| Target::Exchange(name.as_str().into()))
    }

    /// With no queue and no key, the last queue that was declared is both.
    fn queue_binding(
        &self,
        channel: &Channel,
        [queue, exchange, key]: [&ShortString; 3],
        arguments: &FieldTable,
    ) -> Result<Binding, Fault> {
        let name = self.queue_name(channel, queue)?;
        // A binding lets its exchange's publishers fill the queue.
        let is_own =
            self.find_mailbox(&name, rights::USE)?.is_some_and(|it| it.settings.owner.is_some());
        (!is_own).then(|| self.check(Actions::PUB | Actions::CREATE, &name)).transpose()?;
        let key = if queue.is_empty() && key.is_empty() { &name } else { key.as_str() };
        self.binding(exchange, (key, arguments), Target::Mailbox(name.clone()))
    }

    fn binding(
        &self,
        source: &ShortString,
        (key, table): (&str, &FieldTable),
        target: Target,
    ) -> Result<Binding, Fault> {
        check_not_default(source.as_str())?;
        self.check(Actions::SUB, source.as_str())?;
        Ok(Binding {
            source: source.as_str().into(),
            key: key.into(),
            target,
            condition: arguments::condition(table)?,
        })
    }

    async fn bind(&self, binding: Binding) -> Result<(), Fault> {
        self.provide_built_in(&binding.source).await?;
        self.amend(Amendment::Bind(self.terms.realm.clone(), binding)).await
    }

    async fn provide_built_in(&self, name: &str) -> Result<(), Fault> {
        let is_stored = self.broker.catalog().post.exchange(&self.terms.realm, name).is_some();
        match self.built_in(name).filter(|_| !is_stored) {
            Some(exchange) => self.amend(Amendment::MakeExchange(exchange)).await,
            None => Ok(()),
        }
    }

    async fn amend(&self, amendment: Amendment) -> Result<(), Fault> {
        self.broker.amend(amendment).await.map_err(|error| self.fault_of(error, ""))
    }
}
