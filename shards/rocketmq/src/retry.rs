//! Messages that a consumer failed: each goes to its group's retry topic after a growing delay, and in
//! the end to the group's dead letters. The consumer is answered once the copy is stored.

use std::rc::Rc;

use kerolox_broker::{Actions, Group, Handle};
use kerolox_messaging::failures::without_delays;
use kerolox_messaging::{Allowance, Refused, stored};
use kerolox_wire::names::RETRY_PREFIX;
use kerolox_wire::send::SendRequest;
use kerolox_wire::{Frame, properties};

use crate::session::Session;

/// The first retry waits for this level, 10 s by default, and each later one for the next.
const FIRST_RETRY_LEVEL: u64 = 3;

thread_local! {
    /// For the failed messages that are being found, or are waiting for credit.
    static FAILED: Rc<Allowance> = Allowance::new(128 << 20);
}

impl Session {
    pub async fn send_back(self: &Rc<Self>, frame: &Frame<'_>) -> Result<(), Refused> {
        let (head, fields) = (frame.head, frame.fields);
        let (name, handle) = (fields.text("group")?.to_owned(), Handle(fields.value("offset")?));
        let (asked_level, group) =
            (fields.value::<i32>("delayLevel")?, self.messaging.group(&name).await?);
        let max_retries = max_retries(fields.optional_value("maxReconsumeTimes")?, &group);
        if group.settings.retry_queues == 0 {
            return self.succeed(head);
        }
        let caller = self.caller();
        self.later(head, async move |session| {
            let broker = &session.messaging.broker;
            // First, so that a flood of these waits without holding messages. Their sizes are not known yet.
            let most_bytes = session.messaging.settings.max_message_bytes + properties::MAX_BYTES;
            let _share = FAILED.with(Rc::clone).take(most_bytes).await;
            let found = stored::find_for(broker, handle, &caller, Actions::SUB).await?;
            let failed = stored::record(&found)
                .ok()
                .filter(|_| found.hold.is_none())
                .ok_or_else(stored::not_found)?;
            let retries = u32::try_from(failed.reconsume_times).unwrap_or(0);
            let level = u64::try_from(asked_level).ok().filter(|_| retries < max_retries);
            let level =
                level.map(
                    |level| if level == 0 { FIRST_RETRY_LEVEL + u64::from(retries) } else { level },
                );

            let (group, store_host) = ((&*name, &group.settings), session.hosts.store);
            session.messaging.store_failure(group, &failed, level, store_host).await?;
            session.succeed(head)
        })
    }

    /// A consumer sends to its retry topic itself if it cannot send back, or, if it consumes in order,
    /// when it gives up.
    pub async fn send_own_retry(
        self: &Rc<Self>,
        frame: &Frame<'_>,
        request: SendRequest<'_>,
    ) -> Result<(), Refused> {
        if request.batch {
            return Err(Refused::illegal("a batch cannot go to a retry topic"));
        }
        let name = &request.topic[RETRY_PREFIX.len()..];
        let group = self.messaging.group(name).await?;
        let dead = i64::from(request.reconsume_times)
            > max_retries(request.max_reconsume_times, &group).into()
            || self.ordered_groups.borrow().contains(&group.id);
        let (topic, queue) = self.messaging.queue_for_failure(name, &group.settings, dead).await?;
        let undelayed = dead.then(|| without_delays(request.properties));
        let properties = undelayed.as_deref().unwrap_or(request.properties);
        // Being retried is what tells a committed message from a new half.
        let reconsume_times = request.reconsume_times.max(1);
        self.store(
            frame,
            &SendRequest { topic: &topic, properties, reconsume_times, ..request },
            queue,
            None,
        )
    }
}

/// The client's limit, unless it has none.
fn max_retries(asked: Option<i32>, group: &Group) -> u32 {
    asked.and_then(|asked| asked.try_into().ok()).unwrap_or(group.settings.max_retries)
}
