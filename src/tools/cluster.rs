//! `kerolox cluster`.

use anyhow::{Result, ensure};
use clap::Subcommand;
use indicatif::HumanBytes;
use kerolox_client::Error;
use kerolox_wire::operation::{Operation, Role, Sample, Status};
use serde::Serialize;

use super::exit::Stop;
use super::screen::or_dash;
use super::site::{Of, Site, spread};

const RATE_WINDOW_MS: u64 = 10_000;
const STATUS_PATIENCE: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(Subcommand)]
pub enum Command {
    /// Show every node and any problem. It exits with 7 if there is one
    Status,
    /// Show the brokers' settings, or change those that can be changed while they run
    Config {
        #[arg(value_name = "KEY=VALUE")]
        changes: Vec<String>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    broker: String,
    broker_id: u64,
    address: String,
    problems: Vec<String>,
    status: Option<Status>,
    recent: Vec<Sample>,
}

#[derive(Serialize)]
struct Setting {
    key: String,
    value: String,
}

pub async fn run(command: Command, site: &Site) -> Result<()> {
    let Command::Config { changes } = command else { return status(site).await };
    if changes.iter().any(|change| change.contains("ReservedTime")) {
        site.screen
            .confirm("Change how long messages are kept? Those past the new limit are deleted.")?;
    }
    if !changes.is_empty() {
        site.change(async |admin| admin.change_settings(&changes).await).await?;
    }
    let is_shown = |key: &str| {
        changes.is_empty() || changes.iter().any(|change| change.trim_start().starts_with(key))
    };
    let settings = site.each(async |admin| {
        let all = admin.settings().await?.into_iter().map(|(key, value)| Setting { key, value });
        Ok(all.filter(|it| is_shown(&it.key)).collect())
    });
    let settings: Vec<Of<Setting>> = spread(settings.await?);
    site.table(&settings, ["KEY", "VALUE"], |it| [it.key.clone(), it.value.clone()])
}

async fn status(site: &Site) -> Result<()> {
    let (client, mut reports) = (site.client.clone().timeout(STATUS_PATIENCE), Vec::new());
    for broker in &site.brokers {
        let mut orphaned =
            (!broker.broker_addrs.contains_key(&0)).then(|| "the broker has no master".to_owned());
        for (&broker_id, address) in &broker.broker_addrs {
            let admin = client.admin(address);
            let look = async {
                let status: Status = admin.operate(&Operation::Status).await?;
                let after_ms = status.now_ms.saturating_sub(RATE_WINDOW_MS);
                Ok((status, admin.operate(&Operation::History { after_ms }).await?))
            };
            let (mut problems, status, recent) = match look.await {
                Ok((status, recent)) => (status.problems.clone(), Some(status), recent),
                Err(Error::Refused(it))
                    if it.code == kerolox_wire::code::response::NO_PERMISSION =>
                {
                    return Err(Error::Refused(it).into());
                }
                Err(error) => (vec![error.to_string()], None, Vec::new()),
            };
            problems.extend(orphaned.take());
            reports.push(Report {
                broker: broker.broker_name.clone(),
                broker_id,
                address: address.clone(),
                problems,
                status,
                recent,
            });
        }
    }
    site.screen.show(&reports, |sheet| {
        sheet.row([
            "BROKER",
            "ID",
            "ADDRESS",
            "ROLE",
            "IN/S",
            "OUT/S",
            "P99",
            "DISK FREE",
            "REPLICATION",
        ]);
        reports.iter().for_each(|report| sheet.row(cells(report, &reports)));
        let problems = reports
            .iter()
            .flat_map(|it| it.problems.iter().map(|problem| [it.address.clone(), problem.clone()]));
        sheet.table(["NODE", "PROBLEM"], problems);
    })?;
    ensure!(reports.iter().all(|report| report.problems.is_empty()), Stop::Unhealthy);
    Ok(())
}

fn cells(
    Report { broker, broker_id, address, status, recent, .. }: &Report,
    all: &[Report],
) -> [String; 9] {
    let mean = |rate: fn(&Sample) -> f64| {
        or_dash(
            (!recent.is_empty())
                .then(|| (recent.iter().map(rate).sum::<f64>() / recent.len() as f64).round()),
        )
    };
    let role = status.as_ref().map(|it| match it.role {
        Role::AsyncMaster => "master",
        Role::SyncMaster => "sync master",
        Role::Slave => "slave",
    });
    let peers = all.iter().filter(|it| it.broker == *broker).flat_map(|it| &it.status);
    let replica = peers.flat_map(|it| &it.replicas).find(|it| it.broker_id == *broker_id);
    let replication = replica.map(|it| match (it.is_connected, it.is_in_sync) {
        (false, _) => "not connected".to_owned(),
        (_, true) => "in sync".to_owned(),
        _ => format!("{} behind", HumanBytes(it.behind_bytes)),
    });
    [
        broker.clone(),
        broker_id.to_string(),
        address.clone(),
        or_dash(role),
        mean(|it| it.messages_in),
        mean(|it| it.messages_out),
        or_dash(
            recent
                .iter()
                .filter_map(|it| it.send_p99_us)
                .max()
                .map(|us| format!("{} ms", us as f64 / 1e3)),
        ),
        or_dash(status.as_ref().map(|it| HumanBytes(it.disk.free_bytes))),
        or_dash(replication),
    ]
}
