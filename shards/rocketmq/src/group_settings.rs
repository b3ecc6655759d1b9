//! A group's settings, as tools write them.

use kerolox_broker::{Backoff, Error, GroupSettings, MAX_QUEUES};
use kerolox_messaging::MAX_DELAY_MS;
use kerolox_wire::body::{ExponentialRetries, GroupConfig, ListedRetries, RetryKind, RetryPolicy};

const MAX_DELAYS: usize = 64;

/// What they have no word for stays as it is in `old`.
pub(crate) fn of(config: &GroupConfig, old: GroupSettings) -> Result<GroupSettings, Error> {
    if config.retry_queue_nums > MAX_QUEUES {
        return Err(Error::TooManyQueues);
    }
    Ok(GroupSettings {
        may_consume: config.consume_enable,
        may_broadcast: config.consume_broadcast_enable,
        notify_members: config.notify_consumer_ids_changed_enable,
        retry_queues: config.retry_queue_nums,
        max_retries: config.retry_max_times,
        ordered: config.consume_message_orderly,
        backoff: backoff(&config.group_retry_policy)?.map(Into::into),
        ..old
    })
}

fn backoff(policy: &RetryPolicy) -> Result<Option<Backoff>, Error> {
    let is_delay = |ms: &u64| *ms <= MAX_DELAY_MS;
    let (backoff, is_valid) = match (policy.kind, &policy.customized_retry_policy) {
        (RetryKind::Customized, None) => return Ok(None),
        (RetryKind::Customized, Some(ListedRetries { next })) => (
            Backoff::Listed { delays_ms: next.clone() },
            (1..=MAX_DELAYS).contains(&next.len()) && next.iter().all(is_delay),
        ),
        (RetryKind::Exponential, _) => {
            let ExponentialRetries { initial, max, multiplier } =
                policy.exponential_retry_policy.unwrap_or_default();
            (
                Backoff::Exponential { first_ms: initial, most_ms: max, multiplier },
                [initial, max].iter().all(is_delay),
            )
        }
    };
    let rule = || format!("a retry policy has 1 to {MAX_DELAYS} delays, of up to 366 days");
    is_valid.then_some(Some(backoff)).ok_or_else(|| Error::Invalid(rule()))
}

pub(crate) fn show(name: &str, settings: &GroupSettings) -> GroupConfig {
    let mut policy = RetryPolicy::default();
    match settings.backoff.as_deref() {
        None => {}
        Some(Backoff::Listed { delays_ms }) => {
            policy.customized_retry_policy = Some(ListedRetries { next: delays_ms.clone() })
        }
        Some(&Backoff::Exponential { first_ms: initial, most_ms: max, multiplier }) => {
            policy.kind = RetryKind::Exponential;
            policy.exponential_retry_policy = Some(ExponentialRetries { initial, max, multiplier })
        }
    }
    GroupConfig {
        group_name: name.to_owned(),
        consume_enable: settings.may_consume,
        consume_broadcast_enable: settings.may_broadcast,
        retry_queue_nums: settings.retry_queues,
        retry_max_times: settings.max_retries,
        notify_consumer_ids_changed_enable: settings.notify_members,
        consume_message_orderly: settings.ordered,
        group_retry_policy: policy,
    }
}
