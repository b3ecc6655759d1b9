//! Three replicas under a controller, on any CPU.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use kerolox_harness::Trio;

use super::{Broker, Product};
use crate::toolkit::Toolkit;

const JVM: [&str; 4] = ["java", "-Xms2g", "-Xmx2g", "-XX:+UseSerialGC"];

pub fn start(product: Product, toolkit: &Toolkit, unpinned: &[String]) -> Result<Trio> {
    match product {
        Product::Kerolox => Trio::kerolox(&toolkit.kerolox, unpinned),
        Product::RabbitMQ => anyhow::bail!("RabbitMQ has no controllers"),
        Product::Apache => {
            let jvm = [unpinned, &JVM.map(str::to_owned)].concat();
            Trio::apache(&toolkit.apache_classpath, &jvm, "")
        }
    }
}

fn master(trio: &Trio) -> usize {
    trio.master_as_seen_without(0).unwrap_or_default()
}

impl Broker for Trio {
    fn address(&self) -> String {
        self.nodes.address(master(self))
    }

    fn name_server_address(&self) -> String {
        self.nodes.name_server_addresses().join(";")
    }

    fn process_id(&self) -> u32 {
        self.nodes.process_id(master(self)).unwrap_or_default()
    }

    fn store(&self) -> PathBuf {
        unreachable!("no scenario looks at a trio's files")
    }

    fn start_up_time(&self) -> Duration {
        unreachable!("no scenario times a trio's start")
    }

    fn trio(&self) -> Result<&Trio> {
        Ok(self)
    }

    fn log(&self) -> String {
        self.nodes.log()
    }
}
