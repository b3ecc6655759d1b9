//! Shows a group's members in the console and to tools. Nothing else depends on it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use kerolox_broker::{Actions, Client, Filter, GroupId, Kind, Membership, Profile, Subscription};
use kerolox_runtime::Now;

use crate::session::Session;

const RENEWAL_MS: u64 = 30_000;

/// What operators are shown of the member on this connection, and when that was last renewed.
#[derive(Default)]
pub(crate) struct Attendance(RefCell<Option<(Membership, u64)>>);

impl Session {
    pub async fn keep_attending(
        &self,
        group: (&str, GroupId),
        member_id: &str,
        topics: &[Arc<str>],
        is_changed: bool,
    ) {
        // This may be a new connection of an old member.
        if is_changed || self.attendance.0.borrow().is_none() {
            self.attend(group, member_id, topics).await;
        }
        self.renew_attendance().await;
    }

    pub async fn stop_attending(&self, group: &str) {
        let shown = self.attendance.0.borrow_mut().take_if(|(it, _)| *it.group == *group);
        if let Some((membership, _)) = shown {
            // It fails only while the broker is stopping.
            let _ = self.messaging.broker.leave(self.peer, membership.group).await;
        }
    }

    async fn attend(&self, (name, group): (&str, GroupId), member_id: &str, topics: &[Arc<str>]) {
        let broker = &self.messaging.broker;
        let topics = Vec::from_iter(
            topics
                .iter()
                .filter(|it| self.is_topic_name(it) && self.may(Actions::SUB, Kind::Topic, it)),
        );
        join_all(topics.iter().map(|topic| broker.ensure_interest(group, topic))).await;
        let everything =
            Subscription { version: 0, filter: Ok(Filter::default()), broadcast: false };
        let filters =
            BTreeMap::from_iter(topics.iter().map(|it| (it.to_string(), ("TAG", "*".to_owned()))));
        let subscriptions =
            filters.keys().map(|topic| (topic.clone(), everything.clone())).collect();
        let profile = Arc::new(Profile {
            manner: Profile::ASSEMBLED,
            start: "CONSUME_FROM_LAST_OFFSET",
            filters,
        });
        let membership =
            Membership { group: name.into(), client_id: member_id.into(), subscriptions, profile };
        self.attendance.0.replace(Some((membership, 0)));
    }

    async fn renew_attendance(&self) {
        let (broker, now) = (&self.messaging.broker, Now::read());
        let due = self
            .attendance
            .0
            .borrow_mut()
            .as_mut()
            .filter(|(_, due_ms)| now.steady_ms >= *due_ms)
            .map(|(membership, due_ms)| {
                *due_ms = now.steady_ms + RENEWAL_MS;
                membership.clone()
            });
        if let Some(membership) = due {
            let (id, address) = (membership.client_id.clone(), self.connection.peer);
            broker.introduce(
                self.peer,
                Client { id, address, language: "OTHER", version: 0, heard_wall_ms: now.wall_ms },
            );
            // It fails only while the broker is stopping.
            let _ = broker.heartbeat(self.peer, vec![membership]).await;
        }
    }
}
