//! A real client, in a process that does what it is told, so that each scenario is written once for all languages.
//!
//! An order is a line of JSON with an `id` and a `verb`. Its answer has that `id`, and a `result` or an `error`.
//! Orders run side by side. The methods below give each verb's fields. Besides:
//!
//! - A producer that is asked about a transaction commits it if its body starts with `commit`, or rolls it back.
//! - A push consumer always fails the body `fail`, and fails `fail once` at its first attempt. Java's takes 35 s
//!   over `slow`.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kerolox_harness::{JVM, classpath, compile_java, repository, scratch, temporary_directory};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const JAVA_RELEASE: &str = "5.2.2";
pub const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Java,
    Python,
    Node,
}

pub const LANGUAGES: [Language; 3] = [Language::Java, Language::Python, Language::Node];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    pub body: String,
    pub tag: Option<String>,
    /// Sorted.
    pub keys: Vec<String>,
    pub properties: BTreeMap<String, String>,
    pub group: Option<String>,
    pub due_seconds: Option<u64>,
}

impl Draft {
    pub fn of(body: impl ToString) -> Self {
        Self { body: body.to_string(), ..Self::default() }
    }
}

#[derive(Debug, Deserialize)]
pub struct Sent {
    pub id: String,
    /// For recalling it.
    pub handle: String,
}

#[derive(Debug, Deserialize)]
pub struct Seen {
    number: u64,
    pub id: String,
    pub topic: String,
    pub attempt: u32,
    pub draft: Draft,
}

type Waiting = Arc<Mutex<HashMap<u64, mpsc::Sender<Value>>>>;

pub struct Agent {
    pub language: Language,
    process: Child,
    orders: Mutex<ChildStdin>,
    last_id: AtomicU64,
    waiting: Waiting,
    home: tempfile::TempDir,
}

/// Where a client connects, and as whom.
#[derive(Clone, Serialize)]
pub struct Access {
    pub endpoints: String,
    pub user: Option<String>,
    pub secret: Option<String>,
}

impl Agent {
    pub fn start(language: Language) -> Result<Self> {
        static JAVA: LazyLock<Result<String>> = LazyLock::new(|| {
            let jars = classpath("tests/grpc/java", JAVA_RELEASE)?;
            compile_java(&["tests/grpc/java/agent"], &jars, &scratch()?.join("grpc-agent"))
        });
        let (home, sources) = (temporary_directory()?, repository().join("tests/grpc"));
        let mut command = Command::new("setpriv");
        command.arg("--pdeathsig=KILL").env("HOME", home.path());
        match language {
            Language::Java => command
                .args(JVM)
                .arg(format!("-Duser.home={}", home.path().display()))
                .args(["-cp", JAVA.as_ref().map_err(|error| anyhow!("{error:#}"))?, "Agent"]),
            Language::Python => command
                .arg(repository().join("target/python/bin/python"))
                .arg(sources.join("python/agent.py")),
            Language::Node => command.arg("node").arg(sources.join("node/agent.js")),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(File::create(home.path().join("stderr"))?).spawn()?;
        let (orders, answers) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        let waiting = Waiting::default();
        let askers = waiting.clone();
        std::thread::spawn(move || {
            // Clients print other things too.
            for line in BufReader::new(answers).lines().map_while(Result::ok) {
                let Ok(answer) = serde_json::from_str::<Value>(&line) else { continue };
                let asker = answer["id"].as_u64().and_then(|id| askers.lock().unwrap().remove(&id));
                asker.map(|asker| asker.send(answer));
            }
            askers.lock().unwrap().clear();
        });
        Ok(Self { language, process, orders: orders.into(), last_id: 0.into(), waiting, home })
    }

    fn order<T: DeserializeOwned>(&self, verb: &str, mut order: Value) -> Result<T> {
        let (id, (asker, answer)) = (self.last_id.fetch_add(1, Relaxed), mpsc::channel());
        (order["id"], order["verb"]) = (id.into(), verb.into());
        self.waiting.lock().unwrap().insert(id, asker);
        let errors =
            || std::fs::read_to_string(self.home.path().join("stderr")).unwrap_or_default();
        let silence = || {
            format!(
                "{:?} has not answered {verb}; ./test.sh installs it\n{}",
                self.language,
                errors()
            )
        };
        self.orders
            .lock()
            .unwrap()
            .write_all(format!("{order}\n").as_bytes())
            .with_context(silence)?;
        let mut answer = answer.recv_timeout(PATIENCE).with_context(silence)?;
        if let Some(error) = answer["error"].as_str() {
            bail!("{:?}'s {verb} has failed: {error}", self.language);
        }
        Ok(serde_json::from_value(answer["result"].take())?)
    }

    fn client(
        &self,
        verb: &str,
        access: &Access,
        topic: &str,
        mut order: Value,
    ) -> Result<Client<'_>> {
        (order["endpoints"], order["topic"]) = (json!(access.endpoints), json!(topic));
        (order["user"], order["secret"]) = (json!(access.user), json!(access.secret));
        Ok(Client { agent: self, number: self.order(verb, order)?, topic: topic.to_owned() })
    }

