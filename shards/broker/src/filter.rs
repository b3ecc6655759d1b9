//! Which of a topic's messages a subscriber wants.

use std::sync::Arc;

use kerolox_selector::Selector;
use kerolox_store::TagFilter;

#[derive(Debug, Clone, PartialEq)]
pub enum Filter {
    /// Applied from the index.
    Tags(TagFilter),
    /// Any of these, applied by the front end to each message's properties.
    Selectors(Vec<Arc<Selector>>),
}

impl Default for Filter {
    fn default() -> Self {
        Self::Tags(TagFilter::default())
    }
}

impl Filter {
    /// Widens this to let through whatever `other` does too.
    pub(crate) fn include(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Selectors(own), Self::Selectors(others)) => {
                let new: Vec<_> =
                    others.iter().filter(|other| !own.contains(other)).cloned().collect();
                own.extend(new);
            }
            (own, _) if own == other => {}
            _ => *self = Self::default(),
        }
    }
}
