//! Running the real binary in production: its tools, its console, its guards and its packages.

mod console;
mod doctor;
mod http;
mod namespace;
mod packaging;
mod tls;

const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
