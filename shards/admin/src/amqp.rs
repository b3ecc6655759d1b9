//! AMQP's queues and exchanges, which the broker calls mailboxes and exchanges in realms.

use std::sync::Arc;

use kerolox_broker::post::{self, Mailbox, Target, rights_name};
use kerolox_broker::{Actions, Caller, Denied, Depth, Error, Kind, Proviso};
use kerolox_runtime::{next_moment, on_helper};
use kerolox_wire::operation::{
    AmqpListing, AmqpName, AmqpQueue, AmqpQueueRow, Binding, Dropped, Exchange, ExchangeRow, Page,
};

use crate::listing::{contains, first_by};
use crate::{Failure, Operator, READ, bindings};

/// What may know that one exists, as for a topic.
const SEE: Actions = READ.or(Actions::LIST).or(Actions::PUB);
/// Of exchanges and their bindings together.
const COUNTED_PER_TURN: u64 = 16_384;

/// A realm, and a name in it.
pub type Key<T> = fn(&T) -> (&str, &str);

pub fn check(caller: &Caller, actions: Actions, id: &AmqpName) -> Result<(), Denied> {
    caller.check(actions, Kind::Topic, &rights_name(&id.vhost, &id.name))
}

pub fn may_see(caller: &Caller, realm: &str, name: &str) -> bool {
    caller.user().is_none() || caller.may(SEE, Kind::Topic, &rights_name(realm, name))
}

impl Operator {
    pub(crate) async fn queue_page(
        &self,
        caller: &Caller,
        listing: AmqpListing,
    ) -> Result<Page<AmqpQueueRow>, Failure> {
        let all = Vec::from_iter(self.broker.catalog().post.mailboxes().cloned());
        let Page { rows, total } = choose(all, |it| (&it.realm, &it.name), caller, listing).await;
        let depths = self.broker.depths(&rows).await?;
        let rows = rows.iter().zip(depths).map(|(it, depth)| queue_row(it, depth)).collect();
        Ok(Page { rows, total })
    }

    pub(crate) async fn describe_queue(
        &self,
        caller: &Caller,
        id: &AmqpName,
    ) -> Result<AmqpQueue, Failure> {
        let mailbox = self.mailbox(id)?;
        let target = Target::Mailbox(mailbox.name.clone());
        let incoming = self.bindings_to(caller, &mailbox.realm, &target).await;
        Ok(AmqpQueue { summary: queue_row(&mailbox, self.broker.depth(&mailbox).await?), incoming })
    }

    pub(crate) async fn purge_queue(
        &self,
        caller: &Caller,
        id: &AmqpName,
    ) -> Result<Dropped, Failure> {
        let mailbox = self.changeable_mailbox(caller, id)?;
        match self.broker.purge(&mailbox).await {
            Err(Error::Deleted) => Err(missing("queue", id)),
            purged => Ok(Dropped { messages: purged? }),
        }
    }

    pub(crate) async fn delete_queue(
        &self,
        caller: &Caller,
        id: &AmqpName,
    ) -> Result<Dropped, Failure> {
        let mailbox = self.changeable_mailbox(caller, id)?;
        let depth = self.broker.delete_mailbox(&mailbox, Proviso::default()).await?;
        Ok(Dropped { messages: depth.ready + depth.unacknowledged })
    }

    pub(crate) async fn exchange_page(
        &self,
        caller: &Caller,
        listing: AmqpListing,
    ) -> Page<ExchangeRow> {
        let all = Vec::from_iter(self.broker.catalog().post.exchanges().cloned());
        let page = choose(all, |it| (&it.realm, &it.name), caller, listing).await;
        let mut rows = Vec::new();
        self.visit_exchanges(&page.rows, |it, bindings| rows.push(exchange_row(it, bindings)))
            .await;
        Page { rows, total: page.total }
    }

    pub(crate) async fn describe_exchange(
        &self,
        caller: &Caller,
        id: &AmqpName,
    ) -> Result<Exchange, Failure> {
        let (exchange, first, total) = {
            let post = &self.broker.catalog().post;
            let found = post.exchange(&id.vhost, &id.name);
            let exchange = found.ok_or_else(|| missing("exchange", id))?.clone();
            let (first, total) =
                (bindings::first(post.bindings(&exchange)), post.binding_count(&exchange) as u64);
            (exchange, first, total)
        };
        let rows = bindings::rows(caller, &exchange.realm, first).await;
        let target = Target::Exchange(exchange.name.clone());
        Ok(Exchange {
            summary: exchange_row(&exchange, total),
            outgoing: Page { rows, total },
            incoming: self.bindings_to(caller, &exchange.realm, &target).await,
        })
    }

