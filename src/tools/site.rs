//! The brokers that a command acts on.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use kerolox_client::{Admin, Client, Error};
use kerolox_wire::body::BrokerData;
use kerolox_wire::operation::{Listing, MAX_ROWS, Operation, Page};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::exit::{Stop, is_not_found};
use super::screen::Screen;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct SiteOptions {
    #[command(flatten)]
    screen: Screen,
    #[command(flatten)]
    connection: Connection,
    /// Only this cluster, if the name servers know several
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// Only this broker, instead of all in the cluster
    #[arg(long, global = true, value_name = "NAME")]
    broker: Option<String>,
}

#[derive(Args)]
pub struct ListOptions {
    /// Only names that contain this
    #[arg(default_value = "", hide_default_value = true)]
    pub filter: String,
    /// Also those that the broker makes for itself
    #[arg(short, long)]
    pub all: bool,
    /// The most to list from each broker
    #[arg(short, long, default_value_t = MAX_ROWS)]
    pub limit: usize,
}

/// One broker's.
#[derive(Serialize)]
pub struct Of<T> {
    pub broker: String,
    #[serde(flatten)]
    pub it: T,
}

pub struct Site {
    pub client: Client,
    pub screen: Screen,
    /// At least one, and all of one cluster.
    pub brokers: Vec<BrokerData>,
    pub is_whole_cluster: bool,
}

impl Site {
    pub async fn find(
        SiteOptions { screen, connection, cluster, broker }: SiteOptions,
    ) -> Result<Self> {
        let client = connection.client()?.timeout(PATIENCE);
        let mut brokers = client.brokers().await?;
        if brokers.is_empty() {
            return Err(
                Stop::Unavailable("no broker is registered with the name server".into()).into()
            );
        }
        let clusters = Vec::from_iter(brokers.iter().map(|it| it.cluster.clone()));
        let size_of = |cluster: &str| clusters.iter().filter(|it| *it == cluster).count();
        brokers.retain(|it| broker.as_ref().is_none_or(|name| *name == it.broker_name));
        brokers.retain(|it| cluster.as_ref().is_none_or(|name| *name == it.cluster));
        let clusters = Vec::from_iter(BTreeSet::from_iter(brokers.iter().map(|it| &*it.cluster)));
        ensure!(
            !clusters.is_empty(),
            Stop::NotFound("the name server knows no such broker or cluster".into())
        );
        ensure!(clusters.len() == 1, "choose one of {} with --cluster", clusters.join(", "));
        let is_whole_cluster = brokers.len() == size_of(clusters[0]);
        Ok(Self { client, screen, brokers, is_whole_cluster })
    }

    /// For a change, which must not leave a broker out.
    pub fn check_masters(&self) -> Result<()> {
        let Some(orphan) = self.brokers.iter().find(|it| !it.broker_addrs.contains_key(&0)) else {
            return Ok(());
        };
        let reason = format!(
            "{} has no master. Wait for one, or choose another with --broker",
            orphan.broker_name
        );
        Err(Stop::Unavailable(reason).into())
    }

    /// Has each broker's master, or else a slave, do it in turn. What is not found on some need only be on one.
    pub async fn each<T>(
        &self,
        action: impl AsyncFn(&Admin) -> Result<T, Error>,
    ) -> Result<Vec<Of<T>>> {
        let (mut answers, mut missing) = (Vec::new(), None);
        for BrokerData { broker_name, broker_addrs, .. } in &self.brokers {
            let address = broker_addrs.values().next().context("a broker has no address")?;
            match action(&self.client.admin(address)).await {
                Ok(it) => answers.push(Of { broker: broker_name.clone(), it }),
                Err(error) if is_not_found(&error) => missing = Some(error),
                Err(error) => return Err(error).context(broker_name.clone()),
            }
        }
        missing.filter(|_| answers.is_empty()).map_or(Ok(answers), |error| Err(error.into()))
    }

    /// Like [`Site::each`], for a change.
    pub async fn change<T>(
        &self,
        action: impl AsyncFn(&Admin) -> Result<T, Error>,
    ) -> Result<Vec<Of<T>>> {
        self.check_masters()?;
        self.each(action).await
    }

    pub async fn ask<T: DeserializeOwned>(&self, operation: Operation) -> Result<Vec<Of<T>>> {
        self.each(async |admin| admin.operate(&operation).await).await
    }

    /// Every broker's rows.
    pub async fn rows<T: DeserializeOwned>(&self, operation: Operation) -> Result<Vec<Of<T>>> {
        Ok(spread(self.ask(operation).await?))
    }

    /// Like [`Site::rows`], and says if some were left out.
    pub async fn page<T: DeserializeOwned>(&self, operation: Operation) -> Result<Vec<Of<T>>> {
        Ok(spread_pages(self.ask(operation).await?))
    }

    /// `key` gives a row's rank, where the greatest comes first, and its name.
    pub async fn list<T: DeserializeOwned>(
        &self,
        options: &ListOptions,
        operation: fn(Listing) -> Operation,
        key: fn(&T) -> (u64, &str),
    ) -> Result<Vec<Of<T>>> {
        let listing = |after| {
            let (filter, limit) = (options.filter.clone(), options.limit);
            operation(Listing { filter, internal: options.all, after, skip: 0, limit })
        };
        if options.limit <= MAX_ROWS {
            return self.page(listing(None)).await;
        }
        let pages = self.each(async |admin| {
            let mut rows = Vec::new();
            loop {
                let after = rows.last().map_or("", |row| key(row).1).to_owned();
                let page: Page<T> = admin.operate(&listing(Some(after))).await?;
                let is_last = page.rows.len() < MAX_ROWS;
                rows.extend(page.rows);
                if is_last {
                    let total = rows.len() as u64;
                    rows.sort_by_key(|row| std::cmp::Reverse(key(row).0));
                    rows.truncate(options.limit);
                    return Ok(Page { rows, total });
                }
            }
        });
        Ok(spread_pages(pages.await?))
    }

    /// A table, which names each row's broker if there are several.
    pub fn table<T: Serialize, const N: usize>(
        &self,
        rows: &[Of<T>],
        heading: [&str; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        let several = self.brokers.len() > 1;
        self.screen.show(&rows, |sheet| {
            sheet.row(several.then_some("BROKER").into_iter().chain(heading));
            rows.iter().for_each(|row| {
                sheet.row(several.then(|| row.broker.clone()).into_iter().chain(cells(&row.it)))
            });
        })
    }
}

pub fn spread<T>(answers: Vec<Of<Vec<T>>>) -> Vec<Of<T>> {
    let rows = |Of { broker, it }: Of<Vec<T>>| {
        it.into_iter().map(move |it| Of { broker: broker.clone(), it })
    };
    answers.into_iter().flat_map(rows).collect()
}

pub fn spread_pages<T>(pages: Vec<Of<Page<T>>>) -> Vec<Of<T>> {
    let total: u64 = pages.iter().map(|page| page.it.total).sum();
    let rows =
        spread(pages.into_iter().map(|Of { broker, it }| Of { broker, it: it.rows }).collect());
    if (rows.len() as u64) < total {
        eprintln!("showing {} of {total}; see --limit", rows.len());
    }
    rows
}
