//! A publisher, and a consumer of each mailbox. They use the broker as a front end does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;

use kerolox_store::{Batch, LogId, WriteError};

use super::{Copy, DEAD, EXCHANGE, Format, LONGEST_TTL_MS, Sent, body};
use crate::host::MailRequest;
use crate::message::{Command, Message};
use crate::post::{DEFAULT_REALM, Letter};
use crate::simulator::world::World;
use crate::{Consumer, Delivery, Hold, Intent, Parcels, PeerId, Settlement, Ticket};

const PEER: PeerId = PeerId { core: 0, serial: 1 };
const PLENTY: i64 = 1 << 40;

#[derive(Default)]
pub struct Connection {
    /// The mailboxes that it has asked to consume.
    consuming: BTreeSet<usize>,
    held: Vec<Held>,
    away: BTreeMap<LogId, VecDeque<Copy>>,
    transaction: Option<Transaction>,
    /// Those whose commits must be asked for again.
    doubtful: Vec<Transaction>,
}

#[derive(Clone, Copy)]
struct Held {
    mailbox: usize,
    copy: Copy,
    ticket: Ticket,
}

#[derive(Default)]
struct Transaction {
    serial: u64,
    parcels: Parcels,
    /// How many copies are being staged, or logs synced.
    awaited: usize,
    has_failed: bool,
    acknowledged: Option<Held>,
}

impl World {
    fn connection(&mut self) -> &mut Connection {
        let run = self.process().run;
        self.mail().connections.entry(run).or_default()
    }

    pub(in crate::simulator) fn act_on_mail(&mut self) {
        // A slave may not have heard of the mailboxes yet.
        if !self.process().is_writable(0) {
            return;
        }
        let (number, held) = (self.random.usize(..=DEAD), self.connection().held.len());
        match self.random.u8(..20) {
            0..7 => self.publish(false),
            7..9 if self.connection().transaction.is_none() => self.publish(true),
            9 => self.commit_again(),
            10..13 => {
                let letters = self.random.i64(1..5);
                self.ask_for(number, letters)
            }
            _ if held > 0 => {
                let index = self.random.usize(..held);
                let held = self.connection().held.swap_remove(index);
                let mut settlement = Settlement::default();
                match self.random.u8(..5) {
                    0 => settlement.returned.push(held.ticket),
                    1 if held.mailbox != DEAD => {
                        self.mail().rejected.insert(held.copy);
                        settlement.rejected.push(held.ticket);
                    }
                    _ => {
                        self.note_acknowledged(held);
                        settlement.finished.push(held.ticket);
                    }
                }
                self.tell_mailbox(held.mailbox, settlement);
            }
            _ => {}
        }
    }

    fn note_acknowledged(&mut self, held: Held) {
        self.mail().acknowledged.extend((held.mailbox != DEAD).then_some(held.copy));
    }

    /// A real connection can do so even while there are too few replicas.
    fn tell_mailbox(&mut self, number: usize, settlement: Settlement) {
        let Settlement { finished, returned, rejected, .. } = &settlement;
        self.trace(format_args!(
            "{number} finishes {finished:?}, returns {returned:?} and rejects {rejected:?}"
        ));
        let place = self.mail().mailboxes[number].place;
        let request = Message::Mail(place, MailRequest::Settle((PEER, number as u64), settlement));
        _ = self.process().send(0, place.log, request);
    }

    fn ask_for(&mut self, number: usize, letters: i64) {
        let grant = move |world: &mut Self| {
            world.tell_mailbox(
                number,
                Settlement { credit: (letters, PLENTY), ..Settlement::default() },
            )
        };
        if !self.connection().consuming.insert(number) {
            return grant(self);
        }
        let place = self.mail().mailboxes[number].place;
        let consumer =
            Consumer { peer: PEER, number: number as u64, priority: 0, is_exclusive: false };
        self.ask(
            place.log,
            |reply| Message::Mail(place, MailRequest::Consume(consumer, reply)),
            move |world, result| match result {
                Ok(()) => grant(world),
                Err(_) => _ = world.connection().consuming.remove(&number),
            },
        );
    }

    pub(in crate::simulator) fn handle_letters(&mut self, mailbox: usize, letters: Vec<Delivery>) {
        for delivery in letters {
            let (copy, ticket) = (self.check_delivery(mailbox, &delivery), delivery.ticket);
            let held = &mut self.connection().held;
            assert!(
                !held.iter().any(|it| (it.mailbox, it.ticket) == (mailbox, ticket)),
                "{copy:?} is out twice"
            );
            held.push(Held { mailbox, copy, ticket });
        }
    }

    /// Cancels every consumer, and gives back what it holds.
    pub(super) fn hang_up(&mut self) {
        self.commit_again();
        for number in std::mem::take(&mut self.connection().consuming) {
            let place = self.mail().mailboxes[number].place;
            let cancel =
                |reply| Message::Mail(place, MailRequest::Cancel((PEER, number as u64), reply));
            self.ask(place.log, cancel, |_, result| _ = result.unwrap());
        }
        self.rest(2_000);
        for held in std::mem::take(&mut self.connection().held) {
            self.tell_mailbox(
                held.mailbox,
                Settlement { returned: vec![held.ticket], ..Settlement::default() },
            );
        }
    }

