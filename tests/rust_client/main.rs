//! The Rust client. Each test runs against Kerolox and against Apache RocketMQ.

mod consuming;
mod outages;
mod rig;
mod sending;
mod with_java;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kerolox_client::Client;
use kerolox_harness::{ApacheHome, JVM, Trio, as_root, build_examples, run};
use tokio::task::JoinSet;

use rig::{KEROLOX, Product, Site, java_classpath, runtime, within_time};

#[test]
fn every_feature_on_kerolox() -> Result<()> {
    as_root(|| every_feature(Product::Kerolox))
}

#[test]
fn every_feature_on_apache() -> Result<()> {
    as_root(|| every_feature(Product::Apache))
}

#[test]
fn failovers_on_kerolox() -> Result<()> {
    as_root(|| outages::failovers(&Trio::kerolox(Path::new(KEROLOX), &[])?))
}

#[test]
#[ignore = "a long run with Apache's servers"]
fn failovers_on_apache() -> Result<()> {
    let (jvm, settings) = (JVM.map(str::to_owned), ApacheHome::RARE_TIMER_FLUSHES);
    as_root(|| outages::failovers(&Trio::apache(java_classpath()?, &jvm, settings)?))
}

/// They mostly wait, so all run at once on one broker.
fn every_feature(product: Product) -> Result<()> {
    let examples = build_examples()?;
    ensure!(!examples.is_empty(), "no example was built");
    let mut site = Site::start(product)?;
    let (runtime, name_server) = (runtime()?, site.name_server());
    let (client, mut tests) = (Client::new(&name_server).timeout(rig::TIMEOUT), JoinSet::new());
    macro_rules! start {
        ($($test:path),* $(,)?) => {$(
            let test = within_time($test(client.clone()));
            tests.spawn_on(async { test.await.context(stringify!($test)) }, runtime.handle());
        )*};
    }
    start!(
        sending::pipelined_sends_keep_each_keys_order,
        sending::queues_are_chosen_as_asked,
        sending::a_batch_is_consecutive_and_a_bad_message_fails_alone,
        sending::timed_messages_are_not_early,
        sending::a_broker_asks_another_producer_about_abandoned_transactions,
        sending::a_request_gets_its_reply,
        consuming::filters_and_namespaces_keep_messages_apart,
        consuming::a_failing_message_is_retried_and_then_dead,
        consuming::no_offset_is_committed_past_an_unfinished_message,
        consuming::order_holds_through_failures_and_rebalances,
        consuming::an_ordered_stream_keeps_its_queues_until_it_commits,
        consuming::members_that_pop_share_queues_and_keep_slow_messages,
        consuming::each_member_of_a_broadcast_gets_all_and_resumes_from_its_file,
        consuming::a_stream_seeks_and_commits_only_when_told,
    );
    let beside_java =
        within_time(with_java::agrees_and_shares_a_group(client.clone(), name_server.clone()));
    tests.spawn_on(async { beside_java.await.context("with Java") }, runtime.handle());
    for example in examples {
        let mut command = Command::new(example);
        command.env("NAMESRV_ADDR", &name_server);
        tests.spawn_blocking_on(move || run(&mut command).map(drop), runtime.handle());
    }
    let failures = runtime.block_on(tests.join_all()).into_iter().filter_map(Result::err);
    let failures = Vec::from_iter(failures.map(|error| format!("{error:#}")));
    ensure!(failures.is_empty(), "{}", failures.join("\n"));

    runtime.block_on(within_time(outages::a_frozen_broker_is_passed_over(&site)))?;
    runtime.block_on(within_time(outages::a_restart_loses_nothing(&mut site)))
}