    /// Shows `visit` each exchange with the number of its bindings.
    pub(crate) async fn visit_exchanges<'a>(
        &self,
        exchanges: &'a [Arc<post::Exchange>],
        mut visit: impl FnMut(&'a post::Exchange, u64),
    ) {
        /// What looking one up costs, in bindings.
        const LOOK_UP: u64 = 8;
        let mut counted = 0;
        for exchange in exchanges {
            if counted >= COUNTED_PER_TURN {
                counted = 0;
                next_moment().await;
            }
            let bindings = self.broker.catalog().post.binding_count(exchange) as u64;
            counted += LOOK_UP + bindings;
            visit(exchange, bindings);
        }
    }

    async fn bindings_to(
        &self,
        caller: &Caller,
        realm: &Arc<str>,
        target: &Target,
    ) -> Page<Binding> {
        let (first, total) = {
            let post = &self.broker.catalog().post;
            let all = post.bindings_to(realm, target);
            let total = all.len() as u64;
            (bindings::first(all), total)
        };
        Page { rows: bindings::rows(caller, realm, first).await, total }
    }

    fn mailbox(&self, id: &AmqpName) -> Result<Arc<Mailbox>, Failure> {
        let found = self.broker.catalog().post.mailbox(&id.vhost, &id.name).cloned();
        found.ok_or_else(|| missing("queue", id))
    }

    fn changeable_mailbox(&self, caller: &Caller, id: &AmqpName) -> Result<Arc<Mailbox>, Failure> {
        let mailbox = self.mailbox(id)?;
        // Over AMQP, the right to consume gives no hold on another connection's exclusive queue.
        if mailbox.settings.owner.is_some() {
            check(caller, Actions::DELETE, id)?;
        }
        // A purge would wait until there are writes again, and then drop what has come since.
        self.broker.check_writable()?;
        Ok(mailbox)
    }
}

/// One page of those that the caller may see. The rest are freed on the helper too.
async fn choose<T: Send + Sync + 'static>(
    mut all: Vec<Arc<T>>,
    key: Key<T>,
    caller: &Caller,
    AmqpListing { vhost, filter, after, skip, limit }: AmqpListing,
) -> Page<Arc<T>> {
    let caller = caller.clone();
    on_helper(move || {
        all.retain(|it| {
            let (realm, name) = key(it);
            vhost.as_ref().is_none_or(|vhost| vhost == realm)
                && after.as_ref().is_none_or(|after| (realm, name) > (&after.vhost, &after.name))
                && contains(name, &filter)
                && may_see(&caller, realm, name)
        });
        let total = all.len() as u64;
        Page { rows: first_by(all, |one, other| key(one).cmp(&key(other)), skip, limit), total }
    })
    .await
}

fn missing(kind: &str, AmqpName { vhost, name }: &AmqpName) -> Failure {
    Failure::NotFound(format!("the {kind} {name} does not exist in the vhost {vhost}"))
}

fn queue_row(Mailbox { realm, name, settings, .. }: &Mailbox, depth: Depth) -> AmqpQueueRow {
    AmqpQueueRow {
        id: AmqpName { vhost: realm.to_string(), name: name.to_string() },
        is_durable: settings.is_durable,
        is_exclusive: settings.owner.is_some(),
        is_auto_delete: settings.goes_with_last_consumer,
        arguments: settings.labels.clone(),
        ready: depth.ready,
        unacknowledged: depth.unacknowledged,
        consumers: depth.consumers,
        stored_bytes: depth.stored_bytes,
    }
}

fn exchange_row(exchange: &post::Exchange, bindings: u64) -> ExchangeRow {
    ExchangeRow {
        id: AmqpName { vhost: exchange.realm.to_string(), name: exchange.name.to_string() },
        kind: exchange.matching.name().into(),
        is_durable: exchange.is_durable,
        is_auto_delete: exchange.goes_with_last_binding,
        is_internal: exchange.is_internal,
        alternate: exchange.alternate.as_deref().map(Into::into),
        topic: exchange.topic.as_deref().map(Into::into),
        bindings,
    }
}
