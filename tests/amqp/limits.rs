//! What one core's connections may hold between them.

use anyhow::Result;
use kerolox_harness::run;

use crate::rig::{started, step};

#[test]
fn stalled_messages_keep_out_no_other() -> Result<()> {
    let server = started(&["cores=1"])?;
    run(&mut step(&server, "stalled_messages_keep_out_no_other")).map(drop)
}
