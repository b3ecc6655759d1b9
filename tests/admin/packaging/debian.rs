//! The archive, and the package's life under the real dpkg.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use kerolox_harness::{Process, assert_mentions, complaint, repository, run};

use super::{PATIENCE, READY, line_after};
use crate::KEROLOX;
use crate::namespace::{Root, inside};

/// Every change goes to memory. An empty `/run` keeps the scripts from the machine's own systemd,
/// and a slim image's dpkg would leave out the documentation.
const THROWAWAY_SYSTEM: &str = "mount -n -t tmpfs none \"$PWD\"; cd \"$PWD\"
    for top in etc usr var; do
        mkdir $top $top.work
        mount -n -t overlay -o lowerdir=/$top,upperdir=$top,workdir=$top.work none /$top
    done
    mount -n -t tmpfs none /run
    rm -rf /etc/dpkg/dpkg.cfg.d";
const CONFIGURATION: &str = "/etc/kerolox/broker.conf";
const ENABLED: &str = "/etc/systemd/system/multi-user.target.wants/kerolox.service";

fn shell(script: &str) -> Result<String> {
    run(Command::new("sh").args(["-ec", script]))
}

fn as_user(user: &str, words: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--reuid", user, "--regid", user, "--init-groups", "--no-new-privs"]);
    command.args(words.split(' ')).current_dir("/");
    command
}

fn start_service() -> Result<Process> {
    let unit = fs::read_to_string("/usr/lib/systemd/system/kerolox.service")?;
    let mut command = as_user(line_after(&unit, "User=")?, line_after(&unit, "ExecStart=")?);
    let broker = Process::spawn(&mut command)?;
    assert_mentions(&broker.wait_for_line(READY, PATIENCE)?, &["127.0.0.1", "/var/lib/kerolox"]);
    Ok(broker)
}

fn assert_serves_the_order() -> Result<()> {
    let mut broker = start_service()?;
    assert_eq!(run(&mut as_user("daemon", "/usr/bin/kerolox consume orders"))?, "first\n");
    assert!(broker.terminate(PATIENCE)?.success());
    Ok(())
}

fn assert_private() -> Result<()> {
    let modes = shell(&format!("stat -c '%U:%G %a' {CONFIGURATION} /var/lib/kerolox"))?;
    assert_eq!(modes, "root:kerolox 640\nkerolox:kerolox 750\n");
    complaint(&mut as_user("daemon", &format!("cat {CONFIGURATION}"))).map(drop)
}

#[test]
fn the_package_is_installed_used_upgraded_and_purged_and_the_store_stays() -> Result<()> {
    inside(Root::Real, THROWAWAY_SYSTEM, || {
        run(Command::new(repository().join("packaging/build.sh")).envs([
            ("KEROLOX_BINARY", KEROLOX),
            ("KEROLOX_DIST", "dist"),
            ("KEROLOX_COMPRESSION", "1"),
        ]))?;
        assert_eq!(shell("cd dist; sha256sum --check SHA256SUMS")?.lines().count(), 2);
        let unpacked = shell("tar -xf dist/*.tar.gz; cd kerolox-*; ./kerolox --version; ls . */")?;
        assert_mentions(&unpacked, &[env!("CARGO_PKG_VERSION"), "LICENSE", "seccomp.json"]);
        assert_mentions(&unpacked, &["monitoring", "installing.md", "kerolox.fish"]);
        assert_mentions(&shell("dpkg-deb --field dist/*.deb Depends")?, &["libc6 (>=", "adduser"]);

        shell("dpkg --install dist/*.deb")?;
        assert_eq!(shell("dpkg --verify kerolox")?, "");
        assert!(Path::new(ENABLED).exists());
        assert_private()?;
        let completion = "bash -c '. /usr/share/bash-completion/completions/kerolox; complete -p'";
        assert_mentions(&shell(completion)?, &["kerolox"]);
        let doctor = format!("/usr/bin/kerolox doctor -c {CONFIGURATION}");
        assert_mentions(&run(&mut as_user("kerolox", &doctor))?, &["kerolox can be written"]);
        assert_mentions(&shell(&doctor)?, &["root is allowed more"]);
        let mut broker = start_service()?;
        run(&mut as_user("daemon", "/usr/bin/kerolox send orders first"))?;

        // The next revision, over a running broker and an edited file.
        shell(&format!(
            "echo fileReservedTime=100 >>{CONFIGURATION}
             dpkg-deb --raw-extract dist/*.deb next; sed -i '/^Version/s/-1$/-2/' next/DEBIAN/control
             dpkg-deb -Znone --build next next.deb; dpkg --install next.deb"
        ))?;
        assert!(shell("dpkg-query --show kerolox")?.ends_with("-2\n"));
        assert_mentions(&fs::read_to_string(CONFIGURATION)?, &["fileReservedTime=100"]);
        assert_private()?;
        assert!(broker.terminate(PATIENCE)?.success());
        assert_serves_the_order()?;

        shell("dpkg --remove kerolox")?;
        assert!(Path::new(CONFIGURATION).exists() && !Path::new("/usr/bin/kerolox").exists());
        assert_mentions(&shell("dpkg --purge kerolox")?, &["/var/lib/kerolox is kept"]);
        assert!(!Path::new("/etc/kerolox").exists() && !Path::new(ENABLED).is_symlink());
        shell("dpkg --install next.deb")?;
        assert_private()?;
        assert_serves_the_order()
    })
}
