//! Choosing one page of names.

use kerolox_wire::operation::{Listing, MAX_ROWS};

pub fn is_listed(name: &str, Listing { filter, after, .. }: &Listing) -> bool {
    let has_filter = || {
        name.as_bytes().windows(filter.len()).any(|it| it.eq_ignore_ascii_case(filter.as_bytes()))
    };
    after.as_ref().is_none_or(|after| name > after.as_str()) && (filter.is_empty() || has_filter())
}

pub fn first_by_name<T>(mut all: Vec<T>, name: fn(&T) -> &str, listing: &Listing) -> Vec<T> {
    let end = listing.skip.saturating_add(listing.limit.min(MAX_ROWS));
    let by_name = |one: &T, other: &T| name(one).cmp(name(other));
    if end < all.len() {
        all.select_nth_unstable_by(end, by_name);
        all.truncate(end);
    }
    all.sort_unstable_by(by_name);
    all.split_off(listing.skip.min(all.len()))
}
