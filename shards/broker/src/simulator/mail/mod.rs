//! A simulation of its own for mailboxes: one exchange that leads to three, which expire, overflow and have letters
//! rejected, and a fourth for their dead letters. It has the same faults as that for bundles.

mod actors;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerolox_store::{Flush, FormatId, Label};

use super::seeds::Batch;
use super::world::World;
use crate::Delivery;
use crate::message::Edit;
use crate::post::{
    Amendment, Binding, Buried, DEFAULT_REALM, Death, Exchange, Headers, Letter, Mailbox,
    MailboxSettings, Matching, PostFormat, Reason, Target,
};
use actors::Connection;

const EXCHANGE: &str = "all";
const NAMES: [&str; 4] = ["ranked", "brief", "short", "dead"];
const BRIEF: usize = 1;
const SHORT: usize = 2;
const DEAD: usize = 3;
const BRIEF_TTL_MS: u64 = 1_500;
const LONGEST_TTL_MS: u64 = 4_000;

const MUST_HAPPEN: &[&str] = &[
    "kills",
    "power losses",
    "letters delivered again",
    "letters expired",
    "letters overflowed",
    "letters rejected",
    "commits",
    "commits in doubt",
    "rollbacks",
];

/// A letter's copy in one of the first three mailboxes.
type Copy = (u64, usize);

#[derive(Default)]
pub(super) struct Mail {
    mailboxes: Vec<Arc<Mailbox>>,
    /// By the run of a process.
    connections: BTreeMap<u32, Connection>,
    /// The latest that has delivered.
    newest_run: u32,
    /// By serial number.
    sent: Vec<Sent>,
    confirmed: BTreeSet<Copy>,
    delivered: BTreeSet<Copy>,
    acknowledged: BTreeSet<Copy>,
    rejected: BTreeSet<Copy>,
    buried: BTreeSet<Copy>,
    /// In a transaction that has committed.
    finished_for_good: BTreeSet<Copy>,
}

struct Sent {
    has_ttl: bool,
    /// Of one in a transaction: whether that has been asked to commit.
    may_commit: Option<bool>,
}

/// A dead letter's properties are the number of its mailbox, and its reason.
pub(super) struct Format;

impl PostFormat for Format {
    fn headers(&self, _: &Letter) -> Headers {
        Headers::new()
    }

    fn bury(&self, letter: &Letter, Death { mailbox, reason, wall_ms, .. }: Death) -> Buried {
        let number = NAMES.iter().position(|name| *name == mailbox).unwrap();
        let ttl_ms =
            letter.ttl_ms.into_iter().chain((number == BRIEF).then_some(BRIEF_TTL_MS)).min();
        let is_due = ttl_ms.is_some_and(|ttl_ms| letter.stored_ms + ttl_ms <= wall_ms);
        assert!(reason != Reason::Expired || is_due, "a letter has expired early");
        assert!(
            reason != Reason::Overflow || number == SHORT,
            "a mailbox with no limit has overflowed"
        );
        Buried {
            properties: vec![number as u8, reason as u8],
            more_keys: Vec::new(),
            barred: Vec::new(),
        }
    }

    fn topic_format(&self) -> FormatId {
        unreachable!("no exchange has a topic")
    }

    fn write_for_topic(&self, _: &Letter, _: &Label, _: &mut Vec<u8>) {
        unreachable!("no exchange has a topic")
    }
}

/// It starts with its serial number, which decides the rest.
fn body(serial: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(serial);
    serial
        .to_le_bytes()
        .into_iter()
        .chain((0..1 << random.u32(..11)).map(|_| random.u8(..)))
        .collect()
}

impl World {
    /// At the master.
    pub(super) fn set_up_mail(&mut self) {
        let (realm, name) = (Arc::<str>::from(DEFAULT_REALM), Arc::<str>::from(EXCHANGE));
        let mut amendments = vec![Amendment::MakeExchange(Exchange {
            realm: realm.clone(),
            name: name.clone(),
            matching: Matching::Nothing,
            is_durable: true,
            goes_with_last_binding: false,
            is_internal: false,
            alternate: None,
            topic: None,
        })];
        for (number, own) in NAMES.into_iter().enumerate() {
            let settings = Box::new(MailboxSettings {
                is_durable: true,
                top_priority: if number == 0 { 2 } else { 0 },
                ttl_ms: (number == BRIEF).then_some(BRIEF_TTL_MS),
                most_letters: (number == SHORT).then_some(3),
                most_bytes: (number == SHORT && self.random.bool()).then_some(1_200),
                dead_letter_exchange: (number != DEAD).then(|| "".into()),
                dead_letter_key: Some(NAMES[DEAD].into()),
                ..MailboxSettings::default()
            });
            amendments.push(Amendment::MakeMailbox {
                realm: realm.clone(),
                name: own.into(),
                settings,
            });
            let target = Target::Mailbox(own.into());
            let binding = Binding {
                source: name.clone(),
                key: "".into(),
                target,
                condition: Default::default(),
            };
            amendments.extend((number != DEAD).then(|| Amendment::Bind(realm.clone(), binding)));
        }
        amendments
            .into_iter()
            .for_each(|it| self.edit(Edit::Post(it), |_, result| result.unwrap()));
        self.settle();
        let post = &self.process().cores[0].catalog.post;
        let mailboxes = NAMES.map(|name| post.mailbox(DEFAULT_REALM, name).unwrap().clone()).into();
        self.mail = Some(Mail { mailboxes, ..Mail::default() });
    }

