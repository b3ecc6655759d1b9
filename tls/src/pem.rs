//! Reads certificates and keys, and says what is wrong with a file that will not do.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{InconsistentKeys, RootCertStore};

use crate::{Error, PROVIDER};

/// A system's whole bundle of authorities is a quarter of this.
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let text = read(path)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    found
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| unusable(path, "CERTIFICATE", &error))
}

pub fn roots(path: &Path, certificates: &[CertificateDer]) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates {
        roots.add(certificate.clone()).map_err(|error| {
            Error::file(path, format!("has a certificate that cannot be read: {error}"))
        })?;
    }
    Ok(roots.into())
}

pub fn identity(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>, Error> {
    let chain = certificates(certificate)?;
    let signer = PROVIDER.key_provider.load_private_key(private_key(key)?).map_err(|_| {
        let kinds = "RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519";
        Error::file(key, format!("has a key that cannot be used. It must be {kinds}"))
    })?;
    let identity = CertifiedKey::new(chain, signer);
    match identity.keys_match() {
        Ok(()) => Ok(identity.into()),
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            let other = certificate.display();
            Err(Error::file(key, format!("is not the key of the first certificate in {other}")))
        }
        Err(error) => Err(Error::file(
            certificate,
            format!("has a certificate that cannot be used. It must be X.509 version 3: {error}"),
        )),
    }
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    let text = read(path)?;
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        let remedy = "Decrypt it with `openssl pkey`, and let only its user read the result";
        return Err(Error::file(path, format!("has an encrypted key. {remedy}")));
    }
    PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|error| unusable(path, "PRIVATE KEY", &error))
}

/// Without the byte order mark and the indents that editors and pasting leave.
fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::file(path, format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::file(path, "is over 1 MiB, which is too long for a PEM file"));
    }
    let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

/// It never quotes the file, which may hold a key.
fn unusable(path: &Path, label: &str, error: &pem::Error) -> Error {
    let problem = match error {
        pem::Error::NoItemsFound => format!(
            "has no \"-----BEGIN {label}-----\" line. It must be PEM in ASCII or UTF-8; \
             openssl converts DER and PKCS#12"
        ),
        pem::Error::MissingSectionEnd { .. } => "is cut short: a BEGIN line has no END".to_owned(),
        _ => "is damaged: it must have only base64 between a BEGIN line and its END".to_owned(),
    };
    Error::file(path, problem)
}
