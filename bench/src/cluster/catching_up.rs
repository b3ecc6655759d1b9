//! What a slave with gigabytes to copy costs its master's senders.

use std::time::Instant;

use anyhow::Result;
use kerolox_harness::{Server, eventually};
use kerolox_loadgen::Target;

use crate::brokers::remote_disk;
use crate::measure::fill;
use crate::scale::steady_sender::{beside, median_of_rounds};
use crate::scale::used_memory::UsedMemory;
use crate::trial::{Figure, Trial};
use crate::usage;

pub fn beside_a_steady_sender(trial: &Trial) -> Result<Vec<Figure>> {
    let messages = trial.effort.backlog_messages;
    let round = |is_empty: bool| {
        trial.empty_the_store()?;
        let own_disk = remote_disk()?;
        let (backlog, mut slave) = (trial.topic("backlog")?, slave_of(trial)?);
        slave.keep_store_in(own_disk.path());
        let copy = Target::new(slave.ports.broker_address().parse()?, &backlog.topic);
        let catch_up = |slave: &mut Server, messages| {
            slave.start()?;
            // Its ports are closed while it copies whole logs.
            eventually("the slave has the topic", || Ok(copy.offsets().is_ok()))?;
            eventually("the slave has caught up", || Ok(copy.wait_until_holding(messages).is_ok()))
        };
        if !is_empty {
            catch_up(&mut slave, 0)?;
            slave.terminate()?;
        }
        fill(trial, "backlog", messages)?;
        let (master, bytes) =
            (trial.broker.process_id(), usage::allocated_bytes(&trial.broker.store())?);
        let memory = UsedMemory::take(bytes)?;
        beside(trial, || {
            let started = Instant::now();
            memory
                .free_during(master, || catch_up(&mut slave, messages))
                .map(|()| started..Instant::now())
        })
    };
    Ok([median_of_rounds(trial, || round(true))?, median_of_rounds(trial, || round(false))?]
        .concat())
}

fn slave_of(trial: &Trial) -> Result<Server> {
    let name_server = format!("namesrvAddr={}", trial.broker.name_server_address());
    let settings = ["brokerRole=SLAVE", "brokerId=1", "brokerName=broker-a", &name_server];
    Server::new(&[&trial.toolkit.kerolox], &settings)
}
