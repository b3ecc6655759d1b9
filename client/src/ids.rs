//! Ids that no other process makes.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kerolox_wire::properties;

/// From the system, since an application may seed any generator that it shares with us.
static FIRST: LazyLock<u128> = LazyLock::new(|| {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has random numbers");
    u128::from_be_bytes(bytes)
});
static MADE: AtomicU64 = AtomicU64::new(0);

pub(crate) fn unique_id() -> String {
    let id = properties::unique_id(FIRST.wrapping_add(MADE.fetch_add(1, Relaxed).into()));
    str::from_utf8(&id).unwrap_or_default().to_owned()
}

pub(crate) fn client_id() -> String {
    format!("rust@{}#{}", std::process::id(), unique_id())
}
