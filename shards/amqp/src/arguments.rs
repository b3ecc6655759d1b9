//! What the arguments of queues, exchanges, bindings and consumers ask for. One that starts with `x-` and would not
//! be honoured is refused.

use std::ops::RangeInclusive;
use std::sync::Arc;

use amq_protocol::protocol::queue::Declare;
use amq_protocol::types::{AMQPValue, FieldTable};
use kerolox_broker::post::{Condition, DEFAULT_REALM, MailboxSettings, Overflow};

use crate::fault::Fault;
use crate::tables;

/// RabbitMQ's: ten years.
pub const MOST_TTL_MS: u64 = 315_360_000_000;
const TYPE: &str = "x-queue-type";
/// These say how RabbitMQ is to keep a queue, which makes no difference to its clients.
const HINTS: [&str; 7] = [
    "x-queue-mode",
    "x-queue-version",
    "x-queue-master-locator",
    "x-queue-leader-locator",
    "x-ha-policy",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
];

struct Argument<'a> {
    name: &'a str,
    value: &'a AMQPValue,
    /// Such as `queue 'q' in vhost '/'`.
    subject: &'a str,
}

fn each<'a>(table: &'a FieldTable, subject: &'a str) -> impl Iterator<Item = Argument<'a>> {
    table.into_iter().map(move |(name, value)| Argument { name: name.as_str(), value, subject })
}

impl Argument<'_> {
    fn invalid(&self, why: impl std::fmt::Display) -> Fault {
        Fault::precondition(format_args!("invalid arg '{}' for {}: {why}", self.name, self.subject))
    }

    fn number<T: TryFrom<i64> + PartialOrd + std::fmt::Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Result<T, Fault> {
        let number = tables::integer(self.value)
            .and_then(|it| T::try_from(it).ok())
            .filter(|it| range.contains(it));
        number.ok_or_else(|| {
            self.invalid(format_args!(
                "expected an integer from {} to {}",
                range.start(),
                range.end()
            ))
        })
    }

    fn name(&self) -> Result<Arc<str>, Fault> {
        let text = tables::text(self.value).filter(|text| text.len() <= 255);
        text.map(Arc::from).ok_or_else(|| self.invalid("expected text of at most 255 bytes"))
    }

    fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Fault> {
        let chosen =
            choices.iter().find(|it| Some(it.0) == tables::text(self.value)).map(|it| it.1);
        chosen.ok_or_else(|| {
            self.invalid(format_args!(
                "expected {}",
                Vec::from_iter(choices.iter().map(|it| it.0)).join(" or ")
            ))
        })
    }

    fn pass_over(&self) -> Result<(), Fault> {
        if self.name.starts_with("x-") {
            Err(self.invalid("Kerolox does not support it"))
        } else {
            Ok(())
        }
    }
}

