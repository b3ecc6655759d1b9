//! A producer that follows the routes and a consumer of every node, with a record of what each was told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use kerolox_harness::eventually;

use crate::journal::check_places;
use crate::rig::{BROKER, Cluster, Contents, Dialer, PATIENCE, QUEUES, TOPIC, pull, send};

const PAUSE: Duration = Duration::from_millis(5);
/// Longer, since a connection into a private network costs a process.
const RECONNECTION_PAUSE: Duration = Duration::from_millis(100);

pub struct History {
    dialer: Dialer,
    stop: Arc<AtomicBool>,
    acknowledged: Arc<AtomicUsize>,
    clients: Vec<JoinHandle<Contents>>,
}

impl History {
    pub fn record(cluster: &Cluster) -> Self {
        let (stop, acknowledged, clients) = Default::default();
        let mut history = Self { dialer: cluster.dialer.clone(), stop, acknowledged, clients };
        let name_servers = cluster.nodes.iter().map(|node| node.ports.name_server_address());
        let (mut name_servers, count) =
            (Vec::from_iter(name_servers).into_iter().cycle(), history.acknowledged.clone());
        history.keep_trying(move |dialer, sent, stop| {
            let route = dialer.route(&name_servers.next().context("no name server")?, TOPIC)?;
            let mut client =
                dialer.connect(route.master_address(BROKER).context("no master")?, PATIENCE)?;
            while !stop.load(Relaxed) {
                send(&mut client, TOPIC, (fastrand::u32(1..32), 16 << fastrand::u32(..7)), sent)?;
                count.store(sent.len(), Relaxed);
                thread::sleep(PAUSE);
            }
            Ok(())
        });
        for node in 0..cluster.nodes.len() {
            let (address, mut offsets) = (cluster.address(node), [0; QUEUES as usize]);
            history.keep_trying(move |dialer, seen, stop| {
                let mut client = dialer.connect(&address, PATIENCE)?;
                while !stop.load(Relaxed) {
                    for (queue, offset) in (0..).zip(&mut offsets) {
                        while pull(&mut client, (TOPIC, queue), offset, seen)?
                            && !stop.load(Relaxed)
                        {}
                    }
                    thread::sleep(PAUSE);
                }
                Ok(())
            });
        }
        history
    }

    fn keep_trying(
        &mut self,
        mut attempt: impl FnMut(&Dialer, &mut Contents, &AtomicBool) -> Result<()> + Send + 'static,
    ) {
        let (dialer, stop) = (self.dialer.clone(), self.stop.clone());
        self.clients.push(thread::spawn(move || {
            let mut told = Contents::new();
            while attempt(&dialer, &mut told, &stop).is_err() && !stop.load(Relaxed) {
                thread::sleep(RECONNECTION_PAUSE);
            }
            told
        }));
    }

    pub fn wait_for_sends(&self) -> Result<()> {
        let before = self.acknowledged.load(Relaxed);
        eventually("sends are acknowledged", || Ok(self.acknowledged.load(Relaxed) > before + 200))
    }

    /// All that was acknowledged or seen is where it was said to be, on every one of the nodes.
    pub fn check(mut self, cluster: &Cluster, nodes: &[usize]) -> Result<()> {
        self.stop.store(true, Relaxed);
        let told: Vec<_> = self
            .clients
            .drain(..)
            .map(|client| client.join().ok().context("a client found a fault"))
            .collect::<Result<_>>()?;
        let stored = cluster.read(cluster.wait_for_master(nodes)?, TOPIC)?;
        told.iter().try_for_each(|told| check_places(told, &stored))?;
        nodes.iter().try_for_each(|&node| cluster.wait_for_contents(node, TOPIC, &stored))
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}
