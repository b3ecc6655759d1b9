//! Checks that each publish is confirmed once.

use std::collections::VecDeque;

use anyhow::{Context, Result};

#[derive(Default)]
pub struct Confirms {
    last_tag: u64,
    /// In order.
    awaited: VecDeque<u64>,
}

impl Confirms {
    pub fn awaited(&self) -> usize {
        self.awaited.len()
    }

    pub fn expect_another(&mut self) {
        self.last_tag += 1;
        self.awaited.push_back(self.last_tag);
    }

    pub fn confirm(&mut self, tag: u64, multiple: bool) -> Result<()> {
        let index = self.awaited.binary_search(&tag).ok();
        let index =
            index.with_context(|| format!("{tag} is confirmed twice, or was never sent"))?;
        self.awaited.drain(if multiple { 0 } else { index }..=index);
        Ok(())
    }
}

#[test]
fn confirms_may_come_in_any_order_but_only_once() {
    let mut confirms = Confirms::default();
    (0..5).for_each(|_| confirms.expect_another());
    for (tag, multiple, left) in [
        (2, false, Some(4)),
        (2, false, None),
        (4, true, Some(1)),
        (3, false, None),
        (6, true, None),
        (5, false, Some(0)),
    ] {
        let outcome = confirms.confirm(tag, multiple).ok().map(|()| confirms.awaited());
        assert_eq!(outcome, left, "tag {tag}");
    }
}
