//! How long a topic keeps its messages.

use kerolox_store::{Compaction, Retention};
use rkyv::{Archive, Deserialize, Serialize};

use crate::{Overrides, Setting, TopicSettings};

/// A topic's own limits. Where it has none, the broker's apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct TopicRetention {
    pub age_ms: Option<u64>,
    /// For each queue.
    pub bytes: Option<u64>,
    pub has_dead_letters: bool,
    pub compaction: Option<Compaction>,
    /// Only compaction removes messages, whatever the limits say.
    pub never_expires: bool,
}

impl TopicRetention {
    pub const FOR_EVER_MS: u64 = u64::MAX;
}

/// The broker's ages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RetentionPolicy {
    pub age_ms: u64,
    pub dead_letter_age_ms: u64,
}

impl RetentionPolicy {
    /// The configured ages, as an operator may since have changed them.
    pub fn in_force(self, overrides: &Overrides) -> Self {
        let age_ms = overrides.get(Setting::AgeMs, self.age_ms);
        let dead_letter_age_ms = overrides.get(Setting::DeadLetterAgeMs, self.dead_letter_age_ms);
        Self {
            age_ms: age_ms.unwrap_or(self.age_ms),
            // Keeping messages longer must not leave their dead letters to go first.
            dead_letter_age_ms: dead_letter_age_ms
                .unwrap_or(self.dead_letter_age_ms.max(age_ms.unwrap_or(0))),
        }
    }

    /// `None` for ever.
    pub fn age_ms(self, settings: &TopicSettings) -> Option<u64> {
        self.apply(settings).age_ms
    }

    pub(crate) fn apply(self, settings: &TopicSettings) -> Retention {
        let own = settings.retention;
        let default_ms = if own.has_dead_letters { self.dead_letter_age_ms } else { self.age_ms };
        // A repeat is known only by the message that it repeats.
        let window_ms = settings.deduplication.map_or(0, |rule| rule.window_ms);
        let age_ms = Some(own.age_ms.unwrap_or(default_ms).max(window_ms));
        Retention {
            age_ms: age_ms.filter(|&ms| ms != TopicRetention::FOR_EVER_MS && !own.never_expires),
            is_scheduled: own.age_ms.is_none(),
            bytes: own.bytes.filter(|_| !own.never_expires),
            compaction: own.compaction,
        }
    }
}

#[test]
fn a_topics_own_age_wins_but_never_cuts_its_deduplication_window_short() {
    let age_of = |age_ms, has_dead_letters, window_ms: Option<u64>| {
        let retention = TopicRetention { age_ms, has_dead_letters, ..TopicRetention::default() };
        let deduplication =
            window_ms.map(|window_ms| crate::Deduplication { window_ms, by_key: false });
        let settings = TopicSettings { retention, deduplication, ..TopicSettings::with_queues(1) };
        RetentionPolicy { age_ms: 10, dead_letter_age_ms: 20 }.apply(&settings).age_ms
    };
    assert_eq!(
        [age_of(None, false, None), age_of(None, true, None), age_of(Some(5), true, None)],
        [10, 20, 5].map(Some)
    );
    assert_eq!(
        [age_of(Some(5), false, Some(7)), age_of(Some(u64::MAX), false, None)],
        [Some(7), None]
    );
}
