//! The side that dials.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection};

use crate::verify::Trust;
use crate::{Error, PROVIDER, Versions, pem};

/// Which servers a client trusts, and what it shows them. A clone is cheap.
#[derive(Clone)]
pub struct ClientTls {
    config: Arc<ClientConfig>,
    server_name: Option<Arc<str>>,
}

impl ClientTls {
    /// Trusts only the authorities, or self-signed certificates, in a PEM file.
    pub fn trusting(path: impl AsRef<Path>) -> Result<Self, Error> {
        Trust::in_servers(path.as_ref(), Vec::new()).map(|trust| Self::new(trust, Versions::Both))
    }

    /// For servers that ask for a client's certificate. Both are PEM files, and the key is not encrypted.
    pub fn identity(
        self,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, Error> {
        Ok(self.presenting(pem::identity(certificate.as_ref(), key.as_ref())?))
    }

    /// The name that every server's certificate must have. The default is the host that is dialled, which for
    /// a broker is usually an IP address.
    pub fn server_name(self, name: &str) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    pub(crate) fn new(trust: Trust<dyn ServerCertVerifier>, versions: Versions) -> Self {
        let config = versions
            .apply(ClientConfig::builder_with_provider(PROVIDER.clone()))
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust))
            .with_no_client_auth();
        Self { config: config.into(), server_name: None }
    }

    pub(crate) fn presenting(mut self, identity: Arc<CertifiedKey>) -> Self {
        Arc::make_mut(&mut self.config).client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(identity));
        self
    }

    /// What rustls needs to dial `host:port`.
    #[doc(hidden)]
    pub fn towards(&self, address: &str) -> io::Result<(Arc<ClientConfig>, ServerName<'static>)> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = parse_name(self.server_name.as_deref().unwrap_or(host.trim_matches(['[', ']'])));
        Ok((self.config.clone(), name.map_err(io::Error::other)?))
    }

    #[doc(hidden)]
    pub fn session(&self, address: &str) -> io::Result<ClientConnection> {
        let (config, name) = self.towards(address)?;
        ClientConnection::new(config, name).map_err(io::Error::other)
    }
}

pub(crate) fn parse_name(name: &str) -> Result<ServerName<'static>, Error> {
    ServerName::try_from(name.to_owned()).map_err(|_| Error::Name(name.to_owned()))
}

impl fmt::Debug for ClientTls {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Tls").field("server_name", &self.server_name).finish_non_exhaustive()
    }
}
