//! The stream that stays open: a client sends its settings and is told the broker's, and a producer is asked
//! about its transactions.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use kerolox_broker::{Actions, Backoff, Notice, Peer};
use kerolox_messaging::MAX_RECORDS;
use kerolox_proto::framing::frame;
use kerolox_proto::{
    CustomizedBackoff, ExponentialBackoff, Metric, Publishing, RecoverOrphanedTransaction,
    RetryPolicy, Settings, Status, Subscription, TelemetryCommand, Time, client_type, code,
};
use kerolox_runtime::net::Part;
use kerolox_wire::record::Record;
use prost::Message;

use crate::calls::{Call, MAX_REQUEST_BYTES};
use crate::clients::{Client, Filters, filter_of};
use crate::outgoing;
use crate::session::Session;
use crate::status::{Failed, require};
use crate::transport::{Input, Output};

/// Apache's.
const POLL_MS: i64 = 20_000;
const SEND_ATTEMPTS: i32 = 3;
/// By their numbers, in remoting's names.
const LANGUAGES: [&str; 10] =
    ["OTHER", "JAVA", "CPP", "DOTNET", "GO", "RUST", "PYTHON", "PHP", "NODE_JS", "RUBY"];
pub(crate) const PUSHED: &str = "CONSUME_PASSIVELY";
pub(crate) const POLLING: &str = "CONSUME_ACTIVELY";

/// The way to a client's newest stream, if it has one.
pub(crate) struct Line {
    session: Weak<Session>,
    output: RefCell<Weak<RefCell<Output>>>,
}

impl Line {
    pub fn new(session: Weak<Session>) -> Self {
        Self { session, output: RefCell::default() }
    }

    fn check_transaction(&self, half: &Part) -> Option<()> {
        let (output, record) = (self.output.borrow().upgrade()?, Record::parse(half.bytes())?);
        let session =
            self.session.upgrade().filter(|it| it.check_room_for(half.bytes().len()).is_ok())?;
        let check = RecoverOrphanedTransaction {
            message: Some(outgoing::message(&record, half, "")?),
            transaction_id: session.transaction_id(record.handle),
        };
        let command =
            TelemetryCommand { recover_orphaned_transaction: Some(check), ..Default::default() };
        let framed = frame(&command);
        session.check_room_for(framed.len()).ok().map(|()| output.borrow_mut().send(framed))
    }
}

impl Peer for Line {
    /// A check that cannot be sent is made again later.
    fn tell(&self, notice: Notice) {
        if let Notice::Undecided(half) = notice {
            self.check_transaction(&half);
        }
    }
}

impl Call {
    pub async fn converse(mut self, mut input: Input, output: Output) {
        let output = Rc::new(RefCell::new(output));
        let ended = self.answer_settings(&mut input, &output).await;
        let Some(output) = Rc::into_inner(output).map(RefCell::into_inner) else { return };
        match ended {
            Ok(()) => output.finish(),
            Err(failed) => self.session.end_with(failed, output),
        }
    }

    async fn answer_settings(
        &mut self,
        input: &mut Input,
        output: &Rc<RefCell<Output>>,
    ) -> Result<(), Failed> {
        while let Some(command) = input.next(MAX_REQUEST_BYTES).await? {
            let Some(mut settings) = TelemetryCommand::decode(command)?.settings else { continue };
            self.start_again()?;
            let client = self.client()?;
            client.line.output.replace(Rc::downgrade(output));
            self.take_settings(&client, &mut settings).await?;
            let (status, settings) = (Some(Status::ok()), Some(settings));
            let framed = frame(&TelemetryCommand { status, settings, ..Default::default() });
            self.session.check_room_for(framed.len())?;
            output.borrow_mut().send(framed);
        }
        Ok(())
    }

