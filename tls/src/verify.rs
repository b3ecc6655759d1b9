//! Whom to trust: what an authority has signed, and a few certificates as they are.
//!
//! Whichever it is, the peer must prove that it has the certificate's key.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, OtherError, SignatureScheme,
};

use crate::{Error, PROVIDER, pem};

type Certificate = CertificateDer<'static>;

#[derive(Debug)]
pub struct Trust<V: ?Sized> {
    authorities: Arc<V>,
    /// The authorities' own certificates.
    listed: Vec<Certificate>,
    /// A node's own. It needs no authority, name or purpose: only the nodes have its key.
    own: Vec<Certificate>,
}

impl Trust<dyn ServerCertVerifier> {
    pub fn in_servers(path: &Path, own: Vec<Certificate>) -> Result<Self, Error> {
        Self::listed_in(path, pem::certificates(path)?, own)
    }

    /// Only the first of the chain is trusted, and not whoever has signed it.
    pub fn in_own(path: &Path, own: Certificate) -> Result<Self, Error> {
        Self::listed_in(path, vec![own.clone()], vec![own])
    }

    fn listed_in(
        path: &Path,
        listed: Vec<Certificate>,
        own: Vec<Certificate>,
    ) -> Result<Self, Error> {
        let roots = pem::roots(path, &listed)?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, PROVIDER.clone()).build();
        let authorities = verifier.map_err(|error| Error::file(path, error.to_string()))?;
        Ok(Self { authorities, listed, own })
    }
}

impl Trust<dyn ClientCertVerifier> {
    pub fn in_clients(
        path: &Path,
        own: Vec<Certificate>,
        is_optional: bool,
    ) -> Result<Self, Error> {
        let listed = pem::certificates(path)?;
        let roots = pem::roots(path, &listed)?;
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots, PROVIDER.clone());
        if is_optional {
            verifier = verifier.allow_unauthenticated();
        }
        let authorities = verifier.build().map_err(|error| Error::file(path, error.to_string()))?;
        Ok(Self { authorities, listed, own })
    }
}

impl<V: ?Sized> Trust<V> {
    /// `openssl req -x509` marks a self-signed certificate as an authority's, which webpki will not take from a
    /// peer. It checks the dates before that.
    fn excuses(&self, certificate: &CertificateDer, error: &rustls::Error) -> bool {
        matches!(error, rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause)))
            if cause.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
            && self.listed.contains(certificate)
    }
}

/// The methods that both kinds of verifier have.
macro_rules! check_signatures_as_usual {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            self.authorities.verify_tls12_signature(message, certificate, signature)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            self.authorities.verify_tls13_signature(message, certificate, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.authorities.supported_verify_schemes()
        }
    };
}

impl ServerCertVerifier for Trust<dyn ServerCertVerifier> {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.own.contains(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        match self.authorities.verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(error) if self.excuses(certificate, &error) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    check_signatures_as_usual!();
}

impl ClientCertVerifier for Trust<dyn ClientCertVerifier> {
    fn client_auth_mandatory(&self) -> bool {
        self.authorities.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.authorities.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if self.own.contains(certificate) {
            return Ok(ClientCertVerified::assertion());
        }
        match self.authorities.verify_client_cert(certificate, chain, now) {
            Err(error) if self.excuses(certificate, &error) => Ok(ClientCertVerified::assertion()),
            verdict => verdict,
        }
    }

    check_signatures_as_usual!();
}
