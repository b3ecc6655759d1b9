//! The versions of TLS that are allowed.

use rustls::version::{TLS12, TLS13};
use rustls::{ConfigBuilder, ConfigSide, WantsVerifier, WantsVersions};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Versions {
    #[default]
    Both,
    Only12,
    Only13,
}

impl Versions {
    pub(crate) fn apply<S: ConfigSide>(
        self,
        builder: ConfigBuilder<S, WantsVersions>,
    ) -> ConfigBuilder<S, WantsVerifier> {
        let builder = match self {
            Self::Both => builder.with_protocol_versions(&[&TLS13, &TLS12]),
            Self::Only12 => builder.with_protocol_versions(&[&TLS12]),
            Self::Only13 => builder.with_protocol_versions(&[&TLS13]),
        };
        builder.expect("ring has suites for both versions")
    }
}