/// Its labels are the arguments that a second declaration must repeat.
pub fn mailbox_settings(
    request: &Declare,
    [realm, name, subject]: [&str; 3],
    connection: u64,
) -> Result<MailboxSettings, Fault> {
    let mut settings = MailboxSettings {
        is_durable: request.durable,
        owner: request.exclusive.then_some(connection),
        goes_with_last_consumer: request.auto_delete,
        labels: [(TYPE.into(), "classic".into())].into(),
        ..MailboxSettings::default()
    };
    let (mut topic, mut group) = (None, None);
    for it in each(&request.arguments, subject) {
        let has = |name| request.arguments.contains_key(name);
        match it.name {
            "x-message-ttl" => settings.ttl_ms = Some(it.number(0..=MOST_TTL_MS)?),
            "x-expires" => settings.idle_life_ms = Some(it.number(1..=MOST_TTL_MS)?),
            "x-max-length" => settings.most_letters = Some(it.number(0..=i64::MAX as u64)?),
            "x-max-length-bytes" => settings.most_bytes = Some(it.number(0..=i64::MAX as u64)?),
            "x-max-priority" => settings.top_priority = it.number(0..=u8::MAX)?,
            "x-overflow" => {
                settings.overflow = it.choice(&[
                    ("drop-head", Overflow::BuryOldest),
                    ("reject-publish", Overflow::Refuse),
                    ("reject-publish-dlx", Overflow::RefuseAndBury),
                ])?
            }
            "x-dead-letter-exchange" => settings.dead_letter_exchange = Some(it.name()?),
            "x-dead-letter-routing-key" if !has("x-dead-letter-exchange") => {
                return Err(it.invalid("it needs x-dead-letter-exchange"));
            }
            "x-dead-letter-routing-key" => settings.dead_letter_key = Some(it.name()?),
            "x-single-active-consumer" => {
                settings.has_one_active_consumer =
                    it.value.as_bool().ok_or_else(|| it.invalid("expected a boolean"))?
            }
            TYPE => {
                let is_quorum = it.choice(&[("classic", false), ("quorum", true)])?;
                if is_quorum && (!request.durable || request.exclusive || request.auto_delete) {
                    return Err(it.invalid(
                        "a quorum queue is durable, and neither exclusive nor auto-delete",
                    ));
                }
            }
            "x-dead-letter-strategy" => it.choice(&[("at-most-once", ())])?,
            "x-topic" if has("x-max-length-bytes") => {
                return Err(it.invalid("use x-max-length with it, and not x-max-length-bytes"));
            }
            "x-topic" if realm != DEFAULT_REALM && !has("x-group") => {
                return Err(it.invalid("outside the vhost '/' it needs x-group"));
            }
            "x-topic" => topic = Some(it.name()?),
            "x-group" if !has("x-topic") => return Err(it.invalid("it needs x-topic")),
            "x-group" => group = Some(it.name()?),
            name => {
                (!HINTS.contains(&name)).then(|| it.pass_over()).transpose()?;
                continue;
            }
        }
        settings.labels.insert(it.name.into(), tables::shown(it.value).unwrap_or_default());
    }
    settings.source = topic.map(|topic| (topic, group.unwrap_or_else(|| name.into())));
    Ok(settings)
}

/// Its alternate exchange, and its topic.
pub fn of_exchange(table: &FieldTable, subject: &str) -> Result<[Option<Arc<str>>; 2], Fault> {
    let [mut alternate, mut topic] = [None, None];
    for it in each(table, subject) {
        match it.name {
            "alternate-exchange" => alternate = Some(it.name()?),
            "x-topic" => topic = Some(it.name()?),
            _ => it.pass_over()?,
        }
    }
    Ok([alternate, topic])
}

pub fn consumer_priority(table: &FieldTable, subject: &str) -> Result<i32, Fault> {
    each(table, subject).try_fold(0, |priority, it| match it.name {
        "x-priority" => it.number(i32::MIN..=i32::MAX),
        // A failover closes every connection.
        "x-cancel-on-ha-failover" => Ok(priority),
        _ => it.pass_over().map(|()| priority),
    })
}

pub fn condition(table: &FieldTable) -> Result<Condition, Fault> {
    let modes = [
        ("all", (false, false)),
        ("any", (true, false)),
        ("all-with-x", (false, true)),
        ("any-with-x", (true, true)),
    ];
    let mode = each(table, "a binding").find(|it| it.name == "x-match").map(|it| it.choice(&modes));
    let (takes_any, takes_x) = mode.transpose()?.unwrap_or_default();
    let wanted = each(table, "")
        .filter(|it| it.name != "x-match" && (takes_x || !it.name.starts_with("x-")));
    Ok(Condition {
        takes_any,
        wanted: wanted.map(|it| (it.name.into(), tables::comparable(it.value))).collect(),
    })
}

/// For a second declaration.
pub fn check_same<T: PartialEq + std::fmt::Display>(
    name: &str,
    subject: &str,
    values: [Option<T>; 2],
) -> Result<(), Fault> {
    if values[0] == values[1] {
        return Ok(());
    }
    let [received, current] = values.map(|it| it.map_or("none".into(), |it| format!("'{it}'")));
    Err(Fault::precondition(format_args!(
        "inequivalent arg '{name}' for {subject}: received {received} but current is {current}"
    )))
}
