//! The image's commands under the seccomp profile, with no container engine.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::{Context, Result};
use kerolox_harness::{Authority, Process, assert_mentions, complaint, eventually, run};

use super::profile::Profile;
use super::{PATIENCE, READY, line_after, read};
use crate::KEROLOX;
use crate::namespace::{Root, inside};

/// The second name is asked of the DNS, and the voter brings in the cluster's threads.
const BUSY: [&str; 7] = [
    "namesrvAddr=localhost:9876;nowhere.invalid:9876",
    "namesrvListenPort=9876",
    "controllerAddr=localhost:9878",
    "controllerListenPort=9878",
    "clusterSecret=known to this test alone",
    "mappedFileSizeCommitLog=1048576",
    "deleteWhen=00;01;02;03;04;05;06;07;08;09;10;11;12;13;14;15;16;17;18;19;20;21;22;23",
];

/// The image's `CMD`, with the file and the store in the test's directory.
fn image_command(settings: &[&str]) -> Result<Command> {
    let words = line_after(&read("Dockerfile")?, "CMD ")?.replace("/etc/kerolox/", "");
    let mut command = Command::new(KEROLOX);
    command.args(serde_json::from_str::<Vec<String>>(&words)?);
    command.args(["storePathRootDir=store", "cores=2"]).args(settings);
    Ok(command)
}

fn health_check() -> Result<Command> {
    let words: Vec<String> = serde_json::from_str(line_after(&read("Dockerfile")?, "    CMD ")?)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    Ok(command)
}

fn client(arguments: &str) -> Command {
    let mut command = Command::new(KEROLOX);
    command.args(arguments.split(' '));
    command
}

fn start(profile: &Profile, settings: &[&str]) -> Result<Process> {
    let broker = profile.around(|| Process::spawn(&mut image_command(settings)?))?;
    broker.wait_for_line(READY, PATIENCE).map(|_| broker)
}

fn stored_bytes() -> Result<u64> {
    let files = fs::read_dir("store")?.flatten().flat_map(|log| fs::read_dir(log.path())).flatten();
    Ok(files.flat_map(|file| file?.metadata()).map(|about| about.len()).sum())
}

#[test]
fn the_whole_job_needs_no_call_that_the_profile_lacks() -> Result<()> {
    inside(Root::Mapped, "", || {
        let profile = Profile::without(&[])?;
        let confined = |mut command: Command| profile.around(move || run(&mut command));
        fs::write("broker.conf", "allowAnonymous=true")?;

        // Random, so that they are not compressed to less than sendfile is used for.
        let line = |_| String::from_iter((0..400_000).map(|_| fastrand::alphanumeric())) + "\n";
        let bodies = String::from_iter((0..8).map(line));
        fs::write("bodies", &bodies)?;
        let mut broker = start(&profile, &BUSY)?;
        confined(health_check()?)?;
        let mut send = client("send orders -n localhost:9876");
        send.stdin(fs::File::open("bodies")?);
        confined(send)?;
        for command in
            ["topic list", "cluster status --json", "message list orders", "user create shop"]
        {
            confined(client(command))?;
        }
        confined(client("doctor storePathRootDir=store"))?;
        assert!(broker.terminate(PATIENCE)?.success());
        confined(client("store check storePathRootDir=store"))?;

        // This shows that the filter bites, and that after a restart the read is one from the backlog.
        let mut broker = start(&Profile::without(&["sendfile"])?, &[])?;
        let reader = Process::spawn(&mut client("consume orders"))?;
        assert_eq!(broker.wait(PATIENCE)?.signal(), Some(libc::SIGSYS));
        drop(reader);

        let mut broker = start(&profile, &BUSY)?;
        assert!(confined(client("consume orders --group readers"))? == bodies);
        assert!(broker.terminate(PATIENCE)?.success());

        let full_bytes = stored_bytes()?;
        let mut broker = start(&profile, &[&BUSY[..], &["fileReservedTime=1s"]].concat())?;
        eventually("segments are deleted", || Ok(stored_bytes()? + (1 << 20) < full_bytes))?;
        assert!(broker.terminate(PATIENCE)?.success());
        Ok(())
    })
}

/// The `broker.conf` in the compose file, with its variables filled in.
fn composed_settings(password: &str) -> Result<String> {
    let compose = read("compose.yaml")?.replace("${KEROLOX_ADDRESS:-127.0.0.1}", "127.0.0.1");
    let (_, content) = compose.split_once("content: |\n").context("no content")?;
    let (before, rest) = content.split_once("${KEROLOX_PASSWORD:?").context("no password")?;
    let (_, after) = rest.split_once('}').context("no brace")?;
    Ok([before, password, after.split("\n\n").next().unwrap_or(after)].concat())
}

#[test]
fn a_container_admits_nobody_without_a_password() -> Result<()> {
    inside(Root::Mapped, "", || {
        let (profile, authority) = (Profile::without(&[])?, Authority::new()?);
        let confined = |mut command: Command| profile.around(move || run(&mut command));
        fs::write("broker.conf", read("broker.conf")?)?;
        assert_mentions(&complaint(&mut image_command(&[])?)?, &["allowAnonymous"]);
        assert!(confined(health_check()?).is_err());

        fs::write("broker.conf", composed_settings("5f2c9a7e41d8b360")?)?;
        let [certificate, key] = authority.own.server_settings();
        let mut broker = start(&profile, &[&certificate, &key])?;
        confined(health_check()?)?;
        let status_for = |user: &str| {
            let mut curl = Command::new("curl");
            curl.args("-s --noproxy * -o /dev/null -w %{http_code} --cacert".split(' '));
            curl.arg(&authority.own.certificate);
            run(curl.args(["--user", user, "https://localhost:10914/metrics"]))
        };
        assert_eq!(status_for("admin:5f2c9a7e41d8b360")?, "200");
        assert_eq!(status_for("admin:")?, "401");
        kerolox_harness::complaint_with(4, &mut client("send orders unsigned"))?;
        assert!(broker.terminate(PATIENCE)?.success());
        Ok(())
    })
}
