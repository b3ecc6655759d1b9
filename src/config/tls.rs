//! The `tls.*` keys.

use anyhow::Result;
use kerolox_tls::Tls;

use super::entries::Entries;

pub fn take(_: &mut Entries) -> Result<Option<Tls>> {
    Ok(None)
}
