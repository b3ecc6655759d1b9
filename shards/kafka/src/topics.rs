//! Creating, growing and deleting topics.

use futures_util::future::join_all;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::*;
use kerolox_broker::{Actions, Error, Labels, MAX_QUEUES, Topic, TopicSettings};

use crate::fault::{Code, Fault, Outcome, require, text};
use crate::metadata::id_of;
use crate::requests::Call;
use crate::topic_settings;

impl Call<'_> {
    /// `edit` is tried here first, which is all that a request may want. It refuses with `Error::Invalid`, which is
    /// then given the code `invalid`.
    pub async fn edit_topic(
        &self,
        name: &str,
        (validate_only, invalid): (bool, Code),
        edit: impl Fn(Option<&Topic>) -> Result<(TopicSettings, Labels), Error> + Send + Sync + 'static,
    ) -> Result<TopicSettings, Fault> {
        let broker = &self.messaging.broker;
        let fault = |error| {
            if let Error::Invalid(reason) = error {
                Fault::new(invalid, reason)
            } else {
                error.into()
            }
        };
        let (settings, _) = edit(broker.catalog().topic(name).map(|it| &**it)).map_err(fault)?;
        if !validate_only {
            broker.edit_topic(name, edit).await.map_err(fault)?;
        }
        Ok(settings)
    }

    pub async fn create_topics(&self, request: CreateTopicsRequest) -> CreateTopicsResponse {
        let create = async |asked: &CreatableTopic| {
            let created = self.create(asked, request.validate_only).await;
            let result = CreatableTopicResult::default()
                .with_name(asked.name.clone())
                .with_error_code(created.code())
                .with_error_message(created.reason());
            let Ok((queues, own)) = created else { return result };
            let config = |(name, value, source): (String, String, i8)| {
                CreatableTopicConfigs::default()
                    .with_name(name.into())
                    .with_value(Some(value.into()))
                    .with_config_source(source)
            };
            result
                .with_topic_id(
                    self.messaging
                        .broker
                        .catalog()
                        .topic(&asked.name)
                        .map(|it| id_of(it))
                        .unwrap_or_default(),
                )
                .with_num_partitions(queues as i32)
                .with_replication_factor(1)
                .with_configs(Some(self.with_defaults(own).map(config).collect()))
        };
        CreateTopicsResponse::default()
            .with_topics(join_all(request.topics.iter().map(create)).await)
    }

    async fn create(
        &self,
        asked: &CreatableTopic,
        validate_only: bool,
    ) -> Result<(u32, Labels), Fault> {
        self.check_topic_name(&asked.name, Actions::CREATE)?;
        let queues = match (asked.num_partitions, asked.assignments.len()) {
            (-1, 0) => self.messaging.settings.default_topic_queues,
            (-1, assigned) => assigned as u32,
            (count, _) => count.max(0) as u32,
        };
        require(
            (1..=MAX_QUEUES).contains(&queues),
            Code::InvalidPartitions,
            "a topic has 1 to 16,384 partitions",
        )?;
        let copies = asked
            .assignments
            .iter()
            .map(|it| it.broker_ids.len() as i64)
            .max()
            .unwrap_or(asked.replication_factor.into());
        let reason = "a topic has its broker's replicas, and this broker has none. Ask for a replication factor of 1";
        require(
            copies.abs() == 1 || copies > 1 && self.front.settings.is_replicated,
            Code::InvalidReplicationFactor,
            reason,
        )?;
        let own = asked
            .configs
            .iter()
            .filter_map(|it| Some((it.name.to_string(), it.value.as_ref()?.to_string())));
        let (own, front) = (Labels::from_iter(own), self.front.settings.clone());
        let shown = own.clone();
        self.edit_topic(&asked.name, (validate_only, Code::InvalidConfig), move |old| match old {
            Some(_) => Err(Error::Exists),
            None => topic_settings::apply(TopicSettings::with_queues(queues), own.clone(), &front)
                .map_err(Error::Invalid),
        })
        .await?;
        Ok((queues, shown))
    }

    pub async fn create_partitions(
        &self,
        request: CreatePartitionsRequest,
    ) -> CreatePartitionsResponse {
        let mut results = Vec::new();
        for asked in request.topics {
            let count = asked.count.max(0) as u32;
            let growing = async {
                self.topic(&asked.name, Actions::UPDATE)?;
                let grow = move |old: Option<&Topic>| match old.ok_or(Error::Deleted)? {
                    _ if count > MAX_QUEUES => Err(Error::TooManyQueues),
                    old if count <= old.settings.queues() => Err(Error::Invalid(format!(
                        "the topic has {} partitions already",
                        old.settings.queues()
                    ))),
                    old => Ok((
                        TopicSettings { read_queues: count, write_queues: count, ..old.settings },
                        old.labels.clone(),
                    )),
                };
                self.edit_topic(&asked.name, (request.validate_only, Code::InvalidPartitions), grow)
                    .await
            };
            let grown = growing.await;
            results.push(
                CreatePartitionsTopicResult::default()
                    .with_name(asked.name)
                    .with_error_code(grown.code())
                    .with_error_message(grown.reason()),
            );
        }
        CreatePartitionsResponse::default().with_results(results)
    }

    pub async fn delete_topics(&self, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
        let delete = async |name: &TopicName| {
            let deleting = async {
                self.topic(name, Actions::DELETE)?;
                Ok(self.messaging.broker.delete_topic(name).await?)
            };
            let deleted = deleting.await;
            DeletableTopicResult::default()
                .with_name(Some(text(name)))
                .with_error_code(deleted.code())
                .with_error_message(deleted.reason())
        };
        DeleteTopicsResponse::default()
            .with_responses(join_all(request.topic_names.iter().map(delete)).await)
    }
}
