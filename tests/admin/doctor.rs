//! `kerolox doctor`, with each thing that it looks for really wrong.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use anyhow::Result;
use kerolox_harness::{
    FaultyDisk, Lasting, Operation, RawClient, Server, refusing, temporary_directory,
};

use crate::KEROLOX;
use crate::namespace::{self, Root};

const WITHOUT_PRIVILEGES: &str = "setpriv --bounding-set=-all --inh-caps=-all";
const OPEN: &str = "allowAnonymous=true";

/// What was printed, with single spaces.
struct Findings(Vec<String>);

impl Findings {
    fn of(command: &mut Command) -> Result<Self> {
        let output = command.output()?;
        let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let findings = Self(String::from_utf8(output.stdout)?.lines().map(tidy).collect());
        let [ok, warnings, failures] = ["ok", "warning", "failure"].map(|it| findings.count(it));
        let said = String::from_utf8(output.stderr)?;
        assert!(ok > 0 && ok + warnings + failures == findings.0.len(), "{:#?} {said}", findings.0);
        assert_eq!(output.status.code(), Some(failures.min(1) as i32), "{said}");
        Ok(findings)
    }

    fn count(&self, start: &str) -> usize {
        self.0.iter().filter(|line| line.starts_with(start)).count()
    }

    #[track_caller]
    fn has(&self, start: &str, parts: &[&str]) -> &Self {
        let is_it =
            |line: &String| line.starts_with(start) && parts.iter().all(|part| line.contains(part));
        assert!(self.0.iter().any(is_it), "no {start:?} with {parts:?} in {:#?}", self.0);
        self
    }

    #[track_caller]
    fn has_failures(&self, count: usize) -> &Self {
        assert_eq!(self.count("failure"), count, "{:#?}", self.0);
        self
    }
}

/// On a machine of its own, after `setup` and under `wrapper`. The store is `disk/store`.
fn examine_under(wrapper: &str, setup: &str, settings: &[&str]) -> Result<Findings> {
    let directory = temporary_directory()?;
    Findings::of(
        namespace::command(Root::Mapped, directory.path(), &format!("mkdir disk; {setup}"))
            .args(wrapper.split_whitespace())
            .args([KEROLOX, "doctor", "storePathRootDir=disk/store", "cores=1"])
            .args(settings),
    )
}

fn examine(setup: &str, settings: &[&str]) -> Result<Findings> {
    examine_under("", setup, settings)
}

/// With the settings that `server` is started with.
fn examine_server(server: &Server) -> Result<Findings> {
    Findings::of(Command::new(KEROLOX).arg("doctor").args(server.command().get_args().skip(1)))
}

#[test]
fn a_sound_machine_passes_and_nothing_is_left_on_it() -> Result<()> {
    let (mut server, disk) = (Server::new(&[KEROLOX], &["cores=3"])?, temporary_directory()?);
    server.keep_store_in(disk.path());
    examine_server(&server)?
        .has_failures(0)
        .has("ok settings", &[])
        .has("ok kernel", &[])
        .has("ok io_uring", &["3 cores"])
        .has("ok store", &["does not exist yet"])
        .has("ok free space", &[])
        .has("ok direct I/O", &[])
        .has("ok port", &[&server.ports.http_address()])
        .has("ok address", &["127.0.0.1", "must be on this machine"]);
    assert_eq!(fs::read_dir(disk.path())?.count(), 0);
    Ok(())
}

#[test]
fn a_running_broker_is_recognised_and_left_alone() -> Result<()> {
    let mut server = Server::started(&[KEROLOX], &["cores=1"])?;
    let store = server.store();
    let modified = store.metadata()?.modified()?;
    examine_server(&server)?
        .has_failures(0)
        .has("warning store", &["in use"])
        .has("warning port", &[&server.ports.broker_address(), "in use"])
        .has("ok direct I/O", &[]);
    let mut client = RawClient::connect(&server.ports.broker_address())?;
    client.send("t", 0, "", b"still here");
    client.reply()?.success()?;
    assert!(server.terminate()?.success());
    examine_server(&server)?.has_failures(0).has("ok store", &["can be written"]);
    assert_eq!(store.metadata()?.modified()?, modified);
    Ok(())
}

#[test]
fn bad_and_ignored_settings_are_findings() -> Result<()> {
    examine("echo listenPort=high >broker.conf", &["-c", "broker.conf"])?
        .has_failures(1)
        .has("failure settings", &["broker.conf line 1", "listenPort"])
        .has("ok direct I/O", &[]);
    examine("", &["-c", "missing.conf"])?.has("failure settings", &["cannot read missing.conf"]);
    examine("", &["listenProt=1"])?.has_failures(0).has("warning settings", &["listenProt"]);
    examine("", &["brokerIP1=nowhere.invalid"])?.has("failure settings", &["known host name"]);
    examine("", &["storePathRootDir=two\nlines"])?.has("ok store", &["two", "lines"]);
    Ok(())
}

#[test]
fn an_old_kernel_fails() -> Result<()> {
    let findings = examine_under("setarch --uname-2.6", "", &[])?;
    findings.has_failures(1).has("failure kernel", &["Linux 2.6", "5.14"]);
    Ok(())
}

/// The sysctl is the whole machine's, so here a filter refuses and the sysctl only appears to be set.
#[test]
fn the_sysctl_is_told_from_a_seccomp_filter() -> Result<()> {
    refusing(libc::SYS_io_uring_setup, None, || {
        for (value, cause) in [(0, "seccomp.json"), (1, "io_uring_group"), (2, "turns it off")] {
            let setup = format!(
                "mount -n -t tmpfs none /proc/sys/kernel
                 echo {value} >/proc/sys/kernel/io_uring_disabled"
            );
            examine(&setup, &[])?
                .has_failures(1)
                .has("failure io_uring", &[cause])
                .has("warning direct I/O", &["not tried"]);
        }
        Ok(())
    })
}

