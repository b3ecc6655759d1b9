//! What readers are given, against what was sent.

use std::collections::BTreeMap;

use kerolox_simulation::record::{self, Record};
use kerolox_store::ReadError;

use super::{Sent, Streams, TRANSACTORS};
use crate::message::{Message, QueueRequest};
use crate::simulator::world::World;
use crate::{Error, GroupId, Place};

impl Streams {
    fn counts(&self, sent: &Sent) -> bool {
        sent.is_acknowledged
            && sent.transaction.is_none_or(|number| self.transactions[number].has_committed)
    }

    /// By offset.
    fn expected(&self, place: Place) -> BTreeMap<u64, &Sent> {
        self.sent
            .iter()
            .filter(|it| it.place == place && self.counts(it))
            .map(|it| (it.offset.unwrap(), it))
            .collect()
    }
}

impl World {
    /// With the offset that it has read to.
    fn read_stream(&mut self, place: Place) -> (Vec<Record>, u64) {
        let (mut records, mut offset) = (Vec::new(), 0);
        for _ in 0..10_000 {
            let at_once = self.random.u32(1..20);
            let pull = |reply| QueueRequest::Pull(Self::pull_request(offset, at_once), reply);
            match self.call(place.log, |reply| Message::Queue(place, pull(reply))) {
                Ok(pulled) if offset == pulled.offsets.end => return (records, offset),
                Ok(pulled) => {
                    let found = pulled.found.expect("nothing expires");
                    records.extend(record::parse(&found));
                    offset = found.next_offset;
                }
                Err(Error::Read(ReadError::Index)) => self.rest(1_000),
                Err(error) => panic!("a read fails: {error}"),
            }
        }
        panic!("{place:?} cannot be read to its end");
    }

    /// What holds at any time, on any replica. Returns each queue's serial numbers.
    pub(in crate::simulator) fn check_streams(&mut self) -> Vec<Vec<u64>> {
        self.rest(500);
        let read = Vec::from_iter(
            self.streams().places.clone().into_iter().map(|place| (place, self.read_stream(place))),
        );
        let streams = self.streams();
        for (place, (records, _)) in &read {
            for record in records {
                let sent = &mut streams.sent[record.serial.get() as usize];
                let known = *sent.offset.get_or_insert(record.offset.get());
                assert_eq!((sent.place, known), (*place, record.offset.get()), "{sent:?}");
                sent.is_acknowledged = true;
                if let Some(transaction) =
                    sent.transaction.map(|number| &mut streams.transactions[number])
                {
                    assert!(transaction.may_commit, "it was never committed: {sent:?}");
                    transaction.has_committed = true;
                }
            }
            let own = records
                .iter()
                .filter(|it| streams.sent[it.serial.get() as usize].transaction.is_none());
            assert!(
                own.map(|it| it.serial.get()).is_sorted_by(|a, b| a < b),
                "{place:?} is out of order"
            );
        }
        for (place, (records, end)) in &read[..2] {
            let expected = Vec::from_iter(
                streams.expected(*place).range(..end).map(|(_, it)| it.member.serial),
            );
            assert_eq!(Vec::from_iter(records.iter().map(|it| it.serial)), expected, "{place:?}");
        }
        read.into_iter()
            .map(|(_, (records, _))| records.iter().map(|it| it.serial.get()).collect())
            .collect()
    }

    /// At the master. Every transaction ends, every bundle is stored, and only each key's last message stays.
    pub(in crate::simulator) fn finish_streams(&mut self) {
        self.rest(2_000);
        (0..4).for_each(|writer| self.send_again(writer));
        // The others time out.
        self.start_afresh(0);
        self.rest(12_000);
        self.check_streams();
        self.rest(12_000);
        let read = self.check_streams();
        self.check_compacted(&read);
        let streams = self.streams();
        assert!(
            streams.sent.iter().all(|it| it.is_acknowledged || it.transaction.is_some()),
            "sends have not resumed"
        );
        let (places, mut last) = (streams.places.clone(), [None; TRANSACTORS]);
        for (transaction, number) in
            streams.transactions.iter().zip(0..).filter(|(it, _)| it.has_committed)
        {
            last[transaction.transactor] = Some(number);
        }
        for (index, &place) in places.iter().enumerate() {
            let span = self
                .call(place.log, |reply| Message::Queue(place, QueueRequest::Span(reply)))
                .unwrap();
            assert_eq!(span.offsets.end, span.unstable_end, "a transaction hangs in {place:?}");
            let bookmark =
                |reply| Message::Queue(place, QueueRequest::Bookmark(GroupId(index as u64), reply));
            let offset = self.call(place.log, bookmark).unwrap().map(|it| it.offset);
            assert_eq!(
                offset,
                last.get(index).copied().flatten(),
                "the offset is not the last committed transaction's"
            );
        }
        if self.disk().paths().iter().any(|path| {
            path.extension().is_some_and(|it| it == "cleaned")
                && !path.to_string_lossy().contains("metadata")
        }) {
            self.count("cleaned files");
        }
    }

    /// For a replica that has had time for its passes.
    pub(in crate::simulator) fn check_compacted(&mut self, read: &[Vec<u64>]) {
        for (index, serials) in read.iter().enumerate().skip(2) {
            let streams = self.streams();
            let all = streams.expected(streams.places[index]);
            let last = BTreeMap::from_iter(all.values().map(|it| (it.member.key, it)));
            let mut kept = Vec::from_iter(last.values().filter(|it| it.member.is_tombstone == 0));
            kept.sort_by_key(|it| it.offset);
            assert_eq!(
                *serials,
                Vec::from_iter(kept.iter().map(|it| it.member.serial.get())),
                "queue {index}: {all:#?}"
            );
            let happened = [
                (all.len() > last.len(), "superseded messages"),
                (last.len() > kept.len(), "tombstones removed"),
            ];
            happened.into_iter().filter(|it| it.0).for_each(|(_, what)| self.count(what));
        }
    }
}
