//! Builds the programs that hold the scenarios, and gives their command lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use kerolox_harness::{JVM, Ports, classpath, compile_java, repository, run, scratch};

const JAVA_SOURCES: &str = "tests/clients/java";
const GO_SOURCES: &str = "tests/clients/go";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Client {
    Java { release: &'static str },
    Go,
}

#[derive(Clone)]
pub enum Driver {
    Java { classpath: String },
    Go { program: PathBuf },
}

impl Client {
    /// Builds the client's driver on the first call, and remembers how that went.
    pub fn driver(self) -> Result<Driver> {
        static BUILT: Mutex<BTreeMap<Client, Result<Driver>>> = Mutex::new(BTreeMap::new());
        let mut built = BUILT.lock().expect("building does not panic");
        let driver = built.entry(self).or_insert_with(|| match self {
            Self::Java { release } => build_java(release),
            Self::Go => build_go(),
        });
        driver.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
    }
}

impl Driver {
    /// The command that runs `suite`. The client keeps its logs and offset files under `home`.
    pub fn command(&self, suite: &str, ports: &Ports, home: &Path) -> Command {
        let (name_server, broker) = (ports.name_server_address(), ports.broker_address());
        let mut command;
        match self {
            Self::Java { classpath } => {
                command = Command::new(JVM[0]);
                command
                    .args(&JVM[1..])
                    .arg(format!("-Duser.home={}", home.display()))
                    .arg(format!("-Djava.io.tmpdir={}", home.display()))
                    // Where a client with no name server would look for one is a public host.
                    .arg("-Drocketmq.namesrv.domain=127.0.0.1")
                    .arg("-cp")
                    .arg(classpath)
                    .args(["Driver", suite, &name_server, &broker]);
            }
            Self::Go { program } => {
                command = Command::new(program);
                command
                    .args(["-test.v", "-test.parallel=6", &format!("-test.run=^Test{suite}")])
                    .args(["-name-server", &name_server, "-broker", &broker])
                    .env("ROCKETMQ_GO_LOG_LEVEL", "warn");
            }
        }
        command.env("HOME", home).env_remove("NAMESRV_ADDR");
        command
    }
}

fn build_java(release: &str) -> Result<Driver> {
    let jars = classpath(JAVA_SOURCES, release)?;
    let classes = scratch()?.join(format!("java-driver-{release}"));
    let (common, own) = (format!("{JAVA_SOURCES}/common"), format!("{JAVA_SOURCES}/{release}"));
    Ok(Driver::Java { classpath: compile_java(&[&common, &own], &jars, &classes)? })
}

fn build_go() -> Result<Driver> {
    let sources = repository().join(GO_SOURCES);
    let unformatted = run(Command::new("gofmt").arg("-l").arg(&sources))?;
    ensure!(unformatted.is_empty(), "gofmt would change:\n{unformatted}");
    run(Command::new("go").arg("vet").current_dir(&sources))?;
    let program = scratch()?.join("go-driver");
    run(Command::new("go").args(["test", "-c", "-o"]).arg(&program).current_dir(&sources))?;
    Ok(Driver::Go { program })
}
