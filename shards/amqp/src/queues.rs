//! Declaring, purging and deleting queues.

use std::sync::Arc;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::queue::{Declare, Delete, Purge};
use amq_protocol::types::ShortString;
use kerolox_broker::post::{Amendment, Mailbox, MailboxSettings, Mishap};
use kerolox_broker::{Actions, Error, Kind, Proviso};

use crate::arguments::{self, check_same};
use crate::channel::Channel;
use crate::fault::{Code, Fault, require};
use crate::frames::method;
use crate::session::Session;
use crate::{replies, rights};

fn count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl Session {
    pub fn describe(&self, kind: &str, name: &str) -> String {
        format!("{kind} '{name}' in vhost '{}'", self.terms.realm)
    }

    pub fn missing(&self, kind: &str, name: &str) -> Fault {
        Fault::new(Code::NotFound, format_args!("no {}", self.describe(kind, name)))
    }

    /// In RabbitMQ's words. `name` is that of the queue that was asked about.
    pub fn fault_of(&self, error: Error, name: &str) -> Fault {
        let of = |code, kind, name: &str, what| {
            Fault::new(code, format_args!("{} {what}", self.describe(kind, name)))
        };
        match error {
            Error::Deleted => self.missing("queue", name),
            Error::Mishap(Mishap::NoMailbox(name)) => self.missing("queue", &name),
            Error::Mishap(Mishap::NoExchange(name)) => self.missing("exchange", &name),
            Error::Mishap(Mishap::Bound(name)) => {
                of(Code::PreconditionFailed, "exchange", &name, "in use")
            }
            Error::Mishap(Mishap::Taken(name)) => {
                of(Code::AccessRefused, "queue", &name, "in exclusive use")
            }
            Error::Mishap(Mishap::InUse(name)) => {
                of(Code::PreconditionFailed, "queue", &name, "in use")
            }
            Error::Mishap(Mishap::NotEmpty(name)) => {
                of(Code::PreconditionFailed, "queue", &name, "not empty")
            }
            error => error.into(),
        }
    }

    pub fn queue_name(&self, channel: &Channel, name: &ShortString) -> Result<Arc<str>, Fault> {
        let name = if name.is_empty() {
            channel.last_queue.borrow().clone()
        } else {
            Some(name.as_str().into())
        };
        name.ok_or_else(|| Fault::new(Code::NotFound, "no previously declared queue"))
    }

    /// One that exists, and that this connection may use like that.
    pub fn mailbox(
        &self,
        channel: &Channel,
        name: &ShortString,
        actions: Actions,
    ) -> Result<Arc<Mailbox>, Fault> {
        let name = self.queue_name(channel, name)?;
        self.find_mailbox(&name, actions)?.ok_or_else(|| self.missing("queue", &name))
    }

    pub fn find_mailbox(
        &self,
        name: &str,
        actions: Actions,
    ) -> Result<Option<Arc<Mailbox>>, Fault> {
        self.check(actions, name)?;
        let mailbox = self.broker.catalog().post.mailbox(&self.terms.realm, name).cloned();
        let is_anothers =
            mailbox.as_ref().is_some_and(|it| it.settings.owner.is_some_and(|id| id != self.id));
        if is_anothers { Err(self.locked(name)) } else { Ok(mailbox) }
    }

    fn locked(&self, name: &str) -> Fault {
        Fault::new(
            Code::ResourceLocked,
            format_args!(
                "cannot obtain exclusive access to locked {}",
                self.describe("queue", name)
            ),
        )
    }

    pub async fn declare_queue(
        &self,
        channel: &Channel,
        request: &Declare,
    ) -> Result<AMQPClass, Fault> {
        let asked = request.queue.as_str();
        if asked == replies::QUEUE || replies::Address::parse(asked).is_some() {
            return Ok(method!(queue::DeclareOk {
                queue: asked.into(),
                message_count: 0,
                consumer_count: 1
            }));
        }
        let name: Arc<str> = match asked {
            "" if !request.passive => format!("amq.gen-{:032x}", crate::random()).into(),
            _ => asked.into(),
        };
        let subject = self.describe("queue", &name);
        let wanted = (!request.passive).then(|| {
            arguments::mailbox_settings(request, [&self.terms.realm, &name, &subject], self.id)
        });
        let wanted = wanted.transpose()?;
        // Again whenever another connection deletes it meanwhile.
        let depth = loop {
            let mailbox = match (self.find_mailbox(&name, rights::USE)?, &wanted) {
                (Some(mailbox), _) => mailbox,
                (None, None) => return Err(self.missing("queue", &name)),
                (None, Some(settings)) => {
                    let reason =
                        format_args!("queue name '{name}' contains reserved prefix 'amq.*'");
                    require(!asked.starts_with("amq."), Code::AccessRefused, reason)?;
                    self.make_mailbox(&name, settings).await?;
                    continue;
                }
            };
            wanted
                .iter()
                .try_for_each(|wanted| self.check_equivalent(wanted, &mailbox, &subject))?;
            match self.broker.visit(&mailbox).await {
                Err(Error::Deleted) => kerolox_runtime::next_moment().await,
                depth => break depth?,
            }
        };
        let (queue, message_count, consumer_count) =
            (ShortString::from(&*name), count(depth.ready), count(depth.consumers));
        channel.last_queue.replace(Some(name));
        Ok(method!(queue::DeclareOk { queue, message_count, consumer_count }))
    }

    async fn make_mailbox(&self, name: &Arc<str>, settings: &MailboxSettings) -> Result<(), Fault> {
        if let Some(exchange) = &settings.dead_letter_exchange {
            self.check(Actions::SUB, name)?;
            self.check_sending(exchange, settings.dead_letter_key.as_deref())?;
        }
        if let Some((topic, group)) = &settings.source {
            self.check_right(Actions::SUB, Kind::Topic, topic)?;
            self.check_right(Actions::SUB, Kind::Group, group)?;
            self.check_topic(topic)?;
            self.front.messaging.consuming_group(group).await?;
        }
        let (realm, settings) = (self.terms.realm.clone(), Box::new(settings.clone()));
        self.broker.amend(Amendment::MakeMailbox { realm, name: name.clone(), settings }).await?;
        let (post, mut owned) = (&self.broker.catalog().post, self.owned.borrow_mut());
        if owned.len() == owned.capacity() {
            owned.retain(|mailbox| post.has(mailbox));
        }
        owned.extend(
            post.mailbox(&self.terms.realm, name)
                .filter(|it| it.settings.owner == Some(self.id))
                .cloned(),
        );
        Ok(())
    }

    /// That a bridge may lead to it.
    pub fn check_topic(&self, name: &str) -> Result<(), Fault> {
        let settings = &self.front.messaging.settings;
        let is_internal =
            kerolox_wire::names::is_internal(name, &settings.cluster, &settings.broker_name);
        let exists = !is_internal && self.broker.catalog().topic(name).is_some();
        require(
            exists,
            Code::NotFound,
            format_args!("no topic '{name}'; make it with `kerolox topic create`"),
        )
    }

    fn check_equivalent(
        &self,
        wanted: &MailboxSettings,
        mailbox: &Mailbox,
        subject: &str,
    ) -> Result<(), Fault> {
        let both = [wanted, &mailbox.settings];
        if wanted.owner != mailbox.settings.owner {
            return Err(self.locked(&mailbox.name));
        }
        check_same("durable", subject, both.map(|it| it.owner.is_none().then_some(it.is_durable)))?;
        check_same("auto_delete", subject, both.map(|it| Some(it.goes_with_last_consumer)))?;
        let mut names = both.into_iter().flat_map(|it| it.labels.keys());
        names.try_for_each(|name| check_same(name, subject, both.map(|it| it.labels.get(name))))
    }

    pub async fn purge(&self, channel: &Channel, request: &Purge) -> Result<AMQPClass, Fault> {
        let mailbox = self.mailbox(channel, &request.queue, Actions::SUB)?;
        let dropped = self
            .broker
            .purge(&mailbox)
            .await
            .map_err(|error| self.fault_of(error, &mailbox.name))?;
        Ok(method!(queue::PurgeOk { message_count: count(dropped) }))
    }

    pub async fn delete_queue(
        &self,
        channel: &Channel,
        request: &Delete,
    ) -> Result<AMQPClass, Fault> {
        let (name, mut message_count) = (self.queue_name(channel, &request.queue)?, 0);
        if let Some(mailbox) = self.find_mailbox(&name, Actions::SUB | Actions::DELETE)? {
            let proviso = Proviso { if_unused: request.if_unused, if_empty: request.if_empty };
            let deleted = self.broker.delete_mailbox(&mailbox, proviso).await;
            message_count = count(deleted.map_err(|error| self.fault_of(error, &name))?.ready);
        }
        Ok(method!(queue::DeleteOk { message_count }))
    }
}
