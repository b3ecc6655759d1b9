//! The steps of `docs/migration.md`, with Apache's own servers and `mqadmin`, under a running application.

use std::time::Duration;

use anyhow::{Result, ensure};
use kerolox_harness::{
    ApacheHome, Host, JVM, Network, Process, Server, assert_mentions, eventually, run,
    temporary_directory,
};
use kerolox_wire::body::permission::{READ, WRITE};
use tempfile::TempDir;

use crate::application::{APPLICATION_TOPIC, Application, java_classpath};
use crate::rig::{Dialer, KEROLOX};

const OLD: &str = "apache";
const NEW: &str = "kerolox";
const PATIENCE: Duration = Duration::from_secs(60);
const TRANSACTION_CHECKS: [&str; 2] = ["transactionTimeOut=2000", "transactionCheckInterval=1000"];
/// Small files, little idle work, and no refusals on a busy machine or a full disk.
const MODEST: [&str; 7] = [
    ApacheHome::RARE_TIMER_FLUSHES,
    "mappedFileSizeCommitLog=16777216",
    "maxHashSlotNum=1000",
    "maxIndexNum=100000",
    "brokerFastFailureEnable=false",
    "osPageCacheBusyTimeOutMills=60000",
    "diskMaxUsedSpaceRatio=95",
];

#[test]
#[ignore = "a long run with Apache's servers"]
fn kerolox_takes_over_under_apaches_name_server_and_then_replaces_that() -> Result<()> {
    let site = Site::new()?;
    let mut name_server = site.launch(0, ApacheHome::NAME_SERVER, "")?;
    let old = site.start_apache_broker(&[])?;
    let mut application = site.start_application()?;
    let _new = site.join(&mut application)?;

    site.admin(&format!("updateBrokerConfig -b {} -k brokerPermission -v 4", site.old_address()))?;
    site.wait_for_route(&[(OLD, READ), (NEW, READ | WRITE)])?;
    site.drain_and_remove(old, &mut application)?;

    name_server.terminate(PATIENCE)?;
    let _name_server = site.start_our_name_server()?;
    site.wait_for_route(&[(NEW, READ | WRITE)])?;
    finish(application)
}

#[test]
#[ignore = "a long run with Apache's servers"]
fn kerolox_takes_over_from_an_apache_broker_that_uses_our_name_server() -> Result<()> {
    let site = Site::new()?;
    let _name_server = site.start_our_name_server()?;
    // With these it registers a new topic by itself, and leaves the routes unless its heartbeats count.
    let old = site.start_apache_broker(&[
        "enableSingleTopicRegister=true",
        "enableSlaveActingMaster=true",
        "compatibleWithOldNameSrv=false",
    ])?;
    let mut application = site.start_application()?;
    let _new = site.join(&mut application)?;

    let (open, closed) = (READ | WRITE, READ);
    for (command, permission) in
        [("wipeWritePerm", closed), ("addWritePerm", open), ("wipeWritePerm", closed)]
    {
        assert_mentions(&site.admin(&format!("{command} -b {OLD}"))?, &["OK"]);
        site.wait_for_route(&[(OLD, permission), (NEW, open)])?;
    }
    site.drain_and_remove(old, &mut application)?;
    finish(application)
}

fn finish(mut application: Application) -> Result<()> {
    application.wait_for_more(&["stored", "delayed", "committed", "consumed"])?;
    assert_eq!(application.finish()?.first_failure, None);
    Ok(())
}

/// A host for the name server, one for Apache's broker and one for ours.
struct Site {
    network: Network,
    home: TempDir,
}

impl Site {
    fn new() -> Result<Self> {
        Ok(Self { network: Network::new(3)?, home: temporary_directory()? })
    }

    fn name_server(&self) -> String {
        format!("{}:9876", self.network.node(0).ip)
    }

    fn old_address(&self) -> String {
        format!("{}:10911", self.network.node(1).ip)
    }

