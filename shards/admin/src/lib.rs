//! What operators ask of a broker.

mod desk;

pub use desk::{Desk, Failure, Visitor};