    pub fn producer(&self, access: &Access, topic: &str) -> Result<Client<'_>> {
        self.client("producer", access, topic, json!({}))
    }

    /// `kind` is `simple` or `push`. A filter with `=` or `>` is SQL92.
    pub fn consumer(
        &self,
        kind: &str,
        access: &Access,
        [group, topic, filter]: [&str; 3],
    ) -> Result<Client<'_>> {
        let order =
            json!({ "group": group, "filter": filter, "isSql": filter.contains(['=', '>']) });
        self.client(kind, access, topic, order)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

pub struct Client<'a> {
    agent: &'a Agent,
    number: u64,
    topic: String,
}

impl Client<'_> {
    fn order<T: DeserializeOwned>(&self, verb: &str, mut order: Value) -> Result<T> {
        (order["client"], order["topic"]) = (self.number.into(), json!(self.topic));
        self.agent.order(verb, order)
    }

    pub fn send(&self, draft: &Draft) -> Result<Sent> {
        self.order("send", json!({ "draft": draft }))
    }

    /// `ending` is `commit`, `rollback` or `none`.
    pub fn transact(&self, draft: &Draft, ending: &str) -> Result<Sent> {
        self.order("send", json!({ "draft": draft, "ending": ending }))
    }

    /// Returns the message's id.
    pub fn recall(&self, sent: &Sent) -> Result<String> {
        self.order("recall", json!({ "handle": sent.handle }))
    }

    /// It waits up to a second, and hides what it gets for ten minutes.
    pub fn receive(&self) -> Result<Vec<Seen>> {
        self.order("receive", json!({ "seconds": 600 }))
    }

    pub fn receive_at_least(&self, count: usize) -> Result<Vec<Seen>> {
        let (mut all, deadline) = (Vec::new(), Instant::now() + PATIENCE);
        while all.len() < count {
            ensure!(Instant::now() < deadline, "expected {count} messages, and got {all:?}");
            all.extend(self.receive()?);
        }
        Ok(all)
    }

    pub fn acknowledge(&self, message: &Seen) -> Result<()> {
        self.order::<Value>("ack", json!({ "message": message.number })).map(drop)
    }

    pub fn hide(&self, message: &Seen, seconds: u64) -> Result<()> {
        self.order::<Value>("hide", json!({ "message": message.number, "seconds": seconds }))
            .map(drop)
    }

    /// Every attempt that a push consumer has made.
    pub fn handled(&self) -> Result<Vec<Seen>> {
        self.order("handled", json!({}))
    }

    pub fn close(self) -> Result<()> {
        self.order::<Value>("close", json!({})).map(drop)
    }
}
