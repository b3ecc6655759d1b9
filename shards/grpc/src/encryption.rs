//! TLS on the gRPC port. Java, Go and C# start it unless told not to, and check no certificate.

use std::sync::Arc;

use kerolox_tls::Tls;
use kerolox_tls::rustls::ServerConfig;

/// gRPC's clients refuse a server that does not agree to HTTP/2 in the handshake.
fn offering_http2(mut config: ServerConfig) -> Arc<ServerConfig> {
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.into()
}

pub fn for_http2(tls: &Tls) -> Tls {
    Tls { server: offering_http2(ServerConfig::clone(&tls.server)), ..tls.clone() }
}

/// It lasts as long as the process, and proves nothing.
pub fn self_signed() -> Result<Arc<ServerConfig>, Box<dyn std::error::Error + Send + Sync>> {
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    Ok(offering_http2(kerolox_tls::server_of(cert.into(), signing_key.into())?))
}
