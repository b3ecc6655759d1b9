//! The lists that tools ask for. Each is answered before the next request is read, since it can be long.

use std::collections::BTreeMap;
use std::sync::Arc;

use kerolox_broker::{Group, Topic};
use kerolox_runtime::on_helper;
use kerolox_wire::Frame;
use kerolox_wire::body::{self, DataVersion, TopicConfig};
use kerolox_wire::names::{AUTO_CREATE_TOPIC, TRACE_TOPIC};
use serde::Serialize;
use serde_json::json;

use crate::group_settings;
use crate::session::Session;
use kerolox_messaging::Refused;
use kerolox_messaging::attributes;
use kerolox_messaging::describe;

#[derive(Serialize)]
struct TopicDetail {
    #[serde(flatten)]
    config: TopicConfig,
    attributes: BTreeMap<&'static str, String>,
}

impl Session {
    pub fn topic_config(&self, frame: &Frame) -> Result<(), Refused> {
        let topic = self.messaging.topic(frame.fields.text("topic")?)?;
        self.succeed_with(frame.head, &body::encode(&detail(&topic)))
    }

    pub async fn topic_configs(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let topics = Vec::from_iter(self.messaging.broker.catalog().topics().cloned());
        let encode =
            move || table("topicConfigTable", topics.iter().map(|it| (&*it.name, detail(it))));
        self.succeed_with(frame.head, &on_helper(encode).await)
    }

    pub fn group_config(&self, frame: &Frame) -> Result<(), Refused> {
        let name = frame.fields.text("group")?;
        let group =
            self.messaging.broker.catalog().group(name).ok_or_else(|| Refused::no_group(name))?;
        self.succeed_with(frame.head, &body::encode(&group_settings::show(name, &group.settings)))
    }

    pub async fn group_configs(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let groups = self.all_groups();
        let configs = move || {
            table(
                "subscriptionGroupTable",
                groups.iter().map(|(name, it)| (&**name, group_settings::show(name, &it.settings))),
            )
        };
        self.succeed_with(frame.head, &on_helper(configs).await)
    }

    pub fn all_groups(&self) -> Vec<(Arc<str>, Group)> {
        self.messaging
            .broker
            .catalog()
            .groups()
            .map(|(name, group)| (name.clone(), group))
            .collect()
    }

    pub fn system_topics(&self, frame: &Frame) -> Result<(), Refused> {
        let own = self.messaging.settings.system_topics();
        let names =
            Vec::from_iter(own.iter().map(String::as_str).chain([AUTO_CREATE_TOPIC, TRACE_TOPIC]));
        self.succeed_with(frame.head, &body::encode(&json!({ "topicList": names })))
    }

    pub fn groups_of_topic(&self, frame: &Frame) -> Result<(), Refused> {
        let catalog = self.messaging.broker.catalog();
        let names =
            Vec::from_iter(catalog.readers(frame.fields.text("topic")?).map(|(name, _)| name));
        self.succeed_with(frame.head, &body::encode(&json!({ "groupList": names })))
    }

    pub fn topics_of_group(&self, frame: &Frame) -> Result<(), Refused> {
        let catalog = self.messaging.broker.catalog();
        let topics = catalog
            .group_id(frame.fields.text("group")?)
            .into_iter()
            .flat_map(|id| catalog.interests(id));
        let names = Vec::from_iter(topics.filter(|name| catalog.topic(name).is_some()));
        self.succeed_with(frame.head, &body::encode(&json!({ "topicList": names })))
    }
}

fn table<'a>(name: &str, rows: impl Iterator<Item = (&'a str, impl Serialize)>) -> Vec<u8> {
    let start = format!(r#"{{"dataVersion":{},"{name}":"#, json!(DataVersion::default()));
    [start.as_bytes(), &body::encode(&BTreeMap::from_iter(rows)), b"}"].concat()
}

fn detail(topic: &Topic) -> TopicDetail {
    TopicDetail {
        config: describe(&topic.name, topic.settings),
        attributes: attributes::show(&topic.settings),
    }
}
