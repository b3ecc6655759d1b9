//! RocketMQ's gRPC clients against the real binary: Java's, Python's and Node.js's, on their default settings, and
//! a raw one for what those will not send.

mod access;
mod agent;
mod bad_input;
mod clients;
mod cluster;
mod leases;
mod rig;
