//! One member of a group: finds out which queues are its own, and keeps a task running for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{join_all, try_join_all};
use kerolox_wire::FrameWriter;
use kerolox_wire::body::{self, ConsumerList};
use kerolox_wire::code::{request, response};
use kerolox_wire::names::RETRY_PREFIX;
use kerolox_wire::pull::SQL_EXPRESSION;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::claim::Claim;
use super::offsets::LocalOffsets;
use super::{Mode, Settings};
use crate::connection::Question;
use crate::ids::client_id;
use crate::pool::Pool;
use crate::route::Route;
use crate::{Client, Error, Filter, Position, Queue, epoch_ms};

const REBALANCE_INTERVAL: Duration = Duration::from_secs(20);
/// How soon a new master is noticed if the old one says nothing.
const ROUTE_INTERVAL: Duration = Duration::from_secs(3);
/// While a topic is missing, or a rebalance has failed.
const UNSETTLED_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Member {
    pub client: Client,
    pub settings: Settings,
    pub id: String,
    pub pool: Arc<Pool>,
    pub local_offsets: Option<LocalOffsets>,
    pub stopping: CancellationToken,
    /// Asks for a rebalance.
    pub notice: Arc<Notify>,
    /// Those that did not exist when it joined, and so have nothing old to skip.
    new_topics: BTreeSet<String>,
    claims: Mutex<BTreeMap<Queue, Arc<Claim>>>,
}

type Task = JoinHandle<Result<(), Error>>;

impl Member {
    /// It fails on what will not pass, if no name server answers, or if it cannot find the end to start from.
    pub async fn join(
        client: Client,
        mut settings: Settings,
        has_handler: bool,
    ) -> Result<Arc<Self>, Error> {
        let (consume_type, is_pulled) = match settings.mode {
            Mode::Pop { .. } => ("CONSUME_POP", false),
            _ => (if has_handler { "CONSUME_PASSIVELY" } else { "CONSUME_ACTIVELY" }, true),
        };
        if has_handler && !settings.is_broadcast {
            settings
                .subscriptions
                .insert(format!("{RETRY_PREFIX}{}", settings.group), Filter::all().into());
        }
        let (id, version) = (client_id(), epoch_ms(SystemTime::now()));
        let subscriptions = settings
            .subscriptions
            .iter()
            .map(|(topic, filter)| filter.subscription(topic, version));
        let consumer = json!({
            "groupName": settings.group,
            "consumeType": consume_type,
            "messageModel": if settings.is_broadcast { "BROADCASTING" } else { "CLUSTERING" },
            "consumeFromWhere": if settings.start == Position::End { "CONSUME_FROM_LAST_OFFSET" } else { "CONSUME_FROM_FIRST_OFFSET" },
            "subscriptionDataSet": Vec::from_iter(subscriptions),
        });
        let heartbeat =
            json!({ "clientID": id, "producerDataSet": [], "consumerDataSet": [consumer] });
        let notice = Arc::new(Notify::new());
        let noticed = notice.clone();
        let listener = Arc::new(move |question: Question| {
            (question.code == request::NOTIFY_CONSUMER_IDS_CHANGED)
                .then(|| noticed.notify_one())
                .is_some()
        });
        let (mut new_topics, mut servers) = (BTreeSet::new(), BTreeSet::new());
        for (topic, filter) in &settings.subscriptions {
            match client.name_servers.renew(topic).await {
                Ok(route) => {
                    new_topics.extend(route.is_borrowed.then(|| topic.clone()));
                    servers.extend(route.servers().next().map(str::to_owned));
                    check_filter(&client, (&id, &settings.group), &route, filter).await?;
                }
                Err(error) if error.code() == Some(response::TOPIC_NOT_EXIST) => {
                    _ = new_topics.insert(topic.clone())
                }
                Err(error) => return Err(error),
            }
        }
        let local_offsets = if settings.is_broadcast {
            Some(LocalOffsets::read(settings.offsets_file.clone()).await?)
        } else {
            None
        };
        let pool = Arc::new(Pool::new(client.pool.access.clone(), &heartbeat, listener));
        // A denial would otherwise show only in the log. A broker that is down may be back soon.
        let met = join_all(servers.iter().map(|address| pool.connect(address))).await;
        if let Some(denial) = met.into_iter().filter_map(Result::err).find(Error::is_denial) {
            return Err(denial);
        }
        let (stopping, claims) = Default::default();
        let member = Arc::new(Self {
            client,
            settings,
            id,
            pool,
            local_offsets,
            stopping,
            notice,
            new_topics,
            claims,
        });
        if is_pulled && member.settings.start == Position::End {
            try_join_all(
                member
                    .settings
                    .subscriptions
                    .iter()
                    .map(|subscription| member.skip_to_the_end(subscription)),
            )
            .await?;
        }
        Ok(member)
    }