    fn mail(&mut self) -> &mut Mail {
        self.mail.as_mut().expect("it has been set up")
    }

    /// Returns the copy that it is, or is the dead letter of.
    fn check_delivery(&mut self, number: usize, delivery: &Delivery) -> Copy {
        let letter = Letter::of(delivery.record.bytes());
        let serial = u64::from_le_bytes(*letter.body.first_chunk().unwrap());
        assert_eq!(letter.body, body(serial), "a letter is not as it was sent");
        let (run, is_repeat) = (self.process().run, delivery.is_repeat);
        self.trace(format_args!("letter {serial} {:?} from {}", letter.properties, NAMES[number]));
        let (copy, mail) =
            ((serial, letter.properties.first().map_or(number, |&it| it.into())), self.mail());
        assert_ne!(
            mail.sent[serial as usize].may_commit,
            Some(false),
            "{copy:?} was never committed"
        );
        // A commit that was in doubt has shown that it happened.
        if mail.sent[serial as usize].may_commit.is_some() {
            mail.confirmed.extend((0..DEAD).map(|number| (serial, number)));
        }
        if number == DEAD {
            let reason = usize::from(letter.properties[1]);
            assert!(
                reason != Reason::Rejected as usize || mail.rejected.contains(&copy),
                "{copy:?} was not rejected"
            );
            mail.buried.insert(copy);
            self.count(["letters rejected", "letters expired", "letters overflowed"][reason]);
            return copy;
        }
        // A delivery waits for no replica, so a master that has been replaced can repeat its successor's.
        mail.newest_run = mail.newest_run.max(run);
        if run < mail.newest_run {
            return copy;
        }
        assert!(!mail.finished_for_good.contains(&copy), "{copy:?} has come back after its commit");
        if !mail.delivered.insert(copy) {
            assert!(is_repeat, "{copy:?} has come again, and does not say so");
            self.count("letters delivered again");
        }
        copy
    }

    /// At the master, with nothing more going wrong.
    pub(super) fn finish_mail(&mut self) {
        self.hang_up();
        self.rest(LONGEST_TTL_MS + 3_000);
        self.drain(DEAD);
        let mail = self.mail();
        let is_gone =
            |mail: &Mail, copy| mail.acknowledged.contains(&copy) || mail.buried.contains(&copy);
        for &copy in
            mail.confirmed.iter().filter(|it| it.1 == BRIEF || mail.sent[it.0 as usize].has_ttl)
        {
            assert!(is_gone(mail, copy), "{copy:?} has not expired");
        }
        (0..NAMES.len()).for_each(|number| self.drain(number));
        let mail = self.mail();
        mail.confirmed
            .iter()
            .for_each(|&copy| assert!(is_gone(mail, copy), "{copy:?} has been lost"));
        self.rest(3_000);
    }

    /// Everything has been finished with, so nothing is to be ready or to take room.
    pub(super) fn check_mail_is_gone(&mut self) {
        for mailbox in self.mail().mailboxes.clone() {
            let (now, process) = (self.now, self.process());
            let core = process.owner(mailbox.log());
            let host = process.cores[core].host(mailbox.log());
            let depth = host.depth(mailbox.id(), now);
            assert_eq!(
                [depth.ready, depth.unacknowledged, depth.dying, depth.stored_bytes],
                [0; 4],
                "{}",
                mailbox.name
            );
        }
    }

    fn run_mail(&mut self) {
        // Otherwise a power cut may take what has been confirmed.
        self.messages.flush = Flush::Sync;
        self.deletes_unexpired = false;
        self.restart();
        self.set_up_mail();
        (0..self.random.u32(3..8)).for_each(|_| self.work_under_faults());
        self.finish_mail();
        self.check_mail_is_gone();
        self.kill();
        self.restart();
        self.rest(3_000);
        self.check_mail_is_gone();
        self.stop();
        self.check_store();
    }
}

#[test]
fn every_confirmed_letter_is_consumed_or_buried_after_every_fault() {
    let batch = Batch { test: "every_confirmed_letter", quick: 0..150, must_happen: MUST_HAPPEN };
    batch.run(|seed, is_traced| {
        let mut world = World { is_traced, ..World::new(seed, None) };
        world.run_mail();
        world
    });
}

#[test]
fn letters_outlast_their_master() {
    let batch = Batch {
        test: "outlast_their_master",
        quick: 0..25,
        must_happen: &["failovers", "letters expired", "commits"],
    };
    batch.run(|seed, is_traced| {
        let mut world =
            World { is_traced, deletes_unexpired: false, ..World::with_replicas(seed, None) };
        world.run_mail_with_replicas();
        world
    });
}
