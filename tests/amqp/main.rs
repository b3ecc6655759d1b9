//! RabbitMQ's clients against the real binary: Java's, Spring AMQP, pika, Celery and amqp091-go.
//!
//! The drivers take a URL, so they also run against RabbitMQ itself. `python/scenarios.py` has most of the
//! protocol's behaviour.

mod access;
mod bridge;
mod clients;
mod durability;
mod limits;
mod operating;
mod rig;
