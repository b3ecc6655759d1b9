//! Creating, changing and deleting topics and groups.

use std::rc::Rc;

use kerolox_broker::TopicSettings;
use kerolox_wire::body::{GroupConfig, permission};
use kerolox_wire::code::response;
use kerolox_wire::names::{self, AUTO_CREATE_TOPIC};
use kerolox_wire::{FieldError, Frame, Refusal};

use crate::session::Session;
use crate::{group_settings, json};
use kerolox_messaging::Refused;
use kerolox_messaging::attributes;

impl Session {
    pub async fn put_topic(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields, name) = (frame.head, frame.fields, changeable_topic(frame)?);
        // One that a Kafka client has made may have a name that RocketMQ cannot spell.
        if self.messaging.topic(&name).is_err() {
            names::check_topic(&name).map_err(Refusal::from)?;
        }
        let perm: u32 = fields.value("perm")?;
        if perm > permission::READ | permission::WRITE | permission::INHERIT {
            return Err(FieldError::Invalid("perm").into());
        }
        let old = self
            .messaging
            .topic(&name)
            .map_or(attributes::new_topic(&name, 0), |topic| topic.settings);
        let settings = TopicSettings {
            read_queues: fields.value("readQueueNums")?,
            write_queues: fields.value("writeQueueNums")?,
            readable: perm & permission::READ != 0,
            writable: perm & permission::WRITE != 0,
            template: perm & permission::INHERIT != 0,
            ..attributes::apply(old, fields.optional_text("attributes")?.unwrap_or_default())?
        };
        // One at a time, since each can be far larger than its request.
        self.messaging.broker.put_topic(&name, settings).await?;
        self.later(head, async move |session| {
            // Callers look the route up next.
            session.messaging.registrar.flush().await;
            session.succeed(head)
        })
    }

    pub fn delete_topic(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, name) = (frame.head, changeable_topic(frame)?);
        self.later(head, async move |session| {
            session.messaging.broker.delete_topic(&name).await?;
            // Callers delete the route next, and a registration still on its way would restore it.
            session.messaging.registrar.flush().await;
            session.succeed(head)
        })
    }

    pub fn put_group(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, config) = (frame.head, json::decode::<GroupConfig>(frame)?);
        names::check_group(&config.group_name).map_err(Refusal::from)?;
        let old = self.messaging.broker.catalog().group(&config.group_name).map(|it| it.settings);
        let settings = group_settings::of(&config, old.unwrap_or_default())?;
        self.later(head, async move |session| {
            session.messaging.broker.put_group(&config.group_name, settings).await?;
            session.succeed(head)
        })
    }

    pub fn delete_group(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, name) = (frame.head, frame.fields.text("groupName")?.to_owned());
        // Java 4 and 5 have different names for it.
        let keep_offsets = ["removeOffset", "cleanOffset"]
            .iter()
            .all(|key| frame.fields.get(key) != Some(b"true"));
        self.later(head, async move |session| {
            session.messaging.broker.delete_group(&name, keep_offsets).await?;
            session.succeed(head)
        })
    }
}

fn changeable_topic(frame: &Frame) -> Result<String, Refused> {
    let name = frame.fields.text("topic")?;
    if name == AUTO_CREATE_TOPIC {
        let remark = format!("{name} follows autoCreateTopicEnable and defaultTopicQueueNums");
        return Err(Refused::new(response::INVALID_PARAMETER, remark));
    }
    Ok(name.to_owned())
}
