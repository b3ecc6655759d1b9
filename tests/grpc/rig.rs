//! A broker, and the ways to look at it.

use std::process::Command;

use anyhow::Result;
pub use kerolox_harness::side_by_side;
use kerolox_harness::{Server, eventually, run};
use kerolox_loadgen::grpc::{Channel, check, message};
use kerolox_proto::SendResultEntry;
use serde_json::Value;

use crate::agent::{Access, Seen};

pub const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");

/// What the threads of a test share of a [`Server`].
#[derive(Clone)]
pub struct Site {
    pub name_server: String,
    pub http: String,
    pub access: Access,
}

impl Site {
    pub fn of(server: &Server) -> Self {
        Self {
            name_server: server.ports.name_server_address(),
            http: server.ports.http_address(),
            access: Access { endpoints: server.ports.grpc_address(), user: None, secret: None },
        }
    }

    pub fn as_user(&self, user: &str, secret: &str) -> Self {
        let (user, secret) = (Some(user.to_owned()), Some(secret.to_owned()));
        Self { access: Access { user, secret, ..self.access.clone() }, ..self.clone() }
    }

    /// The `kerolox` command. Its arguments are split at spaces.
    pub fn run(&self, arguments: &str) -> Result<String> {
        let mut command = Command::new(KEROLOX);
        command.args(arguments.split(' ')).env("NAMESRV_ADDR", &self.name_server);
        command.envs(self.access.user.iter().map(|user| ("KEROLOX_USER", user)));
        run(command.envs(self.access.secret.iter().map(|secret| ("KEROLOX_SECRET", secret))))
    }

    pub fn create_topic(&self, topic: &str, queues: u32) -> Result<()> {
        self.run(&format!("topic create {topic} --queues {queues}")).map(drop)
    }

    /// On the first broker that has it.
    pub fn group(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.run(&format!("group show {name} --json"))?)?[0]
            .take())
    }

    pub fn wait_until_finished(&self, group: &str) -> Result<()> {
        eventually(&format!("{group} has no lag"), || Ok(self.group(group)?["lag"] == 0))
    }

    pub async fn channel(&self) -> Result<Channel> {
        Channel::connect(self.access.endpoints.parse()?).await
    }
}

pub fn started(settings: &[&str]) -> Result<(Server, Site)> {
    let server = Server::started(&[KEROLOX], &[&["cores=2"], settings].concat())?;
    let site = Site::of(&server);
    Ok((server, site))
}

pub async fn send(
    channel: &Channel,
    topic: &str,
    body: impl Into<Vec<u8>>,
) -> Result<SendResultEntry> {
    let mut response = channel.send(vec![message(topic, body.into().into())]).await?;
    check(&response.status).map(|()| response.entries.remove(0))
}

/// Sorted.
pub fn bodies(messages: &[Seen]) -> Vec<&str> {
    let mut bodies = Vec::from_iter(messages.iter().map(|it| &*it.draft.body));
    bodies.sort();
    bodies
}