    /// Learns the client's part of them, and fills in the broker's.
    async fn take_settings(&self, client: &Client, settings: &mut Settings) -> Result<(), Failed> {
        let kind = settings.client_type();
        require(
            kind <= client_type::SIMPLE_CONSUMER,
            code::UNRECOGNIZED_CLIENT_TYPE,
            "pull consumers and lite consumers are not supported",
        )?;
        let language = settings.user_agent.as_ref().map(|it| it.language as usize);
        language.and_then(|it| LANGUAGES.get(it)).inspect(|name| client.language.set(name));
        client
            .request_timeout_ms
            .set(settings.request_timeout.and_then(|it| it.ms().try_into().ok()));
        self.introduce(client);
        settings.metric = Some(Metric { on: false });
        settings.backoff_policy =
            Some(match (&mut settings.publishing, &mut settings.subscription) {
                (Some(publishing), None) => self.set_up_producer(client, publishing)?,
                (None, Some(subscription)) => {
                    let manner = if kind == client_type::PUSH_CONSUMER { PUSHED } else { POLLING };
                    self.set_up_consumer(client, manner, subscription).await?
                }
                _ => {
                    return Err(Failed::new(
                        code::BAD_REQUEST,
                        "settings are a producer's or a consumer's",
                    ));
                }
            });
        Ok(())
    }

    fn set_up_producer(
        &self,
        client: &Client,
        publishing: &mut Publishing,
    ) -> Result<RetryPolicy, Failed> {
        // Java lists every topic that it has tried, and one refusal must not end its checks on the others.
        let may_send = |topic: &&_| self.topic(&Some(Clone::clone(*topic)), Actions::PUB).is_ok();
        self.answer_for_transactions(
            client,
            publishing.topics.iter().filter(may_send).map(|it| &*it.name),
        )?;
        publishing.max_body_size = self.session.messaging.settings.max_message_bytes as i32;
        publishing.validate_message_type = true;
        Ok(RetryPolicy { max_attempts: SEND_ATTEMPTS, ..exponential(10, 1_000, 2.0) })
    }

    async fn set_up_consumer(
        &self,
        client: &Client,
        manner: &'static str,
        subscription: &mut Subscription,
    ) -> Result<RetryPolicy, Failed> {
        let (messaging, name) = (&self.session.messaging, self.group(&subscription.group)?);
        let mut filters = Filters::new();
        for entry in &subscription.subscriptions {
            let topic = self.topic(&entry.topic, Actions::SUB)?;
            filters.insert(topic.to_owned(), filter_of(entry.expression.clone()));
        }
        let group = messaging.group(name).await?;
        self.join(client, ((name, group.id), manner), filters).await?;
        subscription.fifo = Some(group.settings.ordered);
        subscription.receive_batch_size = Some(MAX_RECORDS as i32);
        subscription.long_polling_timeout =
            subscription.long_polling_timeout.or(Some(Time::from_ms(POLL_MS)));
        let policy = match group.settings.backoff.as_deref() {
            None => listed(&messaging.settings.delay_levels_ms, client),
            Some(Backoff::Listed { delays_ms }) => listed(delays_ms, client),
            Some(&Backoff::Exponential { first_ms, most_ms, multiplier }) => {
                exponential(first_ms, most_ms, multiplier as f32)
            }
        };
        let max_attempts =
            group.settings.max_retries.saturating_add(1).try_into().unwrap_or(i32::MAX);
        Ok(RetryPolicy { max_attempts, ..policy })
    }
}

fn listed(delays_ms: &[u64], client: &Client) -> RetryPolicy {
    // Node.js ignores a list, and would then retry at once, or in order not at all. It gets a curve with the same ends.
    if let ("NODE_JS", &[first_ms, .., last_ms] | &[first_ms @ last_ms]) =
        (client.language.get(), delays_ms)
    {
        let steps = (delays_ms.len() - 1).max(1) as f32;
        let multiplier = (last_ms as f32 / first_ms.max(1) as f32).powf(steps.recip());
        return exponential(first_ms, last_ms, multiplier.max(1.0));
    }
    let next = delays_ms.iter().map(|&ms| Time::from_ms(ms as i64)).collect();
    RetryPolicy { customized: Some(CustomizedBackoff { next }), ..RetryPolicy::default() }
}

fn exponential(first_ms: u64, most_ms: u64, multiplier: f32) -> RetryPolicy {
    let [initial, max] = [first_ms, most_ms].map(|ms| Some(Time::from_ms(ms as i64)));
    let backoff = ExponentialBackoff { initial, max, multiplier };
    RetryPolicy { exponential: Some(backoff), ..RetryPolicy::default() }
}
