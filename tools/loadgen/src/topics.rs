//! Very many topics, with one message in each.

use std::net::SocketAddr;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use kerolox_wire::body::{self, Route};
use kerolox_wire::code::request;
use kerolox_wire::pull::PullRequest;
use kerolox_wire::{Frame, record};

use crate::Target;
use crate::consumer::long_poll;
use crate::exchange::{self, Exchange, Step};
use crate::lone_send::LoneSends;
use crate::socket::Socket;
use crate::target::require_success;

/// Topics that are like a pattern, and have a number after its name.
pub struct Topics {
    pattern: Target,
    count: u64,
    /// The connection that creates them.
    admin: Socket,
    sends: LoneSends,
}

impl Topics {
    /// There are none at first.
    pub fn like(pattern: Target) -> Result<Self> {
        Ok(Self { admin: pattern.connect()?, pattern, count: 0, sends: LoneSends::new() })
    }

    pub fn create_another(&mut self) -> Result<()> {
        let topic = numbered(&self.pattern, self.count).topic;
        self.pattern.put_topic(&mut self.admin, &topic, "")?;
        self.count += 1;
        Ok(())
    }

    pub fn send_to_each(&mut self, body_bytes: usize) -> Result<()> {
        self.ask_about_each(self.pattern.address, Question::Send { body_bytes })
    }

    /// Checks that each topic has what [`Topics::send_to_each`] gave it, and nothing after it.
    pub fn check_messages(&mut self) -> Result<()> {
        self.ask_about_each(self.pattern.address, Question::Pull)
    }

    pub fn check_routes(&mut self, name_server: SocketAddr) -> Result<()> {
        self.ask_about_each(name_server, Question::Route)
    }

    fn ask_about_each(&mut self, address: SocketAddr, question: Question) -> Result<()> {
        let (server, count) = (Target { address, ..self.pattern.clone() }, self.count);
        let mut round = Round { topics: self, question, unasked: 0..count };
        exchange::run(&server, count, &mut round).map(drop)
    }
}

fn numbered(pattern: &Target, number: u64) -> Target {
    Target { topic: format!("{}-{number}", pattern.topic), ..pattern.clone() }
}

#[derive(Clone, Copy)]
enum Question {
    Send { body_bytes: usize },
    Pull,
    Route,
}

struct Round<'a> {
    topics: &'a mut Topics,
    question: Question,
    unasked: Range<u64>,
}

impl Round<'_> {
    fn check(&mut self, number: u64, reply: &Frame) -> Result<()> {
        require_success(reply)?;
        match self.question {
            Question::Send { .. } => {}
            Question::Pull => {
                let records: Vec<_> = record::iter(reply.body).collect();
                let [Some(record)] = &records[..] else {
                    bail!("a pull returned {} records, or a damaged one", records.len());
                };
                ensure!(self.topics.sends.is_body_of(number, record.body), "the body is wrong");
            }
            Question::Route => {
                let route = body::decode::<Route>(reply.body)?;
                let queues: u32 = route.queue_datas.iter().map(|it| it.write_queue_nums).sum();
                ensure!(queues == self.topics.pattern.queues, "the route has {queues} queues");
            }
        }
        Ok(())
    }
}

impl Exchange for Round<'_> {
    /// The topic's number, which is also its message's.
    type Call = u64;

    fn write(&mut self, _connection: usize, opaque: i32, out: &mut Vec<u8>) -> Option<u64> {
        let number = self.unasked.next()?;
        let (target, sends) = (numbered(&self.topics.pattern, number), &mut self.topics.sends);
        match self.question {
            Question::Send { body_bytes } => sends.write(&target, number, body_bytes, opaque, out),
            Question::Pull => {
                let queue = sends.stamp(number).queue(target.queues);
                let pull = PullRequest { wait_ms: 0, ..long_poll(&target.topic, queue, 0, 2) };
                pull.write(target.request(out, request::PULL_MESSAGE, opaque)).finish(&[]);
            }
            Question::Route => target
                .request(out, request::GET_ROUTEINFO_BY_TOPIC, opaque)
                .text("topic", &target.topic)
                .finish(&[]),
        }
        Some(number)
    }

    fn handle(&mut self, number: u64, reply: &Frame) -> Result<Step> {
        self.check(number, reply).with_context(|| numbered(&self.topics.pattern, number).topic)?;
        Ok(Step::Done { body_bytes: 0 })
    }
}