    /// Only if the group is new to the topic. Any queue that then has no offset has come since, and all of it is wanted.
    async fn skip_to_the_end(
        self: &Arc<Self>,
        (topic, filter): (&String, &Arc<Filter>),
    ) -> Result<(), Error> {
        if topic.starts_with(RETRY_PREFIX) || self.new_topics.contains(topic) {
            return Ok(());
        }
        let route = self.client.name_servers.route(topic).await?;
        let claims = Vec::from_iter(
            route
                .readable
                .iter()
                .map(|queue| Claim::new(self.clone(), queue.clone(), filter.clone())),
        );
        if try_join_all(claims.iter().map(Claim::stored_offset)).await?.iter().all(Option::is_none)
        {
            // If only some commits could land, the next try would take the other queues for new ones.
            if self.local_offsets.is_none() {
                route
                    .readable
                    .iter()
                    .try_for_each(|queue| route.master(&queue.broker).map(drop))?;
            }
            try_join_all(claims.iter().map(Claim::commit_the_end)).await?;
        }
        Ok(())
    }

    pub fn queues(&self) -> Vec<Queue> {
        self.claims.lock().keys().cloned().collect()
    }

    pub fn claim(&self, queue: &Queue) -> Option<Arc<Claim>> {
        self.claims.lock().get(queue).cloned()
    }

    /// For how long, if the topic is popped. As in Java the retry topic is always pulled. Re-driven dead letters
    /// come through it.
    pub fn invisible_in(&self, topic: &str) -> Option<Duration> {
        let Mode::Pop { invisible } = self.settings.mode else { return None };
        (!topic.starts_with(RETRY_PREFIX)).then_some(invisible)
    }

    /// For a queue in which the group has no offset.
    pub fn start_in(&self, topic: &str) -> Position {
        match (self.settings.start, self.settings.mode) {
            _ if topic.starts_with(RETRY_PREFIX) => Position::Beginning,
            (Position::End, Mode::Pop { .. }) if !self.new_topics.contains(topic) => Position::End,
            (Position::End, _) => Position::Beginning,
            (start, _) => start,
        }
    }

    pub async fn run<F>(
        self: Arc<Self>,
        run_queue: impl Fn(Arc<Claim>) -> F + Send + Sync,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let mut tasks = BTreeMap::<Queue, Task>::new();
        self.stopping.run_until_cancelled(self.keep_rebalancing(&mut tasks, run_queue)).await;
        let ended = join_all(tasks.into_values()).await;
        // Each holds this member.
        self.claims.lock().clear();
        let saved = match &self.local_offsets {
            Some(offsets) => offsets.save().await,
            None => Ok(()),
        };
        self.leave().await;
        ended.into_iter().flatten().chain([saved]).collect()
    }

