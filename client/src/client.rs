//! What producers and consumers are made from.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use kerolox_wire::Refusal;
use kerolox_wire::code::response;
use kerolox_wire::names::{DEAD_LETTER_PREFIX, RETRY_PREFIX};
use kerolox_wire::signature::Credentials;

use crate::access::Access;
use crate::name_servers::NameServers;
use crate::pool::Pool;
use crate::{ConsumerBuilder, Error, ProducerBuilder, Queue, Tls};

const DEFAULT_NAME_SERVER: &str = "127.0.0.1:9876";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);

/// A cluster, as its name servers describe it. A clone is cheap, and shares the routes.
#[derive(Clone)]
pub struct Client {
    addresses: Arc<str>,
    pub(crate) name_servers: Arc<NameServers>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) namespace: Namespace,
}

impl Client {
    /// `name_servers` is `host:port;host:port…`. Nothing connects until it is needed.
    pub fn new(name_servers: &str) -> Self {
        let access = Access { timeout: DEFAULT_TIMEOUT, credentials: None, tls: None };
        Self::with(name_servers.into(), Namespace::default(), access)
    }

    /// With the name servers in `NAMESRV_ADDR`, or else `127.0.0.1:9876`.
    pub fn from_env() -> Self {
        Self::new(std::env::var("NAMESRV_ADDR").as_deref().unwrap_or(DEFAULT_NAME_SERVER))
    }

    /// Keeps its topics and groups apart from others of the same names, as Java's `setNamespace` does.
    pub fn namespace(self, name: &str) -> Self {
        let prefix = (!name.is_empty()).then(|| format!("{name}%").into());
        Self { namespace: Namespace(prefix), ..self }
    }

    /// How long a server has to connect or to answer, each time that it is tried. The default is 3 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        // Deadlines are sums, which must not overflow.
        self.changing(|access| access.timeout = timeout.min(Duration::from_hours(24 * 365)))
    }

    /// Signs every request, as Java's `AclClientRPCHook` does. RocketMQ calls them the access key and the secret key.
    pub fn credentials(self, user: &str, secret: &str) -> Self {
        self.changing(|access| access.credentials = Some(Credentials::new(user, secret)))
    }

    /// Uses TLS with every name server and broker, and never plain text.
    pub fn tls(self, tls: Tls) -> Self {
        self.changing(|access| access.tls = Some(tls))
    }

    fn changing(self, change: impl FnOnce(&mut Access)) -> Self {
        let mut access = self.pool.access.clone();
        change(&mut access);
        Self::with(self.addresses, self.namespace, access)
    }

    fn with(addresses: Arc<str>, namespace: Namespace, access: Access) -> Self {
        let name_servers = Arc::new(NameServers::new(&addresses, access.clone()));
        Self { addresses, name_servers, pool: Arc::new(Pool::anonymous(access)), namespace }
    }

    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self.clone())
    }

    /// Consumers with one group share its messages between them. All must subscribe to the same topics.
    pub fn consumer(&self, group: &str) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), group)
    }

    pub async fn readable_queues(&self, topic: &str) -> Result<Vec<Queue>, Error> {
        let route = self.name_servers.renew(&self.namespace.wrap(topic)).await?;
        if route.is_borrowed {
            return Err(Refusal::new(
                response::TOPIC_NOT_EXIST,
                format!("the topic {topic} does not exist"),
            )
            .into());
        }
        (!route.readable.is_empty()).then(|| route.readable.clone()).ok_or_else(|| route.no_queue())
    }

    /// For a topic that does not exist, the queues that a send would create.
    pub async fn writable_queues(&self, topic: &str) -> Result<Vec<Queue>, Error> {
        let route = self.name_servers.renew(&self.namespace.wrap(topic)).await?;
        (!route.writable.is_empty()).then(|| route.writable.clone()).ok_or_else(|| route.no_queue())
    }
}

/// The prefix that a namespace gives names.
#[derive(Clone, Default)]
pub(crate) struct Namespace(Option<Arc<str>>);

impl Namespace {
    pub fn wrap<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let (kind, rest) = split_kind(name);
        match &self.0 {
            Some(prefix) if !rest.starts_with(&**prefix) => format!("{kind}{prefix}{rest}").into(),
            _ => name.into(),
        }
    }

    pub fn unwrap<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let (kind, rest) = split_kind(name);
        match self.0.as_deref().and_then(|prefix| rest.strip_prefix(prefix)) {
            None => name.into(),
            Some(bare) if kind.is_empty() => bare.into(),
            Some(bare) => format!("{kind}{bare}").into(),
        }
    }
}

/// A group's own topics have the namespace after their mark.
fn split_kind(name: &str) -> (&str, &str) {
    let split = |kind| Some((kind, name.strip_prefix(kind)?));
    [RETRY_PREFIX, DEAD_LETTER_PREFIX].into_iter().find_map(split).unwrap_or(("", name))
}

#[test]
fn a_namespace_goes_where_java_puts_it() {
    let namespace = Client::new("").namespace("eu").namespace;
    for (bare, whole) in [("orders", "eu%orders"), ("%DLQ%billing", "%DLQ%eu%billing")] {
        assert_eq!([namespace.wrap(bare), namespace.wrap(whole)], [whole; 2]);
        assert_eq!(namespace.unwrap(whole), bare);
    }
}
