//! The few settings that an operator may change on a running broker.
//!
//! A change holds on every replica until it is taken back. But a configuration that has since been made to keep
//! messages longer is obeyed too, so that neither wish can cost messages.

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
        let found = self.0.iter().find(|it| it.setting == setting)?;
        let is_age = matches!(setting, Setting::AgeMs | Setting::DeadLetterAgeMs);
        Some(if is_age && found.configured != configured {
            found.value.max(configured)
        } else {
            found.value
        })
    }

    /// `None` takes the change back.
    pub fn set(&mut self, setting: Setting, new: Option<Override>) {
        self.0.retain(|old| old.setting != setting);
        self.0.extend(new);
    }
}
