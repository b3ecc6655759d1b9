//! Subscriptions' expressions, and the pull that applies those that the index cannot.

use std::hint::black_box;
use std::ops::Deref;
use std::sync::Arc;

use kerolox_broker::{
    Broker, Error, Filter, Found, Limits, MAX_WAIT_MS, Place, Pull, Pulled, TagFilter,
};
use kerolox_runtime::Now;
use kerolox_runtime::net::Part;
use kerolox_wire::properties;
use kerolox_wire::pull::{self, SQL_EXPRESSION, TAG_EXPRESSION};
use kerolox_wire::record::{self, Record};

use crate::refused::Refused;
use crate::selectors::Selectors;

const MAX_EXPRESSION_BYTES: usize = 32 << 10;
/// The table for a TAG expression up to this long is no larger than the rest of a waiting request.
const SHORT_TAGS_BYTES: usize = 256;
const CACHE_LINE_BYTES: usize = 64;
/// What a selector looks through in one turn on its core.
const SELECTED_AT_ONCE: Limits = Limits { records: 512, bytes: 512 << 10 };
/// That is for a filter of up to this many steps. A longer one looks through that much less.
const USUAL_STEPS: usize = 128;

/// The inner error is the expression's own fault.
pub fn parse(
    expression_type: &str,
    expression: &str,
    selectors: &mut Selectors,
) -> Result<Result<Filter, Arc<str>>, Refused> {
    Ok(match expression_type {
        TAG_EXPRESSION | SQL_EXPRESSION if expression.len() > MAX_EXPRESSION_BYTES => {
            Err("a filter's expression has at most 32 KiB".into())
        }
        TAG_EXPRESSION => Ok(TagFilter::any_of(pull::tags(expression)).into()),
        SQL_EXPRESSION => selectors.parse(expression)?.map(Filter::from),
        _ => Err("the expression type is neither TAG nor SQL92".into()),
    })
}

/// A filter for a request that may wait.
pub enum RequestFilter {
    Own(Filter),
    /// It counts against the connection's [`Selectors`] for as long as it is held.
    Shared(Arc<Filter>),
}

impl RequestFilter {
    /// The inner error is the expression's own fault.
    pub fn parse(
        expression_type: &str,
        expression: &str,
        selectors: &mut Selectors,
    ) -> Result<Result<Self, Arc<str>>, Refused> {
        let is_long = (SHORT_TAGS_BYTES + 1..=MAX_EXPRESSION_BYTES).contains(&expression.len());
        Ok(if is_long && expression_type == TAG_EXPRESSION {
            Ok(Self::Shared(selectors.parse_tags(expression)?))
        } else {
            parse(expression_type, expression, selectors)?.map(Self::Own)
        })
    }
}

impl Deref for RequestFilter {
    type Target = Filter;

    fn deref(&self) -> &Filter {
        match self {
            Self::Own(filter) => filter,
            Self::Shared(filter) => filter,
        }
    }
}

/// How much the filter may be applied to in one turn on its core.
pub fn turn_limits(filter: &Filter) -> Limits {
    let turns = filter.steps().div_ceil(USUAL_STEPS).max(1);
    Limits {
        records: (SELECTED_AT_ONCE.records as usize).div_ceil(turns) as u32,
        bytes: SELECTED_AT_ONCE.bytes.div_ceil(turns),
    }
}

/// Like [`Broker::pull`], with `filter` in place of the pull's own.
pub async fn pull(
    broker: &Broker,
    place: Place,
    mut pull: Pull,
    filter: &Filter,
) -> Result<Pulled, Error> {
    if let Some(tags) = filter.indexed() {
        return broker.pull(place, Pull { filter: tags.clone(), ..pull }).await;
    }
    let (start, deadline_ms) = (pull.offset, Now::read().steady_ms + pull.wait_ms.min(MAX_WAIT_MS));
    let (limits, mut caught_up) = (turn_limits(filter), false);
    loop {
        let mut pulled =
            broker.pull(place, Pull { limits, filter: TagFilter::default(), ..pull }).await?;
        let Some(found) = pulled.found.as_mut().ok().filter(|found| !found.parts.is_empty()) else {
            return Ok(pulled);
        };
        caught_up |= pulled.waited;
        let all = std::mem::replace(found, Found::new(start as u64, pull.limits));
        found.next_offset = all.next_offset;
        select(&all, filter, found);
        // As with tags, only a pull that has waited at the end goes on waiting past unwanted messages.
        (pull.offset, pull.wait_ms) =
            (found.next_offset as i64, deadline_ms.saturating_sub(Now::read().steady_ms));
        if !found.parts.is_empty() || !caught_up || pull.wait_ms == 0 {
            return Ok(pulled);
        }
    }
}

/// Adds the records of `all` that the filter accepts to `found`, as far as its limits allow.
fn select(all: &Found, filter: &Filter, found: &mut Found) {
    let mut lengths = all.records.iter().map(|&(_, length)| length);
    for part in &all.parts {
        let bytes = part.bytes();
        // Most of the time would go in waiting for each record's two ends to come from memory in turn.
        // Touching them all first lets those waits overlap.
        let mut end = 0;
        while end < bytes.len()
            && let Some(length) = lengths.next()
        {
            let ends = [end, end + CACHE_LINE_BYTES].into_iter().chain(
                (0..4).map(|line| (end + length - 1).saturating_sub(line * CACHE_LINE_BYTES)),
            );
            black_box(ends.fold(0, |sum, at| sum ^ bytes.get(at).unwrap_or(&0)));
            end += length;
        }
        for (record, part) in records(part).filter(|(record, _)| accepts(filter, record)) {
            if !found.admit(record.queue_offset, record.length) {
                found.next_offset = record.queue_offset;
                return;
            }
            found.parts.push(part());
        }
    }
}

pub fn accepts(filter: &Filter, record: &Record) -> bool {
    let lookup = properties::Lookup::new(record.properties);
    filter.accepts(properties::TAGS, |name| lookup.get(name))
}

/// Each record in a part, with the way to make a part of it alone.
pub fn records(part: &Part) -> impl Iterator<Item = (Record<'_>, impl FnOnce() -> Part)> {
    record::iter(part.bytes()).flatten().scan(0, |at, record| {
        *at += record.length;
        let bytes = *at - record.length..*at;
        Some((record, || part.slice(bytes)))
    })
}
