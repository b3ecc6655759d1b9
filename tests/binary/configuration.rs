//! `broker.conf`, as people really save it.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{KEROLOX, assert_mentions, complaint};

const CLEAN: &str = "brokerClusterName=Orders\nbrokerName=broker-b\nlistenPort=11911\n\
    namesrvAddr=a.example:9876;b.example:9876\nflushDiskType=ASYNC_FLUSH\nflushIntervalCommitLog=200\n\
    storePathRootDir=/数据/store\nautoCreateTopicEnable=false\n";

fn with_file<T>(contents: &[u8], run: impl FnOnce(&mut Command) -> Result<T>) -> Result<T> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("broker.conf"), contents)?;
    let mut command = Command::new(KEROLOX);
    run(command.current_dir(&directory).env("HOME", "/home/u").args([
        "serve",
        "--print",
        "-c",
        "broker.conf",
    ]))
}

/// The settings in force, and the warnings.
fn load(contents: &[u8], arguments: &[&str]) -> Result<(String, String)> {
    let output = with_file(contents, |command| Ok(command.args(arguments).output()?))?;
    let warnings = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{warnings}");
    Ok((String::from_utf8(output.stdout)?, warnings))
}

#[test]
fn the_defaults_are_durable_and_on_loopback() -> Result<()> {
    let defaults = [
        "bindAddress=127.0.0.1\n",
        "namesrvListenPort=9876\n",
        "listenPort=10911\n",
        "flushDiskType=SYNC_FLUSH\n",
        "storePathRootDir=/home/u/kerolox-store\n",
        "fileReservedTime=72\n",
        "deadLetterReservedTime=336\n",
        "cleanFileForciblyEnable=false\n",
    ];
    assert_mentions(&load(b"", &[])?.0, &defaults);
    Ok(())
}

