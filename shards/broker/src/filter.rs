//! Which of a topic's messages a subscriber wants.

use std::sync::Arc;

use kerolox_selector::Selector;
use kerolox_store::TagFilter;

/// A message is wanted if it has one of the tags, or any of the selectors matches it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Filter {
    tags: Option<TagFilter>,
    selectors: Vec<Arc<Selector>>,
}

/// Everything.
impl Default for Filter {
    fn default() -> Self {
        TagFilter::default().into()
    }
}

impl From<TagFilter> for Filter {
    fn from(tags: TagFilter) -> Self {
        Self { tags: Some(tags), selectors: Vec::new() }
    }
}

impl From<Arc<Selector>> for Filter {
    fn from(selector: Arc<Selector>) -> Self {
        Self { tags: None, selectors: vec![selector] }
    }
}

impl Filter {
    /// The same filter in the form that the index can apply, if it has one.
    pub fn indexed(&self) -> Option<&TagFilter> {
        self.tags.as_ref().filter(|_| self.selectors.is_empty())
    }

    /// The [`Selector::steps`] of all its selectors.
    pub fn steps(&self) -> usize {
        self.selectors.iter().map(|selector| selector.steps()).sum()
    }

    /// `property` looks a name up in the message, whose tag is the property named `tag`.
    pub fn accepts<'a>(&self, tag: &[u8], property: impl Fn(&[u8]) -> Option<&'a [u8]>) -> bool {
        self.tags.as_ref().is_some_and(|tags| tags.accepts(property(tag).unwrap_or_default()))
            || self.selectors.iter().any(|selector| selector.matches(&property))
    }

    /// Widens this to let through whatever `other` does too.
    pub fn include(&mut self, other: &Self) {
        if self.tags != other.tags {
            self.tags = [&self.tags, &other.tags]
                .into_iter()
                .flatten()
                .cloned()
                .reduce(|own, others| own.or(&others));
        }
        let new: Vec<_> = other
            .selectors
            .iter()
            .filter(|other| !self.selectors.contains(other))
            .cloned()
            .collect();
        self.selectors.extend(new);
    }
}
