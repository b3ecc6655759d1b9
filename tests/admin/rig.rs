//! A broker with users, and the ways to talk to it as one.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use kerolox_harness::{RawClient, Reply, Server};
use kerolox_wire::signature::Credentials;
use serde_json::Value;

use crate::KEROLOX;

pub const ROOT: &str = "root";
pub const GUARDED: [&str; 2] = [
    "authenticationEnabled=true",
    r#"initAuthenticationUser={"username":"root","password":"root's secret"}"#,
];

pub fn secret_of(user: &str) -> String {
    format!("{user}'s secret")
}

pub fn guarded(settings: &[&str]) -> Result<Server> {
    Server::started(&[KEROLOX], &[&GUARDED[..], &["cores=2"], settings].concat())
}

/// The `kerolox` command, as one user.
pub struct Tool {
    name_server: String,
    user: &'static str,
}

impl Tool {
    pub fn new(server: &Server, user: &'static str) -> Self {
        Self { name_server: server.ports.name_server_address(), user }
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(KEROLOX);
        command
            .args(arguments.split(' '))
            .env("NAMESRV_ADDR", &self.name_server)
            .stdin(Stdio::null());
        command.env("KEROLOX_USER", self.user).env("KEROLOX_SECRET", secret_of(self.user));
        command
    }

    /// What it prints, if it exits with `code`.
    pub fn exits(&self, code: i32, arguments: &str) -> Result<String> {
        let output = self.command(arguments).output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            output.status.code() == Some(code),
            "kerolox {arguments}: {}\n{printed}",
            output.status
        );
        Ok(printed)
    }

    pub fn run(&self, arguments: &str) -> Result<String> {
        self.exits(0, arguments)
    }

    pub fn json(&self, arguments: &str) -> Result<Value> {
        Ok(serde_json::from_str(&kerolox_harness::run(self.command(arguments).arg("--json"))?)?)
    }

    /// Each grant is a resource and its actions.
    pub fn create_user(&self, name: &str, grants: &[&str]) -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, format!("\u{feff}{}\r\n", secret_of(name)))?;
        self.run(&format!("user create {name} --password-file {}", file.path().display()))?;
        grants
            .iter()
            .try_for_each(|grant| self.run(&format!("user grant {name} {grant}")).map(drop))
    }
}

/// A connection that signs each request.
pub struct Signer(pub RawClient, pub Credentials);

impl Signer {
    pub fn connect(address: &str, user: &str) -> Result<Self> {
        Ok(Self(RawClient::connect(address)?, Credentials::new(user, &secret_of(user))))
    }

    /// `write` makes one request.
    pub fn ask(&mut self, write: impl FnOnce(&mut RawClient)) -> Result<Reply> {
        write(&mut self.0);
        self.1.sign(&mut self.0.output, 0);
        self.0.reply()
    }

    pub fn call(
        &mut self,
        code: i32,
        fields: &[(&'static str, &str)],
        body: &str,
    ) -> Result<Reply> {
        self.ask(|client| {
            fields
                .iter()
                .fold(client.request(code), |frame, (key, value)| frame.text(key, value))
                .finish(body.as_bytes())
        })
    }

    /// Returns the message's offset id.
    pub fn send(&mut self, topic: &str, properties: &str, body: &str) -> Result<String> {
        Ok(self.ask(|client| client.send(topic, 0, properties, body.as_bytes()))?.success()?.fields
            ["msgId"]
            .clone())
    }
}

pub fn handle_of(offset_id: &str) -> String {
    kerolox_wire::record::offset_id_handle(offset_id).expect("it is an offset id").to_string()
}