    pub(super) fn drain(&mut self, number: usize) {
        self.ask_for(number, PLENTY);
        self.rest(1_000);
        for held in std::mem::take(&mut self.connection().held) {
            self.note_acknowledged(held);
            self.tell_mailbox(
                held.mailbox,
                Settlement { finished: vec![held.ticket], ..Settlement::default() },
            );
        }
    }

    fn publish(&mut self, is_staged: bool) {
        let (serial, priority) = (self.mail().sent.len() as u64, self.random.u8(..4));
        let ttl_ms = (self.random.u8(..4) == 0).then(|| self.random.u64(..LONGEST_TTL_MS));
        let letter = Letter {
            exchange: EXCHANGE,
            priority,
            ttl_ms,
            body: &body(serial),
            ..Letter::default()
        };
        let outlets = self.process().cores[0]
            .catalog
            .route(DEFAULT_REALM, (&letter, &[]), Default::default)
            .unwrap();
        assert_eq!(outlets.len(), DEAD);
        self.trace(format_args!(
            "letter {serial} is sent, with the TTL {ttl_ms:?}; staged: {is_staged}"
        ));
        self.mail()
            .sent
            .push(Sent { has_ttl: ttl_ms.is_some(), may_commit: is_staged.then_some(false) });
        if is_staged {
            self.connection().transaction =
                Some(Transaction { serial, awaited: DEAD, ..Transaction::default() });
        }
        for (number, outlet) in outlets.iter().enumerate() {
            let (to, mut batch) = (outlet.destination(&letter, &Format), Batch::default());
            let Ok(()) = batch.push::<Infallible>(
                to.place.queue,
                to.format,
                is_staged.then(|| Hold::Staged.encode()),
                |out| {
                    letter.write(out);
                    Ok(())
                },
            );
            let log = to.place.log;
            self.process().send(0, log, Message::Append { origin: 0, log, batch }).unwrap();
            self.connection().away.entry(log).or_default().push_back((serial, number));
        }
    }

    pub(in crate::simulator) fn handle_copy(
        &mut self,
        log: LogId,
        batch: Batch,
        result: Result<(), WriteError>,
    ) {
        let copy = self.connection().away.get_mut(&log).and_then(VecDeque::pop_front).unwrap();
        let placed = batch.places().next().flatten().filter(|_| result.is_ok());
        let Some(transaction) =
            self.connection().transaction.as_mut().filter(|it| it.serial == copy.0)
        else {
            return self.mail().confirmed.extend(placed.map(|_| copy));
        };
        placed.inspect(|it| transaction.parcels.entry(log).or_default().release(it.first_handle));
        if transaction.is_ready_after(placed.is_some()) {
            self.prepare();
        }
    }

    fn prepare(&mut self) {
        let held = self.connection().held.pop_if(|it| it.mailbox != DEAD);
        let mailbox = held.map(|it| self.mail().mailboxes[it.mailbox].clone());
        let rolls_back = self.random.u8(..4) == 0;
        let transaction = self.connection().transaction.as_mut().unwrap();
        if let Some((held, mailbox)) = held.zip(mailbox) {
            transaction.parcels.entry(mailbox.log()).or_default().finish(&mailbox, held.ticket);
        }
        (transaction.acknowledged, transaction.awaited) = (held, transaction.parcels.len());
        if transaction.has_failed || rolls_back {
            return self.abandon();
        }
        for log in Vec::from_iter(transaction.parcels.keys().copied()) {
            self.ask(
                log,
                |reply| Message::Sync(log, reply),
                |world, result| {
                    let transaction = world.connection().transaction.as_mut().unwrap();
                    if transaction.is_ready_after(result.is_ok()) {
                        if transaction.has_failed {
                            world.abandon()
                        } else {
                            let transaction = world.connection().transaction.take().unwrap();
                            world.commit_parcels(transaction)
                        }
                    }
                },
            );
        }
    }

    fn abandon(&mut self) {
        let Transaction { parcels, acknowledged, .. } =
            self.connection().transaction.take().unwrap();
        self.connection().held.extend(acknowledged);
        for (log, parcel) in parcels {
            _ = self.process().send(0, log, Message::Unstage(log, parcel.into_staged()));
        }
        self.count("rollbacks");
    }

    fn commit_again(&mut self) {
        std::mem::take(&mut self.connection().doubtful)
            .into_iter()
            .for_each(|it| self.commit_parcels(it));
    }

    fn commit_parcels(&mut self, transaction: Transaction) {
        let (serial, parcels, acknowledged) =
            (transaction.serial, transaction.parcels.clone(), transaction.acknowledged);
        self.mail().sent[serial as usize].may_commit = Some(true);
        acknowledged.into_iter().for_each(|held| self.note_acknowledged(held));
        let intent = Box::new(Intent::Commit { parcels, unused_id: serial as i64 | i64::MIN });
        let commit =
            |reply| Message::Control(Command::Transact(serial.to_string().into(), intent, reply));
        self.ask(LogId::METADATA, commit, move |world, result| {
            if result.is_err() {
                world.connection().doubtful.push(transaction);
                return world.count("commits in doubt");
            }
            world.mail().confirmed.extend((0..DEAD).map(|number| (serial, number)));
            world.mail().finished_for_good.extend(acknowledged.map(|held| held.copy));
            world.count("commits");
        });
    }
}

impl Transaction {
    /// Returns whether that was the last step that it awaited.
    fn is_ready_after(&mut self, has_succeeded: bool) -> bool {
        self.has_failed |= !has_succeeded;
        self.awaited -= 1;
        self.awaited == 0
    }
}
