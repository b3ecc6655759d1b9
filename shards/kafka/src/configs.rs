//! Showing and changing settings. The broker's cannot be changed here.

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::*;
use kerolox_broker::{Actions, Error, GroupSettings, Labels, Setting};

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::listings::LOOK;
use crate::metadata::DESCRIBE;
use crate::requests::Call;
use crate::{shares, topic_settings};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP: i8 = 32;
/// Where a value is from.
const OF_TOPIC: i8 = 1;
const OF_BROKER: i8 = 4;
const BY_DEFAULT: i8 = 5;
const OF_GROUP: i8 = 8;
/// What to do with one.
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// A name, what to do, and a value.
type Alteration = (String, i8, Option<String>);

/// Each of the two requests that alter settings has its own type for it, with the same fields.
macro_rules! resource_response {
    ($module:ident, $resource:expr, $outcome:expr) => {
        $module::AlterConfigsResourceResponse::default()
            .with_resource_type($resource.0)
            .with_resource_name($resource.1)
            .with_error_code($outcome.code())
            .with_error_message($outcome.reason())
    };
}

impl Call<'_> {
    /// Each with its value, and where that is from.
    pub fn with_defaults(&self, own: Labels) -> impl Iterator<Item = (String, String, i8)> {
        let mut defaults = topic_settings::defaults(&self.messaging, &self.front.settings);
        defaults.retain(|name, _| !own.contains_key(name));
        let from = |source| move |(name, value)| (name, value, source);
        own.into_iter().map(from(OF_TOPIC)).chain(defaults.into_iter().map(from(BY_DEFAULT)))
    }

    pub async fn describe_configs(
        &self,
        request: DescribeConfigsRequest,
    ) -> DescribeConfigsResponse {
        let mut seen = BTreeSet::new();
        let asked = request
            .resources
            .iter()
            .filter(|it| seen.insert((it.resource_type, &it.resource_name)));
        let results = asked.map(|asked| {
            let all = self.configs_of(asked.resource_type, &asked.resource_name);
            let keys = asked.configuration_keys.as_deref().unwrap_or_default();
            let wanted = all
                .iter()
                .flatten()
                .filter(|(name, ..)| keys.is_empty() || keys.iter().any(|key| **key == **name));
            let configs = wanted.map(|(name, value, source)| {
                let synonym = DescribeConfigsSynonym::default()
                    .with_name(text(name))
                    .with_value(Some(text(value)))
                    .with_source(*source);
                DescribeConfigsResourceResult::default()
                    .with_name(text(name))
                    .with_value(Some(text(value)))
                    .with_config_source(*source)
                    .with_read_only(asked.resource_type == BROKER)
                    .with_synonyms(
                        request.include_synonyms.then_some(synonym).into_iter().collect(),
                    )
                    .with_documentation(None)
            });
            DescribeConfigsResult::default()
                .with_error_code(all.code())
                .with_error_message(all.reason())
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_configs(configs.collect())
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }

    fn configs_of(&self, kind: i8, name: &str) -> Result<Vec<(String, String, i8)>, Fault> {
        if kind == TOPIC {
            return Ok(self
                .with_defaults(topic_settings::own(&*self.topic(name, DESCRIBE)?))
                .collect());
        }
        if kind == GROUP {
            let own = self.known_group(name, LOOK)?.map(|it| it.settings).unwrap_or_default();
            let all = shares::settings::of(&own)
                .into_iter()
                .zip(shares::settings::of(&GroupSettings::default()));
            let source = |is_default| if is_default { BY_DEFAULT } else { OF_GROUP };
            return Ok(all
                .map(|((name, value), (_, usual))| {
                    (name.to_owned(), value.clone(), source(value == usual))
                })
                .collect());
        }
        require(
            kind == BROKER,
            Code::InvalidRequest,
            "only topics, groups and the broker have settings",
        )?;
        let messaging = &self.messaging;
        let all = [
            ("num.partitions", messaging.settings.default_topic_queues.to_string()),
            (
                "auto.create.topics.enable",
                (messaging.in_force(Setting::CreatesTopics) != 0).to_string(),
            ),
            ("message.max.bytes", messaging.settings.max_message_bytes.to_string()),
            ("default.replication.factor", "1".to_owned()),
        ];
        // With no name, it asks for those that have been changed for the whole cluster.
        Ok(all
            .into_iter()
            .filter(|_| !name.is_empty())
            .map(|(name, value)| (name.to_owned(), value, OF_BROKER))
            .collect())
    }

    pub async fn replace_configs(&self, request: AlterConfigsRequest) -> AlterConfigsResponse {
        use alter_configs_request::AlterableConfig;
        let set = |it: &AlterableConfig| {
            Some((it.name.to_string(), SET, Some(it.value.as_ref()?.to_string())))
        };
        let mut responses = Vec::new();
        for asked in request.resources {
            let resource = (asked.resource_type, asked.resource_name);
            let all = (false, asked.configs.iter().filter_map(set).collect());
            let altered = self.alter((resource.0, &resource.1), all, request.validate_only).await;
            responses.push(resource_response!(alter_configs_response, resource, altered));
        }
        AlterConfigsResponse::default().with_responses(responses)
    }

    pub async fn alter_configs(
        &self,
        request: IncrementalAlterConfigsRequest,
    ) -> IncrementalAlterConfigsResponse {
        use incremental_alter_configs_request::AlterableConfig;
        let alteration = |it: &AlterableConfig| {
            (it.name.to_string(), it.config_operation, it.value.as_deref().map(str::to_owned))
        };
        let mut responses = Vec::new();
        for asked in request.resources {
            let resource = (asked.resource_type, asked.resource_name);
            let all = (true, asked.configs.iter().map(alteration).collect());
            let altered = self.alter((resource.0, &resource.1), all, request.validate_only).await;
            responses.push(resource_response!(
                incremental_alter_configs_response,
                resource,
                altered
            ));
        }
        IncrementalAlterConfigsResponse::default().with_responses(responses)
    }

    async fn alter(
        &self,
        (kind, name): (i8, &str),
        (keeps_others, alterations): (bool, Vec<Alteration>),
        validate_only: bool,
    ) -> Result<(), Fault> {
        if kind == GROUP {
            return self.alter_group(name, (keeps_others, alterations), validate_only).await;
        }
        require(
            kind == TOPIC,
            Code::InvalidRequest,
            "the broker's settings are in its configuration file",
        )?;
        require(
            alterations.len() <= 256,
            Code::InvalidConfig,
            "that is more settings than there are",
        )?;
        self.topic(name, Actions::UPDATE)?;
        let (front, defaults) = (
            self.front.settings.clone(),
            topic_settings::defaults(&self.messaging, &self.front.settings),
        );
        self.edit_topic(name, (validate_only, Code::InvalidConfig), move |old| {
            let old = old.ok_or(Error::Deleted)?;
            let mut own = if keeps_others { topic_settings::own(old) } else { Labels::new() };
            for (name, operation, value) in &alterations {
                let old =
                    own.remove(name).or_else(|| defaults.get(name).cloned()).unwrap_or_default();
                own.extend(
                    altered(&old, *operation, value.as_deref())?.map(|value| (name.clone(), value)),
                );
            }
            topic_settings::apply(old.settings, own, &front).map_err(Error::Invalid)
        })
        .await
        .map(drop)
    }

    /// It is created if it is new.
    async fn alter_group(
        &self,
        name: &str,
        (keeps_others, alterations): (bool, Vec<Alteration>),
        validate_only: bool,
    ) -> Result<(), Fault> {
        let mut settings =
            self.known_group(name, Actions::UPDATE)?.map(|it| it.settings).unwrap_or_default();
        let defaults = shares::settings::of(&GroupSettings::default());
        let resets = defaults
            .iter()
            .filter(|_| !keeps_others)
            .map(|(name, _)| (name.to_string(), DELETE, None));
        for (name, operation, value) in resets.chain(alterations) {
            let usual = || defaults.iter().find(|it| it.0 == name).map(|it| it.1.clone());
            let value =
                altered("", operation, value.as_deref())?.or_else(usual).unwrap_or_default();
            shares::settings::set(&mut settings, &name, &value)
                .map_err(|it| Fault::new(Code::InvalidConfig, it))?;
        }
        if !validate_only {
            self.messaging.broker.put_group(name, settings).await?;
        }
        Ok(())
    }
}

fn altered(old: &str, operation: i8, value: Option<&str>) -> Result<Option<String>, Error> {
    let items = |list| str::split(list, ',').map(str::trim).filter(|it| !it.is_empty());
    Ok(match (operation, value) {
        (DELETE, _) => None,
        (SET, Some(value)) => Some(value.to_owned()),
        (APPEND | SUBTRACT, Some(value)) => {
            let named = BTreeSet::from_iter(items(value));
            let (others, added) = (
                items(old).filter(|it| !named.contains(it)),
                named.iter().copied().filter(|_| operation == APPEND),
            );
            Some(Vec::from_iter(others.chain(added)).join(","))
        }
        _ => {
            return Err(Error::Invalid(
                "a change has no value, or is of an unknown kind".to_owned(),
            ));
        }
    })
}
