//! Choosing one page of names.

use std::cmp::Ordering;

use kerolox_wire::operation::{Listing, MAX_ROWS};

pub fn is_listed(name: &str, Listing { filter, after, .. }: &Listing) -> bool {
    after.as_ref().is_none_or(|after| name > after.as_str()) && contains(name, filter)
}

/// In either case.
pub fn contains(name: &str, filter: &str) -> bool {
    filter.is_empty()
        || name
            .as_bytes()
            .windows(filter.len())
            .any(|it| it.eq_ignore_ascii_case(filter.as_bytes()))
}

pub fn first_by_name<T>(all: Vec<T>, name: fn(&T) -> &str, listing: &Listing) -> Vec<T> {
    first_by(all, |one, other| name(one).cmp(name(other)), listing.skip, listing.limit)
}

pub fn first_by<T>(
    mut all: Vec<T>,
    order: impl Fn(&T, &T) -> Ordering,
    skip: usize,
    limit: usize,
) -> Vec<T> {
    let end = skip.saturating_add(limit.min(MAX_ROWS));
    if end < all.len() {
        all.select_nth_unstable_by(end, &order);
        all.truncate(end);
    }
    // What is skipped need not be in order, and on the last page that is nearly everything.
    if (1..all.len()).contains(&skip) {
        all.select_nth_unstable_by(skip, &order);
    }
    let mut page = all.split_off(skip.min(all.len()));
    page.sort_unstable_by(order);
    page
}
