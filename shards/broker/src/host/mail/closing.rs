//! A mailbox's last moments. The metadata log decides a deletion, but only the mailbox's own core knows whether it
//! is empty or unused. So that core checks first, and then keeps it so until the deletion has been written.

use super::Depth;
use super::postbox::Postbox;
use crate::post::Mishap;

/// What must hold for a mailbox to be deleted.
#[derive(Debug, Clone, Copy, Default)]
pub struct Proviso {
    pub if_unused: bool,
    /// Letters that are with a consumer do not count.
    pub if_empty: bool,
}

impl Postbox {
    /// With `awaits_dead_letters`, it is not closed while any has yet to be stored elsewhere.
    pub fn close(
        &mut self,
        proviso: Proviso,
        awaits_dead_letters: bool,
        depth: Depth,
    ) -> Result<(), Mishap> {
        let name = || self.mailbox.name.clone();
        if proviso.if_unused && depth.consumers > 0 {
            Err(Mishap::InUse(name()))
        } else if proviso.if_empty && depth.ready + self.admitted.0 > 0 {
            Err(Mishap::NotEmpty(name()))
        } else if awaits_dead_letters && depth.dying > 0 {
            Err(Mishap::Going(name()))
        } else {
            self.closed = Some(proviso);
            Ok(())
        }
    }

    #[inline]
    pub fn must_stay_empty(&self) -> bool {
        self.closed.is_some_and(|proviso| proviso.if_empty)
    }
}
