//! TLS settings, from PEM files.

mod client;
mod error;
mod node;
mod pem;
mod verify;
mod versions;

pub use client::ClientTls;
pub use error::Error;
pub use node::{ClientAuth, KeyPair, Settings, Tls, server_of};
pub use rustls;
pub use versions::Versions;

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, ring};

/// Ours, and not the process's default, which an application may have set or left ambiguous.
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "AWS-LC adds post-quantum key exchange, and minutes to a build")]
    let mut provider = ring::default_provider();
    // AES-128 is the fastest, and the key exchange is no stronger than it.
    provider
        .cipher_suites
        .sort_by_key(|suite| !suite.suite().as_str().is_some_and(|name| name.contains("AES_128")));
    provider.into()
});