    fn apache(&self) -> Result<ApacheHome<'_>> {
        Ok(ApacheHome { classpath: java_classpath()?, directory: self.home.path() })
    }

    fn launch(&self, node: usize, main_class: &str, settings: &str) -> Result<Process> {
        self.apache()?.launch(&jvm_on(self.network.node(node)), main_class, settings)
    }

    fn admin(&self, arguments: &str) -> Result<String> {
        let jvm = jvm_on(self.network.clients());
        let mut command = self.apache()?.command(&jvm, "tools.command.MQAdminStartup");
        let printed = run(command.args(arguments.split(' ')).args(["-n", &self.name_server()]))?;
        eprintln!("$ mqadmin {arguments}\n{printed}");
        // It exits with 0 after a failure too, which it reports only on standard error.
        ensure!(!printed.is_empty(), "mqadmin {arguments} failed");
        Ok(printed)
    }

    fn start_our_name_server(&self) -> Result<Process> {
        let host = self.network.node(0);
        let settings = [&format!("bindAddress={}", host.ip), "allowAnonymous=true"];
        let process = Process::spawn(host.command(KEROLOX).arg("namesrv").args(settings))?;
        process.wait_for_line("Kerolox is ready", PATIENCE).map(|_| process)
    }

    fn start_apache_broker(&self, settings: &[&str]) -> Result<Process> {
        let identity = format!(
            "brokerName={OLD}\nbrokerIP1={}\nnamesrvAddr={}",
            self.network.node(1).ip,
            self.name_server()
        );
        let settings = [&[&*identity][..], &MODEST, &TRANSACTION_CHECKS, settings].concat();
        let broker = self.launch(1, ApacheHome::BROKER, &settings.join("\n"))?;
        // It can be ready some seconds before it has registered.
        eventually("Apache's broker registers", || Ok(self.route(OLD).is_ok()))?;
        self.admin(&format!("updateTopic -b {} -t {APPLICATION_TOPIC}", self.old_address()))?;
        self.wait_for_route(&[(OLD, READ | WRITE)]).map(|()| broker)
    }

    fn start_application(&self) -> Result<Application> {
        let work = ["plain", "delayed", "transactional"];
        let mut application =
            Application::start(self.network.clients(), &self.name_server(), PATIENCE, &work)?;
        application.wait_for_more(&["stored", "delayed", "committed", "consumed"])?;
        Ok(application)
    }

    fn join(&self, application: &mut Application) -> Result<Server> {
        let mut new = Server::on(self.network.node(2), &[KEROLOX], &TRANSACTION_CHECKS)?;
        new.settings.extend([
            format!("brokerName={NEW}"),
            format!("namesrvAddr={}", self.name_server()),
            "namesrvListenPort=".to_owned(),
            "cores=1".to_owned(),
        ]);
        new.start()?;
        let address = new.ports.broker_address();
        self.admin(&format!("updateTopic -b {address} -t {APPLICATION_TOPIC} -r 8 -w 8"))?;
        self.wait_for_route(&[(OLD, READ | WRITE), (NEW, READ | WRITE)])?;
        application.wait_until(|journal| {
            ensure!(journal.count_on(NEW) > 0, "nothing is sent to the new broker");
            Ok(())
        })?;
        Ok(new)
    }

    /// It goes by what an operator can see, and not by the journal, which is what judges it.
    fn drain_and_remove(&self, mut old: Process, application: &mut Application) -> Result<()> {
        let address = self.old_address();
        // Each look starts a JVM.
        let look = |command| {
            std::thread::sleep(Duration::from_secs(2));
            self.admin(&format!("{command} -b {address}"))
        };
        eventually("no timer or delay is waiting", || {
            let status = look("brokerStatus")?;
            let is_level_empty = |it: &&str| it.split_once(',').is_some_and(|(at, end)| at == end);
            Ok(figures(&status, "timerCongestNum")? == ["0"]
                && figures(&status, "scheduleMessageOffset")?.iter().all(is_level_empty))
        })?;
        eventually("no message or transaction is left", || {
            let progress = look("brokerConsumeStats")?;
            Ok(figures(&progress, "Diff Total")? == ["0"])
        })?;
        old.terminate(PATIENCE)?;
        self.wait_for_route(&[(NEW, READ | WRITE)])?;
        application.wait_for_more(&["stored", "consumed"])
    }

    /// Each broker that has the topic, with its permission.
    fn route(&self, topic: &str) -> Result<Vec<(String, u32)>> {
        let route =
            Dialer(Some(self.network.clients().clone())).route(&self.name_server(), topic)?;
        let mut brokers: Vec<_> =
            route.queue_datas.into_iter().map(|queues| (queues.broker_name, queues.perm)).collect();
        brokers.sort();
        Ok(brokers)
    }

    fn wait_for_route(&self, expected: &[(&str, u32)]) -> Result<()> {
        eventually(&format!("the route is {expected:?}"), || {
            let brokers = self.route(APPLICATION_TOPIC).unwrap_or_default();
            Ok(brokers.iter().map(|(name, perm)| (&**name, *perm)).eq(expected.iter().copied()))
        })
    }
}

/// What follows the colon in each line that starts with `label`. There must be one.
fn figures<'a>(printed: &'a str, label: &str) -> Result<Vec<&'a str>> {
    let lines = printed.lines().filter_map(|line| line.strip_prefix(label)?.split_once(':'));
    let figures: Vec<_> = lines.map(|(_, figure)| figure.trim()).collect();
    ensure!(!figures.is_empty(), "mqadmin printed no {label}");
    Ok(figures)
}

fn jvm_on(host: &Host) -> Vec<String> {
    host.prefix().into_iter().chain(JVM.map(str::to_owned)).collect()
}
