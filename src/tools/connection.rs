//! How the commands find the cluster, and say who they are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use kerolox_client::{Client, Tls};

const SECRET_VARIABLE: &str = "KEROLOX_SECRET";
const MAX_FILE_MEBIBYTES: u64 = 4;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The name servers to ask
    #[arg(
        short = 'n',
        long = "namesrv",
        env = "NAMESRV_ADDR",
        global = true,
        value_name = "HOST:PORT;...",
        default_value = "127.0.0.1:9876"
    )]
    name_servers: String,
    /// Sign as this user, whose password is in KEROLOX_SECRET or --secret-file
    #[arg(short, long, env = "KEROLOX_USER", global = true)]
    user: Option<String>,
    /// A file that has only the password
    #[arg(long, env = "KEROLOX_SECRET_FILE", global = true, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Use TLS, and trust the certificates in this PEM file
    #[arg(long, env = "KEROLOX_TLS_CA", global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// This client's certificate, for mutual TLS
    #[arg(long, env = "KEROLOX_TLS_CERT", global = true, value_name = "FILE", requires_all = ["tls_ca", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(
        long,
        env = "KEROLOX_TLS_KEY",
        global = true,
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// The name that servers' certificates have, if not their addresses
    #[arg(long, env = "KEROLOX_TLS_NAME", global = true, value_name = "NAME", requires = "tls_ca")]
    tls_name: Option<String>,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        let mut client = Client::new(&self.name_servers);
        if let Some(user) = &self.user {
            let secret = match &self.secret_file {
                Some(path) => read_text(path)?.trim_end_matches(['\r', '\n']).to_owned(),
                None => std::env::var(SECRET_VARIABLE).ok().with_context(|| {
                    format!(
                        "put the password of {user} in {SECRET_VARIABLE}, or give --secret-file"
                    )
                })?,
            };
            client = client.credentials(user, &secret);
        }
        let Some(authority) = &self.tls_ca else { return Ok(client) };
        let mut tls = Tls::trusting(authority)?;
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            tls = tls.identity(certificate, key)?;
        }
        Ok(client.tls(self.tls_name.iter().fold(tls, |tls, name| tls.server_name(name))))
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    crate::text_file::read_text(path, MAX_FILE_MEBIBYTES)
}
