//! Running a cluster: what the `kerolox` command is built on.

use std::collections::BTreeMap;

use kerolox_wire::body::{self, Acl, BrokerData, ClusterInfo, GroupConfig, TopicConfig, UserInfo};
use kerolox_wire::code::request;
use kerolox_wire::operation::Operation;
use serde::de::DeserializeOwned;

use crate::{Client, Error};

/// One broker process or name server. Names are used as they are given, without the client's namespace, and nothing
/// is tried again.
pub struct Admin {
    client: Client,
    address: String,
}

impl Client {
    pub fn admin(&self, address: &str) -> Admin {
        Admin { client: self.clone(), address: address.to_owned() }
    }

    /// Every broker, from the first name server that answers.
    pub async fn brokers(&self) -> Result<Vec<BrokerData>, Error> {
        let mut answer = Err(Error::Invalid("no name server was given"));
        for address in &self.name_servers.addresses {
            answer = self.admin(address).call(request::GET_BROKER_CLUSTER_INFO, &[], &[]).await;
            if answer.is_ok() {
                break;
            }
        }
        Ok(ClusterInfo::decode(&answer?).map_err(Error::bad_reply)?.brokers)
    }

    /// Takes a topic that has been deleted out of every name server's routes for the cluster.
    pub async fn forget_topic(&self, topic: &str, cluster: &str) -> Result<(), Error> {
        let (fields, mut outcome) = ([("topic", topic), ("clusterName", cluster)], Ok(()));
        for address in &self.name_servers.addresses {
            let told =
                self.admin(address).order(request::DELETE_TOPIC_IN_NAMESRV, &fields, &[]).await;
            // A refusal matters more than a server that is down.
            if told.is_err() && matches!(outcome, Ok(()) | Err(Error::Connect { .. })) {
                outcome = told;
            }
        }
        outcome
    }
}

impl Admin {
    /// Only Kerolox serves these. Each operation says what `T` is.
    pub async fn operate<T: DeserializeOwned>(&self, operation: &Operation) -> Result<T, Error> {
        self.ask(request::OPERATE, &[], &body::encode(operation)).await
    }

    pub async fn topic(&self, name: &str) -> Result<TopicConfig, Error> {
        self.ask(request::GET_TOPIC_CONFIG, &[("topic", name)], &[]).await
    }

    /// `attributes` are changes: `+name=value` or `-name`, joined by commas.
    pub async fn put_topic(&self, topic: &TopicConfig, attributes: &str) -> Result<(), Error> {
        let [read, write, perm] =
            [topic.read_queue_nums, topic.write_queue_nums, topic.perm].map(|it| it.to_string());
        let fields = [
            ("topic", &*topic.topic_name),
            ("defaultTopic", kerolox_wire::names::AUTO_CREATE_TOPIC),
            ("readQueueNums", &read),
            ("writeQueueNums", &write),
            ("perm", &perm),
            ("topicFilterType", "SINGLE_TAG"),
            ("order", "false"),
            ("attributes", attributes),
        ];
        self.order(request::UPDATE_AND_CREATE_TOPIC, &fields, &[]).await
    }

    pub async fn delete_topic(&self, name: &str) -> Result<(), Error> {
        self.order(request::DELETE_TOPIC_IN_BROKER, &[("topic", name)], &[]).await
    }

    pub async fn group(&self, name: &str) -> Result<GroupConfig, Error> {
        self.ask(request::GET_SUBSCRIPTIONGROUP_CONFIG, &[("group", name)], &[]).await
    }

    pub async fn put_group(&self, group: &GroupConfig) -> Result<(), Error> {
        self.order(request::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, &[], &body::encode(group)).await
    }

    /// With its offsets.
    pub async fn delete_group(&self, name: &str) -> Result<(), Error> {
        self.order(
            request::DELETE_SUBSCRIPTIONGROUP,
            &[("groupName", name), ("cleanOffset", "true")],
            &[],
        )
        .await
    }

    pub async fn users(&self) -> Result<Vec<UserInfo>, Error> {
        self.ask(request::AUTH_LIST_USER, &[], &[]).await
    }

    /// An update leaves what is `None` as it is.
    pub async fn put_user(&self, user: &UserInfo, is_new: bool) -> Result<(), Error> {
        let code = if is_new { request::AUTH_CREATE_USER } else { request::AUTH_UPDATE_USER };
        self.order(code, &[("username", &user.username)], &body::encode(user)).await
    }

    pub async fn delete_user(&self, name: &str) -> Result<(), Error> {
        self.order(request::AUTH_DELETE_USER, &[("username", name)], &[]).await
    }

    pub async fn rules(&self) -> Result<Vec<Acl>, Error> {
        self.ask(request::AUTH_LIST_ACL, &[], &[]).await
    }

    /// Each takes the place of any for the same resource.
    pub async fn put_rules(&self, acl: &Acl) -> Result<(), Error> {
        self.order(request::AUTH_CREATE_ACL, &[("subject", &acl.subject)], &body::encode(acl)).await
    }

    /// A user's for one resource, or for all.
    pub async fn delete_rules(&self, user: &str, resource: Option<&str>) -> Result<(), Error> {
        let fields =
            [("subject", &*Acl::subject_of(user)), ("resource", resource.unwrap_or_default())];
        self.order(request::AUTH_DELETE_ACL, &fields, &[]).await
    }

    pub async fn settings(&self) -> Result<BTreeMap<String, String>, Error> {
        let text = self.call(request::GET_BROKER_CONFIG, &[], &[]).await?;
        let text = String::from_utf8_lossy(&text);
        Ok(text
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(key, it)| (key.into(), it.into()))
            .collect())
    }

    /// Each is `key=value`.
    pub async fn change_settings(&self, settings: &[String]) -> Result<(), Error> {
        self.order(request::UPDATE_BROKER_CONFIG, &[], settings.join("\n").as_bytes()).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        code: i32,
        fields: &[(&'static str, &str)],
        body: &[u8],
    ) -> Result<T, Error> {
        body::decode(&self.call(code, fields, body).await?).map_err(Error::bad_reply)
    }

    /// Any request whose reply has nothing to read.
    pub async fn order(
        &self,
        code: i32,
        fields: &[(&'static str, &str)],
        body: &[u8],
    ) -> Result<(), Error> {
        self.call(code, fields, body).await.map(drop)
    }

    async fn call(
        &self,
        code: i32,
        fields: &[(&'static str, &str)],
        body: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let reply = self.client.pool.call(&self.address, code, |frame| {
            fields.iter().fold(frame, |frame, (key, value)| frame.text(key, value)).finish(body)
        });
        reply.await?.success(|reply| Ok(reply.body.to_vec()))
    }
}
