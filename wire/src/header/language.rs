//! The language that a client says it is written in. It is seldom wanted, so it is read only when it is.

use super::{Encoding, Fields};

/// By their codes. Java fails on a name that it does not know.
const NAMES: [&str; 14] = [
    "JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP",
    "OMS", "RUST", "NODE_JS",
];

const OTHER: &str = "OTHER";

#[derive(serde::Deserialize)]
struct Header {
    language: String,
}

pub(crate) fn language(encoding: Encoding, Fields { header, .. }: Fields) -> &'static str {
    match encoding {
        Encoding::Binary => {
            header.get(2).and_then(|&code| NAMES.get(usize::from(code))).unwrap_or(&OTHER)
        }
        Encoding::Json => serde_json::from_slice(header)
            .map_or(OTHER, |Header { language }| known_language(&language)),
    }
}

pub fn known_language(name: &str) -> &'static str {
    NAMES.into_iter().find(|known| *known == name).unwrap_or(OTHER)
}
