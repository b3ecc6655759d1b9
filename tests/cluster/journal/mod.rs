//! What the Java application was told, and whether the brokers kept their word.

mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use crate::rig::Contents;

#[derive(Default)]
pub struct Journal {
    /// By broker: where acknowledgements and deliveries have said that messages are.
    places: BTreeMap<String, Contents>,
    /// Acknowledged or committed, and so to be delivered.
    promised: BTreeSet<String>,
    /// Rolled back, and so never to be.
    withdrawn: BTreeSet<String>,
    due_ms: BTreeMap<String, u64>,
    first_consumed_ms: BTreeMap<String, u64>,
    /// How many lines have begun with each word.
    counts: BTreeMap<String, usize>,
    pub topics: Vec<String>,
    pub first_failure: Option<String>,
}

impl Journal {
    /// Fails if the line gives a message an offset that another has had.
    pub fn record(&mut self, line: &str) -> Result<()> {
        let words: Vec<_> = line.split(' ').collect();
        *self.counts.entry(words[0].to_owned()).or_default() += 1;
        match words[..] {
            ["stored", text, broker, queue, offset] => {
                self.promised.insert(text.to_owned());
                self.place(text, broker, (queue.parse()?, offset.parse()?))?;
            }
            ["delayed", text, due_ms] => {
                self.promised.insert(text.to_owned());
                self.due_ms.insert(text.to_owned(), due_ms.parse()?);
            }
            ["committed", text] => _ = self.promised.insert(text.to_owned()),
            ["withdrawn", text] => _ = self.withdrawn.insert(text.to_owned()),
            ["consumed", text, broker, queue, offset, wall_ms] => {
                self.first_consumed_ms.entry(text.to_owned()).or_insert(wall_ms.parse()?);
                self.place(text, broker, (queue.parse()?, offset.parse()?))?;
            }
            ["created", topic] => self.topics.push(topic.to_owned()),
            ["failed", ..] => _ = self.first_failure.get_or_insert_with(|| line.to_owned()),
            ["finished"] => {}
            _ => bail!("the application said {line:?}"),
        }
        Ok(())
    }

    fn place(&mut self, text: &str, broker: &str, place: (u32, u64)) -> Result<()> {
        let earlier = self.places.entry(broker.to_owned()).or_default().insert(place, text.into());
        ensure!(
            earlier.is_none_or(|earlier| earlier == text.as_bytes()),
            "{place:?} of {broker} has been used again, for {text}"
        );
        Ok(())
    }

    pub fn count(&self, first_word: &str) -> usize {
        self.counts.get(first_word).copied().unwrap_or(0)
    }

    /// How many messages the broker is known to have taken.
    pub fn count_on(&self, broker: &str) -> usize {
        self.places.get(broker).map_or(0, Contents::len)
    }

    pub fn summary(&self) -> String {
        format!("{:?}", self.counts)
    }

    /// The consumer has had all that was promised, and nothing that was rolled back.
    pub fn check_deliveries(&self) -> Result<()> {
        let is_consumed = |text: &&String| self.first_consumed_ms.contains_key(*text);
        let missing: Vec<_> = self.promised.iter().filter(|text| !is_consumed(text)).collect();
        if let Some(first) = missing.first() {
            bail!("{} messages were never delivered, such as {first}", missing.len());
        }
        match self.withdrawn.iter().find(is_consumed) {
            Some(text) => bail!("{text} was rolled back, and delivered"),
            None => Ok(()),
        }
    }

    /// Kerolox promises this. Apache's broker rounds a timer down to a second.
    pub fn check_timers(&self) -> Result<()> {
        for (text, due_ms) in &self.due_ms {
            let is_early = self.first_consumed_ms.get(text).is_some_and(|at_ms| at_ms < due_ms);
            ensure!(!is_early, "{text} was delivered early");
        }
        Ok(())
    }

    /// A replica has each message where it was said to be and nowhere else, and none that was rolled
    /// back. An outcome or a timer that a new master acted on again would be there twice.
    pub fn check_replica(&self, broker: &str, stored: &Contents) -> Result<()> {
        self.places.get(broker).map_or(Ok(()), |told| check_places(told, stored))?;
        let mut texts = BTreeSet::new();
        for text in stored.values().map(|body| String::from_utf8_lossy(body)) {
            ensure!(!self.withdrawn.contains(&*text), "{text} was rolled back, and is in a queue");
            ensure!(texts.insert(text.clone()), "{text} is stored twice");
        }
        Ok(())
    }
}

pub fn check_places(told: &Contents, stored: &Contents) -> Result<()> {
    match told.iter().find(|&(place, body)| stored.get(place) != Some(body)) {
        Some((place, _)) => bail!("{place:?} has been lost or used again"),
        None => Ok(()),
    }
}