    async fn keep_rebalancing<F>(
        self: &Arc<Self>,
        tasks: &mut BTreeMap<Queue, Task>,
        run_queue: impl Fn(Arc<Claim>) -> F,
    ) where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let mut routes = BTreeMap::<&str, Arc<Route>>::new();
        let (mut due, mut is_settled) = (Instant::now(), true);
        loop {
            let (has_changed, has_all) = self.renew_routes(&mut routes).await;
            if has_changed || !is_settled || Instant::now() >= due {
                (due, is_settled) = (Instant::now() + REBALANCE_INTERVAL, true);
                for (topic, route) in &routes {
                    match self.share_of(route).await {
                        Ok(share) => self.assign(topic, share, tasks, &run_queue),
                        Err(error) => {
                            tracing::warn!(topic, %error, "cannot rebalance; trying on");
                            is_settled = false;
                        }
                    }
                }
            }
            tasks.retain(|_, task| !task.is_finished());
            // One that has panicked has left its claim, which would keep its queue from being taken again.
            self.claims.lock().retain(|queue, _| tasks.contains_key(queue));
            if let Some(offsets) = &self.local_offsets
                && let Err(error) = offsets.save().await
            {
                tracing::warn!(%error, "trying on");
            }
            let pause = if is_settled && has_all { ROUTE_INTERVAL } else { UNSETTLED_INTERVAL };
            if tokio::time::timeout(
                pause.min(due.saturating_duration_since(Instant::now())),
                self.notice.notified(),
            )
            .await
            .is_ok()
            {
                due = Instant::now();
            }
        }
    }

    /// Returns whether any has changed, and whether every topic exists.
    async fn renew_routes<'a>(
        &'a self,
        routes: &mut BTreeMap<&'a str, Arc<Route>>,
    ) -> (bool, bool) {
        let topics = || self.settings.subscriptions.keys();
        let renewed = join_all(topics().map(|topic| self.client.name_servers.renew(topic))).await;
        let mut has_changed = false;
        for (topic, route) in topics().zip(renewed) {
            let Ok(route) = route else { continue };
            let old = routes.insert(topic, route.clone());
            has_changed |= old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, &route));
            // A master that is frozen would keep its long polls waiting.
            old.iter()
                .flat_map(|old| old.deposed_by(&route))
                .for_each(|address| self.pool.hang_up(address));
        }
        // A broker counts only the members that are connected to it.
        let servers = BTreeSet::from_iter(routes.values().flat_map(|route| route.servers()));
        let unmet =
            Vec::from_iter(servers.into_iter().filter(|address| !self.pool.is_connected(address)));
        has_changed |= join_all(unmet.into_iter().map(|address| self.pool.connect(address)))
            .await
            .iter()
            .any(Result::is_ok);
        (
            has_changed,
            topics().all(|topic| routes.get(&**topic).is_some_and(|route| !route.is_borrowed)),
        )
    }

    async fn share_of(&self, route: &Route) -> Result<Vec<Queue>, Error> {
        let Settings { is_broadcast, allocation, .. } = &self.settings;
        if self.invisible_in(&route.topic).is_some() {
            return Ok(route.readable.iter().filter(|queue| queue.id == 0).cloned().collect());
        } else if *is_broadcast || route.readable.is_empty() {
            return Ok(route.readable.clone());
        }
        let mut members = Err(route.no_queue());
        for address in route.servers() {
            let write =
                |frame: FrameWriter| frame.text("consumerGroup", &self.settings.group).finish(&[]);
            let reply = self.pool.call(address, request::GET_CONSUMER_LIST_BY_GROUP, write).await;
            members = reply.and_then(|reply| {
                reply.success(|reply| {
                    body::decode::<ConsumerList>(reply.body).map_err(Error::bad_reply)
                })
            });
            if members.is_ok() {
                break;
            }
        }
        let mut members = members?.consumer_id_list;
        members.sort_by(|one, other| one.encode_utf16().cmp(other.encode_utf16()));
        Ok(allocation.share(&self.id, &members, &route.readable))
    }

    fn assign<F>(
        self: &Arc<Self>,
        topic: &str,
        share: Vec<Queue>,
        tasks: &mut BTreeMap<Queue, Task>,
        run_queue: impl Fn(Arc<Claim>) -> F,
    ) where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let (share, mut claims) = (BTreeSet::from_iter(share), self.claims.lock());
        for (queue, claim) in
            claims.extract_if(.., |queue, _| *queue.topic == *topic && !share.contains(queue))
        {
            tracing::debug!(%queue, "giving up a queue");
            claim.ending.cancel();
        }
        for queue in share.into_iter().filter(|queue| *queue.topic == *topic) {
            if claims.contains_key(&queue) {
                continue;
            }
            tracing::debug!(%queue, "taking a queue");
            let claim = Arc::new(Claim::new(
                self.clone(),
                queue.clone(),
                self.settings.subscriptions[topic].clone(),
            ));
            let (earlier, running) = (tasks.remove(&queue), run_queue(claim.clone()));
            let task = tokio::spawn(async move {
                // It may have been this member's a moment ago, and its handlers may still be at work.
                join_all(earlier).await;
                running.await
            });
            tasks.insert(queue.clone(), task);
            claims.insert(queue, claim);
        }
    }

    /// Hanging up would do, but this way the others have been told by the time that it returns.
    async fn leave(&self) {
        let write = |frame: FrameWriter| {
            frame.text("clientID", &self.id).text("consumerGroup", &self.settings.group).finish(&[])
        };
        let connections = self.pool.open_connections();
        join_all(
            connections
                .iter()
                .map(|it| it.call(request::UNREGISTER_CLIENT, self.pool.access.timeout, write)),
        )
        .await;
        connections.iter().for_each(|connection| connection.close());
    }
}

/// A filter that makes no sense would otherwise show only in the log.
async fn check_filter(
    client: &Client,
    (id, group): (&str, &str),
    route: &Route,
    filter: &Filter,
) -> Result<(), Error> {
    let Some(address) = route.servers().next().filter(|_| filter.kind == SQL_EXPRESSION) else {
        return Ok(());
    };
    let body = json!({ "clientId": id, "group": group, "subscriptionData": filter.subscription(&route.topic, 0) });
    match client
        .pool
        .call(address, request::CHECK_CLIENT_CONFIG, |frame| {
            frame.finish(body.to_string().as_bytes())
        })
        .await
    {
        Ok(reply) => reply.success(|_| Ok(())),
        // The broker may be back soon.
        Err(_) => Ok(()),
    }
}