#[test]
fn however_a_file_is_saved_it_means_the_same() -> Result<()> {
    let clean = load(CLEAN.as_bytes(), &[])?;
    assert_mentions(&clean.0, &CLEAN.lines().collect::<Vec<_>>());
    assert!(!clean.0.contains("namesrvListenPort"));
    let variants: [Vec<u8>; 12] = [
        format!("\u{feff}{CLEAN}").into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', " \t\u{a0}\n\n  ").into(),
        CLEAN.replace('=', " : ").into(),
        CLEAN.replace('=', " ").trim_end().into(),
        CLEAN.replace(';', "; \\\n    ").replace("数据", r"\u6570\u636e").into(),
        CLEAN.replace("false", "False").replace("ASYNC_FLUSH", "async_flush").into(),
        format!("listenPort=what\nbrokerIP1=\n{CLEAN}").into(),
        format!("# C:\\users\\\r! 订单\r{}", CLEAN.replace('\n', "\r")).into(),
        // A comment in GBK, whose last byte is also a backslash.
        [b"# \xb6\xa9\xb5\xa5\x95\x5c\n", CLEAN.as_bytes()].concat(),
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (number, variant) in variants.iter().enumerate() {
        assert_eq!(load(variant, &[])?, clean, "variant {number}");
    }
    Ok(())
}

#[test]
fn the_command_line_overrides_the_file() -> Result<()> {
    let (settings, _) =
        load(CLEAN.as_bytes(), &["-n", "c.example:1", "listenPort=7", "namesrvListenPort=9"])?;
    assert_mentions(
        &settings,
        &["namesrvAddr=c.example:1\n", "\nlistenPort=7\n", "namesrvListenPort=9\n"],
    );
    Ok(())
}

#[test]
fn retention_is_in_hours_or_has_a_unit_and_dead_letters_keep_longer() -> Result<()> {
    let cases = [
        ("fileReservedTime = 48", "fileReservedTime=48\ndeadLetterReservedTime=336\n"),
        ("fileReservedTime=30d", "fileReservedTime=720\ndeadLetterReservedTime=1440\n"),
        ("fileReservedTime=90 m", "fileReservedTime=5400s\n"),
        ("fileReservedTime=0", "fileReservedTime=10s\n"),
        ("deleteWhen = 4; 16;", "deleteWhen=04;16\n"),
    ];
    for (line, meaning) in cases {
        assert_mentions(&load(line.as_bytes(), &[])?.0, &[meaning]);
    }
    Ok(())
}

#[test]
fn keys_that_do_nothing_are_each_warned_of_once() -> Result<()> {
    let file = "brokerId = 0\nbrokerRole = ASYNC_MASTER\ndeleteWhen = 04\ncleanResourceInterval=1\nsendMessageThreadPoolNums=8\nlistnPort=1\nlistnPort=2\n";
    let (_, warnings) = load(file.as_bytes(), &[])?;
    assert_eq!((warnings.lines().count(), warnings.matches("listnPort").count()), (3, 1));
    assert_mentions(
        &warnings,
        &["Interval: deletion paces itself", "Nums: they tune the JVM", "listnPort: unknown"],
    );
    Ok(())
}

#[test]
fn a_bad_or_unsafe_setting_stops_start_up_and_names_its_key_and_line() -> Result<()> {
    let cases: [(&[u8], &str); 17] = [
        (b"fileReservedTime=1.5", "whole number of hours"),
        (b"fileReservedTime=-1", "whole number of hours"),
        (b"deleteWhen=24", "from 00 to 23"),
        (b"listenPort=70000", "from 3 to 65535"),
        (b"listenPort=10911 # the usual", "a comment needs a line of its own"),
        (b"flushDiskType=SYNC", "expected SYNC_FLUSH or ASYNC_FLUSH"),
        (b"autoCreateTopicEnable=no", "expected true or false"),
        (b"maxMessageSize=4M", "whole number"),
        (b"namesrvAddr=a:9876,b", "HOST:PORT"),
        (b"brokerName=\"broker-a\"", "no quotes"),
        (b"storePathRootDir=~/store", "not expanded"),
        (b"storePathRootDir=/\xb6\xa9\xb5\xa5", "UTF-8"),
        (b"brokerIP1=0.0.0.0", "bindAddress"),
        (b"aclEnable=true", "kerolox user import"),
        (b"brokerRole=MASTER", "SYNC_MASTER"),
        (b"enableDLegerCommitLog=true", "enableControllerMode"),
        ("aclEnable＝true".as_bytes(), "plain ASCII"),
    ];
    for (line, reason) in cases {
        let said = with_file(&[b"# first\r\n\r\n", line].concat(), complaint)?;
        let key = String::from_utf8_lossy(line).split(['=', '＝']).next().unwrap().to_owned();
        assert_mentions(&said, &["broker.conf line 3", &key, reason]);
    }
    Ok(())
}

#[test]
fn leaving_loopback_needs_allow_anonymous() -> Result<()> {
    for line in ["bindAddress=0.0.0.0", "brokerIP1=192.0.2.1"] {
        assert_mentions(&with_file(line.as_bytes(), complaint)?, &["allowAnonymous=true"]);
        assert_mentions(
            &load(line.as_bytes(), &["allowAnonymous=true"])?.0,
            &["bindAddress=0.0.0.0"],
        );
    }
    let unserved = with_file(b"bindAddress=127.0.0.1\nbrokerIP1=192.0.2.1", complaint)?;
    assert_mentions(&unserved, &["line 2", "bindAddress is 127.0.0.1"]);
    Ok(())
}

#[test]
fn replicas_whose_settings_disagree_do_not_start_and_no_secret_is_shown() -> Result<()> {
    for (file, reason) in [
        ("brokerId=1", "brokerRole=SLAVE"),
        ("brokerRole=SLAVE", "brokerId of 1 or more"),
        ("brokerRole=SLAVE\nbrokerId=1", "needs brokerName"),
        ("brokerRole=SLAVE\nbrokerId=1\nbrokerName=a", "to find its master"),
        ("inSyncReplicas=2", "brokerRole=SYNC_MASTER"),
        ("enableControllerMode=true", "needs controllerAddr"),
        ("controllerAddr=127.0.0.1:9877\ncontrollerListenPort=9878", "with the port 9878"),
        ("brokerRole=SYNC_MASTER\nbindAddress=0.0.0.0\nallowAnonymous=true", "needs clusterSecret"),
        ("haMasterAddress=127.0.0.1:1;127.0.0.1:2", "one HOST:PORT"),
        (
            "bindAddress=0.0.0.0\nallowAnonymous=true\nenableControllerMode=true\ncontrollerAddr=localhost:1;0.0.0.0:2",
            "set brokerIP1",
        ),
        ("clusterSecret=hunter2", "16 characters"),
    ] {
        let said = load(file.as_bytes(), &[]).unwrap_err().to_string();
        assert!(said.contains(reason) && !said.contains("hunter2"), "{file:?}: {said}");
    }
    let exposed = "bindAddress=0.0.0.0\nallowAnonymous=true\n";
    assert!(!load(exposed.as_bytes(), &[])?.0.contains("haListenPort"));
    let (shown, _) = load(exposed.as_bytes(), &["clusterSecret=hunter2hunter2hunter2"])?;
    assert!(shown.contains("haListenPort=10912") && !shown.contains("hunter2"));
    Ok(())
}
