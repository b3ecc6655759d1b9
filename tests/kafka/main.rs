//! Kafka's clients against the real binary: Java's with Streams and its tools, librdkafka, franz-go and kafka-python,
//! and a raw one for what those will not send.

mod access;
mod bad_input;
mod clients;
mod exactly_once;
mod rig;
mod sharing;
