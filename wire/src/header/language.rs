//! The language that a client says it is written in. It is seldom wanted, so it is read only when it is.

use super::{Encoding, Fields};

/// By their codes. Java fails on a name that it does not know.
const NAMES: [&str; 14] = [
    "JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP",
    "OMS", "RUST", "NODE_JS",
];

#[derive(serde::Deserialize)]
struct Header {
    language: String,
}

pub(crate) fn language(encoding: Encoding, Fields { header, .. }: Fields) -> &'static str {
    let name = match encoding {
        Encoding::Binary => header.get(2).and_then(|&code| NAMES.get(usize::from(code))),
        Encoding::Json => serde_json::from_slice(header)
            .ok()
            .and_then(|Header { language }| NAMES.iter().find(|name| **name == language)),
    };
    name.unwrap_or(&"OTHER")
}
