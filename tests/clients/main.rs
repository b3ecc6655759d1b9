//! RocketMQ's own Java and Go clients against the real binary.
//!
//! The scenarios are in `java/` and `go/`. Each test here starts a broker and runs one suite of
//! them with one client, so `cargo test --test clients go::four_cores` picks a part of the matrix.
//! Java 25, Maven, Go and `taskset` must be installed; the clients are fetched on the first run.

mod drivers;
mod report;
mod run;
mod slave;

use anyhow::Result;

use drivers::Client;
use run::{Run, Suite};

const NO_AUTO_CREATION: &[&str] =
    &["autoCreateTopicEnable=false", "autoCreateSubscriptionGroup=false"];
const SYNC_FLUSH: &str = "flushDiskType=SYNC_FLUSH";
const ASYNC_FLUSH: &str = "flushDiskType=ASYNC_FLUSH";
const SMALL_SEGMENTS: &str = "mappedFileSizeCommitLog=1048576";
/// The scenarios count on these. Retries start at the third level.
const SHORT_WAITS: &[&str] = &[
    "messageDelayLevel=1s 2s 1s",
    "transactionTimeOut=2000",
    "transactionCheckInterval=500",
    "transactionCheckMax=4",
];

/// Each flush mode gets segments that roll under the load with one core count, and the default
/// size with the other. The restarts go back and forth between the counts, so by default a client starts from only one.
macro_rules! client_tests {
    ($name:ident, $client:expr, $(#[$two:meta])? two_cores, $(#[$four:meta])? four_cores) => {
        mod $name {
            use super::*;
            core_tests!(two_cores, $client, 2, &[SYNC_FLUSH], &[ASYNC_FLUSH, SMALL_SEGMENTS] $(, #[$two])?);
            core_tests!(four_cores, $client, 4, &[SYNC_FLUSH, SMALL_SEGMENTS], &[ASYNC_FLUSH] $(, #[$four])?);
        }
    };
}

macro_rules! core_tests {
    ($name:ident, $client:expr, $cores:expr, $sync_flush:expr, $async_flush:expr $(, #[$attribute:meta])?) => {
        mod $name {
            use super::*;

            #[test]
            $(#[$attribute])?
            fn everyday_use() -> Result<()> {
                Run::new($client, Suite::Everyday, $cores).check()
            }

            #[test]
            $(#[$attribute])?
            fn without_auto_creation() -> Result<()> {
                Run::new($client, Suite::Strict, $cores).with(NO_AUTO_CREATION).check()
            }

            #[test]
            $(#[$attribute])?
            fn restarts_under_sync_flush() -> Result<()> {
                Run::new($client, Suite::Restart, $cores)
                    .with(SHORT_WAITS)
                    .with($sync_flush)
                    .check()
            }

            #[test]
            $(#[$attribute])?
            fn restarts_under_async_flush() -> Result<()> {
                Run::new($client, Suite::Restart, $cores)
                    .with(SHORT_WAITS)
                    .with($async_flush)
                    .check()
            }
        }
    };
}

/// The Go client can send only JSON headers.
macro_rules! binary_header_test {
    ($name:ident, $client:expr, $cores:expr) => {
        #[test]
        fn $name() -> Result<()> {
            Run::new($client, Suite::Everyday, $cores).with_binary_headers().check()
        }
    };
}

const JAVA_5: Client = Client::Java { release: "5.5.1" };
const JAVA_4: Client = Client::Java { release: "4.9.8" };

client_tests!(
    java_5,
    JAVA_5,
    #[ignore = "slow, and 4.x covers two cores"]
    two_cores,
    four_cores
);
client_tests!(
    java_4,
    JAVA_4,
    two_cores,
    #[ignore = "slow, and others cover four cores"]
    four_cores
);
client_tests!(
    go,
    Client::Go,
    #[ignore = "slow, and 4.x covers two cores"]
    two_cores,
    four_cores
);

#[test]
fn java_5_restarts_from_a_slaves_copy() -> Result<()> {
    Run::new(JAVA_5, Suite::Restart, 2)
        .with(SHORT_WAITS)
        .with(&[SMALL_SEGMENTS])
        .with_a_slave()
        .check()
}

mod features {
    use super::*;

    fn check(client: Client, cores: usize) -> Result<()> {
        Run::new(client, Suite::Features, cores).with(SHORT_WAITS).check()
    }

    #[test]
    fn java_5_on_four_cores() -> Result<()> {
        check(JAVA_5, 4)
    }

    #[test]
    fn java_4_on_two_cores() -> Result<()> {
        check(JAVA_4, 2)
    }

    #[test]
    fn go_on_two_cores() -> Result<()> {
        check(Client::Go, 2)
    }
}

mod binary_headers {
    use super::*;
    binary_header_test!(java_5_on_four_cores, JAVA_5, 4);
    binary_header_test!(java_4_on_two_cores, JAVA_4, 2);
}
