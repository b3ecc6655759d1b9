//! The real binary's store, when it is killed, fills up, fails, expires and is damaged.

mod cleaning;
mod damage;
mod descriptors;
mod failing_disk;
mod files;
mod fixture;
mod full_disk;
mod kills;
mod locks;
mod message;
mod queue;
mod retention;
mod rig;
mod send_backs;

const KIB: usize = 1 << 10;
const MIB: u64 = 1 << 20;

const SYNC_FLUSH: &str = "flushDiskType=SYNC_FLUSH";
const ASYNC_FLUSH: &str = "flushDiskType=ASYNC_FLUSH";
const SMALL_SEGMENTS: &str = "mappedFileSizeCommitLog=131072";

/// A topic's attribute.
const ONE_SECOND: &str = "+retention.ms=1000";

/// Puts every queue in `log-1`, so that topics share its segments.
const ONE_LOG: &str = "cores=1";

/// Makes a module of tests, each of which calls the function of the same name with its own arguments.
macro_rules! cases {
    ($check:ident { $($case:ident: $($argument:expr),+;)+ }) => {
        mod $check {
            use super::*;
            $(#[test]
            fn $case() -> anyhow::Result<()> {
                $check($($argument),+)
            })+
        }
    };
}
use cases;
