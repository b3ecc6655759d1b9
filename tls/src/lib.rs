//! TLS settings, from PEM files.

use std::sync::Arc;

pub use rustls;

/// A node's.
#[derive(Clone)]
pub struct Tls {
    pub server: Arc<rustls::ServerConfig>,
    /// Whether plain text is refused. Otherwise one port serves both.
    pub is_required: bool,
}
