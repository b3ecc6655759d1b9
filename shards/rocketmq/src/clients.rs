//! Who is connected, and questions that a tool puts to a consumer through the broker.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use futures_channel::oneshot;
use kerolox_admin::READ;
use kerolox_broker::{Client, Handle, PeerId};
use kerolox_runtime::{Now, unless};
use kerolox_wire::code::{request, response};
use kerolox_wire::pull::{self, TAG_EXPRESSION};
use kerolox_wire::record::offset_id_handle;
use kerolox_wire::{Encoding, FieldError, Frame, FrameWriter, Head, body};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::session::Session;
use kerolox_messaging::Refused;
use kerolox_messaging::stored;

const PATIENCE_MS: u64 = 10_000;
const MAX_QUESTIONS: usize = 64;

/// A reply's code, remark and body.
type Answer = (i32, String, Vec<u8>);

/// Those that consumers have yet to answer. One core asks, and the consumer's may be another.
#[derive(Default)]
pub struct Questions(Mutex<Unanswered>);

#[derive(Default)]
struct Unanswered {
    by_opaque: HashMap<(PeerId, i32), oneshot::Sender<Answer>>,
    last_opaque: i32,
}

impl Session {
    pub async fn consumers(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let group = frame.fields.text("consumerGroup")?;
        let members = self.messaging.broker.members(group.into()).await?;
        let (_, _, first) = members.first().ok_or_else(|| offline(group))?;
        let mut subscriptions = BTreeMap::new();
        for (_, _, member) in &members {
            for (topic, (kind, text)) in &member.profile.filters {
                subscriptions.entry(topic).or_insert_with(|| {
                    let tags = Vec::from_iter(pull::tags(text).filter(|_| *kind == TAG_EXPRESSION));
                    let version = member.subscriptions.get(topic).map(|it| it.version);
                    json!({ "topic": topic, "subString": text, "expressionType": kind, "tagsSet": tags, "subVersion": version })
                });
            }
        }
        let broadcasts = first.subscriptions.values().any(|it| it.broadcast);
        let answer = json!({
            "connectionSet": Vec::from_iter(members.iter().map(|(_, client, _)| connection(client))),
            "subscriptionTable": subscriptions,
            "consumeType": Some(first.profile.manner).filter(|it| !it.is_empty()).unwrap_or("CONSUME_ACTIVELY"),
            "messageModel": if broadcasts { "BROADCASTING" } else { "CLUSTERING" },
            "consumeFromWhere": Some(first.profile.start).filter(|it| !it.is_empty()),
        });
        self.succeed_with(frame.head, &body::encode(&answer))
    }

    pub async fn producers(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let group = frame.fields.text("producerGroup")?;
        let producers = self.messaging.broker.producers(Some(group.into())).await?;
        if producers.is_empty() {
            return Err(Refused::new(
                response::SYSTEM_ERROR,
                format!("no producer of the group {group} is connected"),
            ));
        }
        let connections = Vec::from_iter(producers.iter().map(|(_, client)| connection(client)));
        self.succeed_with(frame.head, &body::encode(&json!({ "connectionSet": connections })))
    }

    pub async fn all_producers(&self, frame: &Frame<'_>) -> Result<(), Refused> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (group, client) in self.messaging.broker.producers(None).await? {
            let Client { id, address, language, version, heard_wall_ms } = &*client;
            groups.entry(group).or_default().push(json!({
                "clientId": id, "remoteIP": address, "language": language, "version": version, "lastUpdateTimestamp": heard_wall_ms,
            }));
        }
        self.succeed_with(frame.head, &body::encode(&json!({ "data": groups })))
    }

    /// For its state, or to consume one message.
    pub fn ask_consumer(self: &Rc<Self>, frame: &Frame) -> Result<(), Refused> {
        let (head, fields, caller) = (frame.head, frame.fields, self.caller());
        let (group, client_id) =
            (fields.text("consumerGroup")?.to_owned(), fields.text("clientId")?.to_owned());
        let wants_stacks = fields.get("jstackEnable") == Some(b"true");
        let handle = || offset_id_handle(fields.text("msgId")?).ok_or(FieldError::Invalid("msgId"));
        let handle = (head.code == request::CONSUME_MESSAGE_DIRECTLY).then(handle).transpose()?;
        self.later(head, async move |session| {
            let broker = &session.messaging.broker;
            let mut members = broker.members(group.as_str().into()).await?.into_iter();
            let member = members.rfind(|(_, _, member)| *member.client_id == client_id);
            let (peer, ..) = member.ok_or_else(|| offline(&group))?;
            let message = match handle {
                Some(handle) => {
                    Some(stored::find_for(broker, Handle(handle), &caller, READ).await?)
                }
                None => None,
            };
            let (code, remark, body) = session
                .ask(peer, head.code, |question| {
                    question
                        .text("consumerGroup", &group)
                        .text("clientId", &client_id)
                        .text("brokerName", &session.messaging.settings.broker_name)
                        .boolean("jstackEnable", wants_stacks)
                        .finish(message.as_ref().map_or(&[], |it| it.record.bytes()))
                })
                .await?;
            if code == response::SUCCESS {
                session.succeed_with(head, &body)
            } else {
                Err(Refused::new(code, remark))
            }
        })
    }

    pub fn handle_answer(&self, frame: &Frame) {
        if let Some(asker) =
            self.front.questions.0.lock().by_opaque.remove(&(self.peer, frame.head.opaque))
        {
            // It may have given up.
            let _ = asker.send((frame.head.code, frame.remark_text(), frame.body.to_vec()));
        }
    }

    async fn ask(
        &self,
        peer: PeerId,
        code: i32,
        write: impl FnOnce(FrameWriter),
    ) -> Result<Answer, Refused> {
        let (broker, questions) = (&self.messaging.broker, &self.front.questions);
        let (asker, answer) = oneshot::channel();
        let opaque = {
            let mut unanswered = questions.0.lock();
            if unanswered.by_opaque.len() >= MAX_QUESTIONS {
                return Err(Refused::new(
                    response::SERVICE_NOT_AVAILABLE,
                    "too many consumers are being asked; try again",
                ));
            }
            // The broker's other requests have 0.
            let opaque = unanswered.last_opaque % i32::MAX + 1;
            unanswered.last_opaque = opaque;
            unanswered.by_opaque.insert((peer, opaque), asker);
            opaque
        };
        let mut question = Vec::new();
        write(FrameWriter::new(&mut question, Head::request(Encoding::Json, code, opaque)));
        broker.tell_peer(peer, question);
        let deadline_ms = Now::read().steady_ms + PATIENCE_MS;
        let is_late = || Now::read().steady_ms >= deadline_ms || broker.is_stopping();
        let answered = unless(is_late, answer).await;
        questions.0.lock().by_opaque.remove(&(peer, opaque));
        match answered {
            Some(Ok(answer)) => Ok(answer),
            _ => Err(Refused::new(
                response::CONSUME_MSG_TIMEOUT,
                "the consumer has not answered in 10 s",
            )),
        }
    }
}

fn connection(Client { id, address, language, version, .. }: &Client) -> Value {
    json!({ "clientId": id, "clientAddr": address, "language": language, "version": version })
}

fn offline(group: &str) -> Refused {
    Refused::new(
        response::CONSUMER_NOT_ONLINE,
        format!("no such member of the group {group} is online"),
    )
}
