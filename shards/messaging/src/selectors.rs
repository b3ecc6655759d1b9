//! The SQL92 and long TAG filters that one connection has in use. A parsed filter takes up to sixty
//! times its text, so each is parsed once, and their sum is limited.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kerolox_broker::{Filter, Selector, TagFilter};
use kerolox_wire::pull;

use crate::refused::Refused;

const MAX_TOTAL_BYTES: usize = 256 << 10;
/// A shorter filter counts as this long, which keeps the tables small enough to sweep.
const LEAST_BYTES: usize = 32;

#[derive(Default)]
pub struct Selectors {
    sql: Table<Selector>,
    tags: Table<Filter>,
}

impl Selectors {
    /// The inner error is the text's own fault.
    pub fn parse(&mut self, text: &str) -> Result<Result<Arc<Selector>, Arc<str>>, Refused> {
        if let Some(selector) = self.sql.get(text) {
            return Ok(Ok(selector));
        }
        self.make_room(weight(text))?;
        Ok(match Selector::parse(text) {
            Ok(selector) => Ok(self.sql.insert(text, selector)),
            Err(error) => Err(error.to_string().into()),
        })
    }

    pub fn parse_tags(&mut self, text: &str) -> Result<Arc<Filter>, Refused> {
        if let Some(filter) = self.tags.get(text) {
            return Ok(filter);
        }
        self.make_room(weight(text))?;
        Ok(self.tags.insert(text, TagFilter::any_of(pull::tags(text)).into()))
    }

    fn make_room(&mut self, bytes: usize) -> Result<(), Refused> {
        if self.total_bytes() + bytes > MAX_TOTAL_BYTES {
            self.sql.sweep();
            self.tags.sweep();
        }
        let what = "bytes of long TAG and SQL92 filters in use";
        Refused::if_over(self.total_bytes() + bytes, MAX_TOTAL_BYTES, what)
    }

    fn total_bytes(&self) -> usize {
        self.sql.bytes + self.tags.bytes
    }
}

struct Table<T> {
    by_text: HashMap<Box<str>, Weak<T>>,
    bytes: usize,
    /// Kept from one pull to the next.
    last: Option<(Box<str>, Arc<T>)>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { by_text: HashMap::new(), bytes: 0, last: None }
    }
}

impl<T> Table<T> {
    fn get(&self, text: &str) -> Option<Arc<T>> {
        match &self.last {
            Some((last, parsed)) if **last == *text => Some(parsed.clone()),
            _ => self.by_text.get(text)?.upgrade(),
        }
    }

    fn insert(&mut self, text: &str, parsed: T) -> Arc<T> {
        let parsed = Arc::new(parsed);
        if self.by_text.insert(text.into(), Arc::downgrade(&parsed)).is_none() {
            self.bytes += weight(text);
        }
        self.last = Some((text.into(), parsed.clone()));
        parsed
    }

    fn sweep(&mut self) {
        self.last = None;
        self.by_text.retain(|_, parsed| parsed.strong_count() > 0);
        self.bytes = self.by_text.keys().map(|text| weight(text)).sum();
    }
}

fn weight(text: &str) -> usize {
    text.len().max(LEAST_BYTES)
}
