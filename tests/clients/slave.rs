//! A synchronous slave whose store takes the master's place at each start, as a promotion would have it.

use anyhow::Result;
use kerolox_harness::{Server, eventually};

pub struct Slave(Server);

impl Slave {
    pub fn of(master: &mut Server) -> Result<Self> {
        master.settings.push("brokerRole=SYNC_MASTER".to_owned());
        let address = format!("haMasterAddress=127.0.0.1:{}", master.ports.replication());
        let settings =
            ["brokerRole=SLAVE", "brokerId=1", "brokerName=broker-a", "cores=1", &address];
        Server::new(&[env!("CARGO_BIN_EXE_kerolox")], &settings).map(Self)
    }

    /// Returns once the master takes writes.
    pub fn swap_and_start(&mut self, master: &mut Server) -> Result<()> {
        self.0.kill();
        let (own, masters) = (self.0.store(), master.store());
        if own.exists() {
            let aside = own.with_extension("aside");
            [(&own, &aside), (&masters, &own), (&aside, &masters)]
                .into_iter()
                .try_for_each(|(from, to)| std::fs::rename(from, to))?;
        }
        let joins = |master: &Server| master.log().matches("replicas=2").count();
        let before = joins(master);
        master.start()?;
        self.0.start()?;
        eventually("the slave is in sync", || Ok(joins(master) > before))
    }
}
