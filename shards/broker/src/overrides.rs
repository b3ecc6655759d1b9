//! The few settings that an operator may change on a running broker.
//!
//! A change lasts through restarts, until the configuration itself is changed: the newer wish wins.

use rkyv::{Archive, Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Setting {
    Permission,
    AgeMs,
    DeadLetterAgeMs,
    CreatesTopics,
    CreatesGroups,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Override {
    pub setting: Setting,
    pub value: u64,
    /// What the configuration said when it was made.
    pub configured: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Overrides(pub Vec<Override>);

impl Overrides {
    #[inline]
    pub fn get(&self, setting: Setting, configured: u64) -> Option<u64> {
        let is_in_force = |it: &&Override| (it.setting, it.configured) == (setting, configured);
        self.0.iter().find(is_in_force).map(|it| it.value)
    }

    pub fn put(&mut self, new: Override) {
        self.0.retain(|old| old.setting != new.setting);
        self.0.extend((new.value != new.configured).then_some(new));
    }
}
