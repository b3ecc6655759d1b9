//! What Prometheus scrapes.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kerolox_harness::{Server, eventually, repository};
use kerolox_wire::operation::{MAX_ROWS, OTHERS};

use super::stage::{SECRET, Stage, furnish, slave_of};
use super::web::get;
use crate::KEROLOX;

struct Scrape(String);

impl Scrape {
    fn of(server: &Server) -> Result<Self> {
        let response = get(server, "/metrics", &[])?;
        ensure!(response.status == 200, "{response:?}");
        let scrape = Self(response.body);
        let mut seen = BTreeSet::new();
        let repeated = scrape.samples().map(|it| it.0).find(|&series| !seen.insert(series));
        ensure!(repeated.is_none(), "{repeated:?} is there twice");
        Ok(scrape)
    }

    fn samples(&self) -> impl Iterator<Item = (&str, f64)> {
        let lines = self.0.lines().filter(|line| !line.starts_with('#'));
        let pairs = lines.map(|line| line.rsplit_once(' ').expect("a series and a value"));
        pairs.map(|(series, value)| (series, value.parse().expect("a number")))
    }

    fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let has = |series: &str| {
            labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        };
        let wanted = self
            .samples()
            .filter(|(series, _)| series.split('{').next() == Some(name) && has(series));
        wanted.map(|it| it.1).collect()
    }
}

fn metrics_named_in(file: &str) -> Result<BTreeSet<String>> {
    let text = std::fs::read_to_string(repository().join(file))?;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let is_metric = |word: &&str| {
        word.split_once('_').is_some_and(|(owner, rest)| {
            matches!(owner, "kerolox" | "rabbitmq" | "rocketmq") && !rest.is_empty()
        })
    };
    Ok(words.filter(is_metric).map(str::to_owned).collect())
}

#[test]
fn an_offline_group_has_lag_and_every_metric_that_we_name_is_served() -> Result<()> {
    let server = Server::started(&[KEROLOX], &["brokerName=broker-a", "cores=2", SECRET])?;
    let _slave = slave_of(&server)?;
    let mut stage = Stage::on(&server)?;
    stage.send(&["orders"; 5], &[], "2 lamps")?;
    stage.dead_letter("billing", "orders")?;
    stage.commit("billing", "orders", 2)?;

    let billing = [("consumer_group", "billing"), ("topic", "orders"), ("is_retry", "false")];
    let orders = [("topic", "orders"), ("cluster", "DefaultCluster"), ("node_id", "broker-a")];
    eventually("the slave is connected", || {
        Ok(Scrape::of(&server)?.values("kerolox_replica_connected", &[]) == [1.])
    })?;
    let scrape = Scrape::of(&server)?;
    for (name, labels, value) in [
        ("rocketmq_messages_in_total", &orders[..], 5.),
        ("rocketmq_messages_out_total", &billing, 5.),
        ("rocketmq_consumer_lag_messages", &billing, 3.),
        ("rocketmq_consumer_connections", &billing[..1], 0.),
        ("rocketmq_send_to_dlq_messages_total", &billing[..1], 1.),
        ("kerolox_dead_letters", &billing[..1], 1.),
        // The dead letter was a send too.
        ("rocketmq_rpc_latency_milliseconds_bucket", &[("le", "+Inf")], 6.),
        ("kerolox_ready", &[], 1.),
    ] {
        assert_eq!(scrape.values(name, labels), [value], "{name} in {}", scrape.0);
    }
    assert!(scrape.values("rocketmq_consumer_lag_latency_milliseconds", &billing)[0] > 0.);

    furnish(&server, &["/"])?;
    let scrape = Scrape::of(&server)?;
    let served = BTreeSet::from_iter(
        scrape.samples().flat_map(|it| it.0.split('{').next()).map(str::to_owned),
    );
    for file in ["monitoring/alerts.yml", "monitoring/grafana.json"] {
        let named = metrics_named_in(file)?;
        assert!(!named.is_empty() && named.is_subset(&served), "{file}: {:?}", &named - &served);
    }
    assert_eq!(metrics_named_in("docs/monitoring.md")?, served);
    Ok(())
}

#[test]
fn the_series_are_bounded_and_still_add_up() -> Result<()> {
    let server = Server::started(
        &[KEROLOX],
        &["cores=1", "flushDiskType=ASYNC_FLUSH", "defaultTopicQueueNums=1"],
    )?;
    let topics: Vec<_> = (0..MAX_ROWS + 20).map(|number| format!("topic-{number}")).collect();
    let mut stage = Stage::on(&server)?;
    stage.send(&topics, &[], "2 lamps")?;
    topics.iter().try_for_each(|topic| stage.commit("billing", topic, 0))?;

    let scrape = Scrape::of(&server)?;
    for name in ["rocketmq_messages_in_total", "rocketmq_consumer_lag_messages"] {
        let values = scrape.values(name, &[]);
        assert_eq!(
            (values.len(), values.iter().sum()),
            (MAX_ROWS + 1, topics.len() as f64),
            "{name}"
        );
        assert_eq!(scrape.values(name, &[("topic", OTHERS)]), [20.], "{name}");
    }
    Ok(())
}
