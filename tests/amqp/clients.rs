//! Each client's own program checks what it gets.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use kerolox_harness::run;

use crate::rig::{go, java, python, started, url};

fn passes(mut driver: Command, arguments: &[&str]) -> Result<()> {
    let mut server = started(&[])?;
    run(driver.arg(url(&server)).args(arguments)).with_context(|| server.log())?;
    let status = server.terminate()?;
    ensure!(status.success(), "{status}: {}", server.log());
    Ok(())
}

#[test]
fn pika_works() -> Result<()> {
    let modules =
        ["routing.", "queues.", "publishing.", "consuming.", "dead_letters.", "refusals."];
    passes(python("scenarios.py"), &modules)
}

#[test]
fn bad_frames_close_only_their_own_connection() -> Result<()> {
    passes(python("scenarios.py"), &["bad_input."])
}

#[test]
fn the_differences_from_rabbitmq_hold() -> Result<()> {
    passes(python("scenarios.py"), &["beyond_rabbitmq."])
}

#[test]
fn celery_works() -> Result<()> {
    passes(python("tasks.py"), &[])
}

#[test]
fn the_java_client_works() -> Result<()> {
    passes(java("Tour")?, &[])
}

#[test]
fn spring_amqp_works() -> Result<()> {
    passes(java("Spring")?, &[])
}

#[test]
fn amqp091_go_works() -> Result<()> {
    passes(go()?, &[])
}
