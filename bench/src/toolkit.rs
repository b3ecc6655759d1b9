//! What has to be built or fetched before the network goes away.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kerolox_harness::{build_kerolox, classpath};
use serde::{Deserialize, Serialize};

use crate::brokers::Product;
use crate::suites::Peer;

pub const ROCKETMQ_VERSION: &str = "5.5.1";

/// The parts that this run does not need are empty.
#[derive(Default, Serialize, Deserialize)]
pub struct Toolkit {
    pub kerolox: PathBuf,
    pub apache_classpath: String,
    pub client_classpath: String,
}

impl Toolkit {
    pub fn prepare(
        only: Option<Product>,
        kerolox: Option<&Path>,
        java_client: bool,
        Peer { name, version, pom }: Peer,
    ) -> Result<Self> {
        let mut toolkit = Self::default();
        if only != Some(Product::Apache) {
            toolkit.kerolox = match kerolox {
                Some(path) => {
                    path.canonicalize().with_context(|| format!("cannot find {path:?}"))?
                }
                None => build_kerolox("release")?,
            };
        }
        if only != Some(Product::Kerolox) {
            eprintln!("Fetching Apache {name} {version}");
            toolkit.apache_classpath = classpath(pom, version)?;
        }
        if java_client {
            eprintln!("Fetching the Java client");
            toolkit.client_classpath = classpath("tests/clients/java", ROCKETMQ_VERSION)?;
        }
        Ok(toolkit)
    }
}
