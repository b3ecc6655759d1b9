//! Apache's keys that do nothing here. Most earn a warning. Those that promise safety stop start-up,
//! because running without it would be worse than not running.

use anyhow::Result;

use super::entries::Entries;

const OLD_ACCESS_CONTROL: &str = "4.x's access control is not read from a file. Set authenticationEnabled=true, and run `kerolox user import` once";
const FAILOVER: &str = "DLedger is not supported, and enableControllerMode does its job";

/// Each key, the only value that it may have, and what is wrong with any other.
const SAFETY_KEYS: &[(&str, &str, &str)] = &[
    ("aclEnable", "false", OLD_ACCESS_CONTROL),
    // The first is how Apache spells it.
    ("enableDLegerCommitLog", "false", FAILOVER),
    ("enableDLedgerCommitLog", "false", FAILOVER),
];

/// Parts of keys, in lower case, with why such keys are ignored.
const IGNORED_KEYS: &[(&[&str], &str)] = &[
    (
        &[
            "destroymapedfile",
            "deletecommitlog",
            "deleteconsumequeue",
            "diskspace",
            "cleanresourceinterval",
        ],
        "deletion paces itself, and diskReserveBytes says when the disk is full",
    ),
    (
        &["enablepropertyfilter", "timerwheelenable", "recallmessageenable", "tracetopicenable"],
        "these features are always on",
    ),
    (&["storepath", "storecheckpoint", "abortfile"], "everything is stored under storePathRootDir"),
    (
        &[
            "thread",
            "netty",
            "pool",
            "reentrantlock",
            "epoll",
            "heap",
            "mmap",
            "warmmaped",
            "pagecache",
            "waittimemills",
            "leastpages",
            "thoroughinterval",
            "semaphore",
            "socket",
            "jvm",
            "java_opt",
        ],
        "they tune the JVM broker's threads and memory",
    ),
];

pub fn refuse_safety_keys(entries: &mut Entries) -> Result<()> {
    for &(key, harmless, problem) in SAFETY_KEYS {
        entries.refuse_unless(key, harmless, &format!("{problem}. Then set {key}={harmless}"))?;
    }
    Ok(())
}

/// One line for each reason.
pub fn warn_of_the_rest(entries: Entries) {
    let mut keys: Vec<_> = entries.into_keys().collect();
    let mut warn = |is_this_kind: &dyn Fn(&str) -> bool, reason| {
        let these: Vec<_> = keys.extract_if(.., |key| is_this_kind(&key.to_lowercase())).collect();
        if !these.is_empty() {
            tracing::warn!("ignoring {}: {reason}", these.join(", "));
        }
    };
    for &(parts, reason) in IGNORED_KEYS {
        warn(&|key| parts.iter().any(|part| key.contains(part)), reason);
    }
    warn(&|_| true, "unknown to Kerolox");
}
