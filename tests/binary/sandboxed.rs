//! A broker to which the kernel refuses a call.

use std::process::Command;

use anyhow::Result;
use kerolox_harness::{Server, refusing};

use crate::{KEROLOX, assert_mentions, complaint, connect, read_queue};

/// What tells a log's ring from an executor's.
const LOG_RING_ENTRIES: u64 = 8;

/// Large blocks are written, and after a restart are read as many short ranges.
fn store_and_read_a_backlog() -> Result<Server> {
    let mut server = Server::started(&[KEROLOX], &["cores=1"])?;
    let bodies = Vec::from_iter((0..40).map(|number| vec![number; 100_000]));
    let mut client = connect(&server)?;
    for body in &bodies {
        ["t", "between"].iter().for_each(|topic| client.send(topic, 0, "", body));
        (0..2).try_for_each(|_| client.reply()?.success().map(drop))?;
    }
    server.terminate()?;
    server.start()?;
    assert!(read_queue(&mut connect(&server)?, "t", 0)? == bodies);
    Ok(server)
}

#[test]
fn denied_io_uring_is_named() -> Result<()> {
    let server = Server::new(&[KEROLOX], &[])?;
    let mut command = server.command();
    let said = refusing(libc::SYS_io_uring_setup, None, || complaint(&mut command))?;
    assert_mentions(&said, &["io_uring is not available", "seccomp"]);
    Ok(())
}

#[test]
fn a_backlog_is_served_without_splicing() -> Result<()> {
    for call in [libc::SYS_splice, libc::SYS_vmsplice] {
        refusing(call, None, || store_and_read_a_backlog().map(drop))?;
    }
    Ok(())
}

#[test]
fn a_log_without_a_ring_goes_on_and_says_so() -> Result<()> {
    refusing(libc::SYS_io_uring_setup, Some(LOG_RING_ENTRIES), || {
        let mut server = store_and_read_a_backlog()?;
        assert_mentions(&server.log(), &["no io_uring of its own"]);
        server.terminate()?;
        let store = format!("storePathRootDir={}", server.store().display());
        let findings = Command::new(KEROLOX).args(["doctor", &store]).output()?;
        assert_mentions(&String::from_utf8(findings.stdout)?, &["an io_uring of its own"]);
        Ok(())
    })
}
