//! A certificate authority that lasts for one test.

use std::path::PathBuf;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::temporary_directory;

pub struct Authority {
    /// Its own certificate, which is self-signed and is also good for `localhost`.
    pub own: Identity,
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: tempfile::TempDir,
}

/// Two PEM files, which last as long as their authority.
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let directory = temporary_directory()?;
        let mut params = describe(&directory.path().to_string_lossy(), &["localhost"])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let own = Identity::write(directory.path().join("authority"), &issuer.pem(), issuer.key())?;
        Ok(Self { own, issuer, directory })
    }

    /// `hosts` are names or IP addresses.
    pub fn issue(&self, holder: &str, hosts: &[&str]) -> Result<Identity> {
        let key = KeyPair::generate()?;
        let certificate = describe(holder, hosts)?.signed_by(&key, &self.issuer)?;
        Identity::write(self.directory.path().join(holder), &certificate.pem(), &key)
    }
}

impl Identity {
    fn write(stem: PathBuf, certificate: &str, key: &KeyPair) -> Result<Self> {
        let identity =
            Self { certificate: stem.with_extension("pem"), key: stem.with_extension("key") };
        std::fs::write(&identity.certificate, certificate)?;
        std::fs::write(&identity.key, key.serialize_pem())?;
        Ok(identity)
    }

    /// Settings for Kerolox, and system properties for Apache.
    pub fn server_settings(&self) -> [String; 2] {
        [
            format!("tls.server.certPath={}", self.certificate.display()),
            format!("tls.server.keyPath={}", self.key.display()),
        ]
    }
}

fn describe(holder: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(ToString::to_string)))?;
    params.distinguished_name.push(DnType::CommonName, holder);
    Ok(params)
}
