//! The topics and groups that a request names.

use std::sync::Arc;

use kerolox_broker::{Group, GroupId, Place, Setting, Topic};
use kerolox_wire::Refusal;
use kerolox_wire::body::permission;
use kerolox_wire::names::{self, TOOLS_GROUP};

use crate::{Messaging, Refused};

impl Messaging {
    #[inline]
    pub fn in_force(&self, setting: Setting) -> u64 {
        self.settings.in_force(setting, &self.broker.catalog().overrides)
    }

    /// Whether `brokerPermission` does.
    #[inline]
    pub fn allows_writes(&self) -> bool {
        self.permits(permission::WRITE)
    }

    #[inline]
    fn permits(&self, bit: u32) -> bool {
        self.in_force(Setting::Permission) as u32 & bit != 0
    }

    /// The group, which is created if it is new and the settings allow that.
    pub async fn group(&self, name: &str) -> Result<Group, Refused> {
        if let Some(group) = self.broker.catalog().group(name) {
            return Ok(group);
        }
        names::check_group(name).map_err(Refusal::from)?;
        if self.in_force(Setting::CreatesGroups) != 0 || name == TOOLS_GROUP {
            self.broker.ensure_group(name).await?;
        }
        self.broker.catalog().group(name).ok_or_else(|| Refused::no_group(name))
    }

    /// Like [`Messaging::group`], for one that is about to consume.
    pub async fn consuming_group(&self, name: &str) -> Result<Group, Refused> {
        let group = Some(self.group(name).await?).filter(|group| group.settings.may_consume);
        group.ok_or_else(|| Refused::forbidden(format!("the group {name} may not consume")))
    }

    pub fn group_id(&self, name: &str) -> Result<GroupId, Refused> {
        self.broker.catalog().group_id(name).ok_or_else(|| Refused::no_group(name))
    }

    pub fn topic(&self, name: &str) -> Result<Arc<Topic>, Refused> {
        self.broker.catalog().topic(name).cloned().ok_or_else(|| Refused::no_topic(name))
    }

    pub fn readable_topic(&self, name: &str) -> Result<Arc<Topic>, Refused> {
        let may_read = self.permits(permission::READ);
        let topic = Some(self.topic(name)?).filter(|topic| topic.settings.readable && may_read);
        topic.ok_or_else(|| Refused::forbidden(format!("the topic {name} may not be read")))
    }

    pub fn place(&self, topic: &str, queue_id: u32) -> Result<Place, Refused> {
        let place = self.topic(topic)?.places.get(queue_id as usize).copied();
        place.ok_or_else(|| Refused::no_queue(topic, queue_id))
    }
}
