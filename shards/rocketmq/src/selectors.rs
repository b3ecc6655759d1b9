//! The SQL92 filters that one connection has in use, in its subscriptions and its waiting requests.
//! A parsed filter takes up to sixty times its text, so each is parsed once, and their sum is limited.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kerolox_broker::Selector;

use crate::refused::Refused;

const MAX_TOTAL_BYTES: usize = 256 << 10;
/// A shorter filter counts as this long, which keeps the table small enough to sweep.
const LEAST_BYTES: usize = 32;

#[derive(Default)]
pub(crate) struct Selectors {
    by_text: HashMap<Box<str>, Weak<Selector>>,
    total_bytes: usize,
    /// Kept from one pull to the next.
    last: Option<(Box<str>, Arc<Selector>)>,
}

impl Selectors {
    /// The inner error is the text's own fault.
    pub fn parse(&mut self, text: &str) -> Result<Result<Arc<Selector>, Arc<str>>, Refused> {
        if let Some((_, selector)) = self.last.as_ref().filter(|(last, _)| **last == *text) {
            return Ok(Ok(selector.clone()));
        }
        if let Some(selector) = self.by_text.get(text).and_then(Weak::upgrade) {
            return Ok(Ok(selector));
        }
        self.make_room(weight(text))?;
        let selector = match Selector::parse(text) {
            Ok(selector) => Arc::new(selector),
            Err(error) => return Ok(Err(error.to_string().into())),
        };
        if self.by_text.insert(text.into(), Arc::downgrade(&selector)).is_none() {
            self.total_bytes += weight(text);
        }
        self.last = Some((text.into(), selector.clone()));
        Ok(Ok(selector))
    }

    fn make_room(&mut self, bytes: usize) -> Result<(), Refused> {
        if self.total_bytes + bytes > MAX_TOTAL_BYTES {
            self.last = None;
            self.by_text.retain(|_, selector| selector.strong_count() > 0);
            self.total_bytes = self.by_text.keys().map(|text| weight(text)).sum();
        }
        Refused::if_over(self.total_bytes + bytes, MAX_TOTAL_BYTES, "bytes of SQL92 filters in use")
    }
}

fn weight(text: &str) -> usize {
    text.len().max(LEAST_BYTES)
}