#[test]
fn low_limits_are_named() -> Result<()> {
    examine_under("prlimit --memlock=65536:65536", "", &[])?
        .has_failures(1)
        .has("failure locked memory", &["64 KiB", "ulimit -l"]);
    examine_under("prlimit --memlock=4194304:4194304 --nofile=1024:1024", "", &[])?
        .has_failures(0)
        .has("warning locked memory", &["4.00 MiB", "LimitMEMLOCK"])
        .has("warning open files", &["1024", "LimitNOFILE"]);
    examine_under("prlimit --nofile=32:32", "", &["cores=16"])?
        .has("failure io_uring", &["ulimit -n"]);
    // As `serve` does, it raises a soft limit itself.
    examine_under("prlimit --memlock=65536:", "", &[])?.has_failures(0);
    Ok(())
}

#[test]
fn a_store_that_cannot_be_used_fails() -> Result<()> {
    for (setup, parts) in [
        ("chmod 555 disk", ["disk: permission denied", "chown"]),
        ("mount -n -t tmpfs -o ro none disk", ["read-only", "storePathRootDir"]),
        ("touch disk/store", ["not a directory", "storePathRootDir"]),
        ("ln -s unmounted disk/store", ["not found", "storePathRootDir"]),
        ("install -D -m 444 /dev/null disk/store/log-1/index", ["log-1/index", "chown"]),
        ("install -D /dev/null disk/store/commitlog/0", ["Apache", "storePathRootDir"]),
    ] {
        examine_under(WITHOUT_PRIVILEGES, setup, &[])?.has_failures(1).has("failure store", &parts);
    }
    Ok(())
}

#[test]
fn file_systems_that_lose_messages_are_named() -> Result<()> {
    examine("mount -n -t tmpfs none disk", &[])?
        .has_failures(0)
        .has("warning file system", &["tmpfs", "lost", "ext4 or XFS"]);
    examine("mount -n -t ramfs none disk", &[])?
        .has("warning file system", &["ramfs"])
        .has("failure direct I/O", &["Invalid argument", "ext4 or XFS"]);
    let overlay = "mkdir layers; mount -n -t tmpfs none layers; cd layers; mkdir low up work
        mount -n -t overlay -o lowerdir=low,upperdir=up,workdir=work none ../disk; cd ..";
    examine(overlay, &[])?.has("warning file system", &["overlayfs", "volume"]);
    Ok(())
}

#[test]
fn a_disk_that_cannot_sync_fails() -> Result<()> {
    let (mut server, disk) = (Server::new(&[KEROLOX], &["cores=1"])?, FaultyDisk::new()?);
    server.keep_store_in(disk.path());
    examine_server(&server)?.has_failures(0).has("warning file system", &["FUSE", "a server"]);
    disk.fail(Operation::Sync, Lasting::UntilHealed, |_| true);
    examine_server(&server)?.has_failures(1).has("failure direct I/O", &["Input/output error"]);
    assert_eq!(fs::read_dir(disk.path())?.count(), 0);
    Ok(())
}

#[test]
fn free_space_is_held_against_the_reserve() -> Result<()> {
    let sized = |size| format!("mount -n -t tmpfs -o size={size} none disk");
    examine(&sized("4m"), &[])?.has("failure free space", &["4.00 MiB", "below 8.00 MiB"]);
    examine(&sized("12m"), &[])?.has_failures(0).has("warning free space", &["fileReservedTime"]);
    examine(&sized("12m"), &["diskReserveBytes=1048576"])?.has("ok free space", &[]);
    Ok(())
}

#[test]
fn ports_that_cannot_be_had_fail() -> Result<()> {
    let server = Server::new(&[KEROLOX], &["cores=1"])?;
    let _taken = TcpListener::bind(("127.0.0.1", server.ports.broker - 2))?;
    examine_server(&server)?.has_failures(1).has("failure port", &["in use", "VIP port"]);
    examine("", &["httpListenPort=9876"])?
        .has_failures(1)
        .has("failure port", &["both namesrvListenPort and httpListenPort"]);
    examine_under(WITHOUT_PRIVILEGES, "", &["httpListenPort=80"])?
        .has("failure port", &["Permission denied", "httpListenPort"]);
    examine("", &[OPEN, "bindAddress=10.0.0.2"])?.has("failure port", &["Set bindAddress"]);
    Ok(())
}

#[test]
fn the_address_that_clients_are_given_is_judged() -> Result<()> {
    let setup = "ip address add 10.0.0.1/32 dev lo
        replace /etc/hosts '127.0.1.1 desk\n10.0.0.1 here\n10.0.0.2 there'";
    let cases: [(&[&str], _, &[&str]); 7] = [
        (&[OPEN, "brokerIP1=here", "namesrvAddr=there:9876"], "ok address", &["here (10.0.0.1)"]),
        (&[OPEN, "brokerIP1=10.0.0.2"], "warning address", &["not this machine"]),
        (&[OPEN, "bindAddress=0.0.0.0"], "ok address", &["Behind NAT"]),
        (&["brokerIP1=desk"], "warning address", &["loopback", "/etc/hosts"]),
        (&["namesrvAddr=here:9876"], "ok address", &["127.0.0.1"]),
        (&["namesrvAddr=here:9876;there:9876"], "failure address", &["there:9876", "brokerIP1"]),
        (&["namesrvAddr=nowhere.invalid:9876"], "warning name server", &["nowhere.invalid"]),
    ];
    for (settings, start, parts) in cases {
        examine(setup, settings)?.has(start, parts);
    }
    Ok(())
}
