//! Running the real binary in production: its tools, its console, its guards and its packages.

mod access;
mod console;
mod doctor;
mod http;
mod mqadmin;
mod namespace;
mod packaging;
mod rig;
mod tls;
mod tools;

const KEROLOX: &str = env!("CARGO_BIN_EXE_kerolox");
