//! A node's TLS: for those that dial it, and for dialling other nodes.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::SingleCertAndKey;

use crate::client::parse_name;
use crate::verify::Trust;
use crate::{ClientTls, Error, PROVIDER, Versions, pem};

/// Two PEM files, which may be the same.
#[derive(Debug, Clone)]
pub struct KeyPair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Whether clients are asked for certificates, and the file of the authorities that must have signed them.
#[derive(Debug, Clone)]
pub enum ClientAuth {
    None,
    Optional(PathBuf),
    Required(PathBuf),
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub server: KeyPair,
    /// Requiring certificates of clients implies it.
    pub is_required: bool,
    pub client_auth: ClientAuth,
    pub versions: Versions,
    /// Whether name servers in other processes are dialled with TLS.
    pub registers_with_tls: bool,
    /// What is shown to other nodes, if not `server`.
    pub client: Option<KeyPair>,
    /// Without them, another node must have this one's certificate.
    pub node_authorities: Option<PathBuf>,
    /// The name in other nodes' certificates, if not the host that is dialled.
    pub node_name: Option<String>,
}

/// A node's.
#[derive(Clone)]
pub struct Tls {
    pub server: Arc<ServerConfig>,
    /// Whether plain text is refused. Otherwise one port serves both.
    pub is_required: bool,
    /// For dialling other nodes.
    pub client: ClientTls,
    pub settings: Arc<Settings>,
}

impl Tls {
    pub fn load(settings: Settings) -> Result<Self, Error> {
        let load = |pair: &KeyPair| pem::identity(&pair.certificate, &pair.key);
        let identity = load(&settings.server)?;
        let shown = settings.client.as_ref().map_or_else(|| Ok(identity.clone()), load)?;

        let server = settings.versions.apply(ServerConfig::builder_with_provider(PROVIDER.clone()));
        let server = match &settings.client_auth {
            ClientAuth::None => server.with_no_client_auth(),
            auth @ (ClientAuth::Optional(path) | ClientAuth::Required(path)) => {
                let is_optional = matches!(auth, ClientAuth::Optional(_));
                let trust = Trust::in_clients(path, vec![shown.cert[0].clone()], is_optional)?;
                server.with_client_cert_verifier(Arc::new(trust))
            }
        };
        let own = identity.cert[0].clone();
        let mut server = server.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        // Connections are long, so resuming would save little. Without it nothing is sent unasked.
        server.send_tls13_tickets = 0;

        let trust = match &settings.node_authorities {
            Some(path) => Trust::in_servers(path, vec![own])?,
            None => Trust::in_own(&settings.server.certificate, own)?,
        };
        let mut client = ClientTls::new(trust, settings.versions).presenting(shown);
        if let Some(name) = &settings.node_name {
            parse_name(name)?;
            client = client.server_name(name);
        }
        let is_required =
            settings.is_required || matches!(settings.client_auth, ClientAuth::Required(_));
        Ok(Self { server: server.into(), is_required, client, settings: settings.into() })
    }
}

/// For a certificate that is in no file.
pub fn server_of(
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
) -> Result<ServerConfig, rustls::Error> {
    let server = Versions::Both.apply(ServerConfig::builder_with_provider(PROVIDER.clone()));
    let mut server = server.with_no_client_auth().with_single_cert(vec![certificate], key)?;
    server.send_tls13_tickets = 0;
    Ok(server)
}

/// As in a broker.conf, one `key=value` a line.
impl fmt::Display for Tls {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let settings = &self.settings;
        let mut line = |key: &str, value: &dyn fmt::Display| writeln!(out, "tls.{key}={value}");
        line("server.mode", if self.is_required { &"enforcing" } else { &"permissive" })?;
        for (side, pair) in
            [("server", Some(&settings.server)), ("client", settings.client.as_ref())]
        {
            let Some(KeyPair { certificate, key }) = pair else { continue };
            line(&format!("{side}.certPath"), &certificate.display())?;
            line(&format!("{side}.keyPath"), &key.display())?;
        }
        let (need, authorities) = match &settings.client_auth {
            ClientAuth::None => ("none", None),
            ClientAuth::Optional(path) => ("optional", Some(path)),
            ClientAuth::Required(path) => ("require", Some(path)),
        };
        line("server.need.client.auth", &need)?;
        for (side, path) in
            [("server", authorities), ("client", settings.node_authorities.as_ref())]
        {
            let Some(path) = path else { continue };
            line(&format!("{side}.trustCertPath"), &path.display())?;
        }
        settings.node_name.iter().try_for_each(|name| line("client.serverName", name))?;
        line("enable", &settings.registers_with_tls)?;
        let versions = match settings.versions {
            Versions::Both => "TLSv1.2,TLSv1.3",
            Versions::Only12 => "TLSv1.2",
            Versions::Only13 => "TLSv1.3",
        };
        line("protocols", &versions)
    }
}
