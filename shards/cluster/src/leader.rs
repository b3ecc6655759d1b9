//! A master's tasks on one core.

use std::io;
use std::rc::Rc;

use kerolox_controller::Fitness;
use kerolox_runtime::{Now, next_moment, next_tick, on_helper};
use kerolox_store::{FeedId, LogId, ReadError, SeedPiece, Verdict, Wish};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::Replication;
use crate::gateway::Arrival;
use crate::node::Duty;
use crate::pace::Pace;
use crate::protocol::Line;

pub async fn take_slaves(
    replication: Rc<Replication>,
    mut arrivals: UnboundedReceiver<Option<Arrival>>,
) {
    while let Some(Some(arrival)) = arrivals.recv().await {
        let serving = replication.clone();
        replication.spawn(async move {
            let (slave, log) = (arrival.stream.peer_addr().ok(), arrival.log.0);
            if let Err(error) = serve(&serving, arrival).await {
                tracing::info!(?slave, log, "a slave has stopped following: {error}");
            }
        });
    }
}

async fn serve(
    replication: &Replication,
    Arrival { stream, replica, log, wish }: Arrival,
) -> io::Result<()> {
    let (broker, line) = (&replication.broker, Line::new(stream)?);
    let is_wanted = || replication.is_wanted();
    // For a slave that says nothing more.
    let hung_up = async { line.receive_position().await.map(drop) };
    let standing = match wish {
        Wish::Follow(standing) => standing,
        Wish::Seed | Wish::SoundSeed => {
            let sending = send_seed(replication, (log, matches!(wish, Wish::SoundSeed)), &line);
            return line.run(sending, hung_up, is_wanted).await;
        }
        Wish::Excerpt(position) => {
            let excerpting = broker.with_log(log, |log| log.excerpt(position));
            let excerpt = on_helper(move || excerpting.run()).await;
            let excerpt = excerpt.map_err(|error| note_damage(replication, log, error))?;
            return line.run(line.send_encoded(&excerpt), hung_up, is_wanted).await;
        }
    };
    let verdict = broker.with_log(log, |log| log.judge(&standing));
    if !matches!(verdict, Verdict::Follow(_)) {
        return line.send_encoded(&verdict).await;
    }
    let feed = broker.with_log(log, |log| log.open_feed(replica, &standing));
    let shipping = async {
        line.send_encoded(&verdict).await?;
        ship(replication, (log, feed), &line).await
    };
    let hearing = async {
        loop {
            let position = line.receive_position().await?;
            broker.change_log(log, |log| log.handle_stored(feed, position, Now::read()));
        }
    };
    let ended = line.run(shipping, hearing, is_wanted).await;
    broker.with_log(log, |log| log.close_feed(feed));
    ended
}

async fn ship(
    Replication { broker, .. }: &Replication,
    (log, feed): (LogId, FeedId),
    line: &Line,
) -> io::Result<()> {
    let end = || broker.with_log(log, |log| log.end());
    let mut pace = Pace::new(end());
    while !line.is_closed() {
        let mut next = Ok(None);
        let is_ready = || {
            next = broker.with_log(log, |log| log.poll_shipment(feed));
            !matches!(next, Ok(None)) || line.is_closed() || line.is_keepalive_due()
        };
        broker.until(is_ready).await;
        // A backlog's next piece is read while this one is sent.
        broker.wake_logs();
        let shipment = next.map_err(io::Error::other)?.unwrap_or_default();
        line.send_shipment(&shipment).await?;
        if !shipment.blocks.is_empty()
            && pace.must_pause(shipment.blocks.len(), shipment.position, end())
        {
            next_tick().await;
        }
    }
    Ok(())
}

async fn send_seed(
    replication @ Replication { broker, .. }: &Replication,
    (log, checks_first): (LogId, bool),
    line: &Line,
) -> io::Result<()> {
    let mut seed = None;
    broker
        .until(|| {
            seed = broker.with_log(log, |log| log.poll_seed(checks_first));
            seed.is_some() || line.is_closed()
        })
        .await;
    let end = || broker.with_log(log, |log| log.end());
    let mut pace = Pace::new(end());
    while let Some(mut reading) = seed.take() {
        let (piece, rest) = on_helper(move || (reading.next_piece(), reading)).await;
        let piece = piece.map_err(|error| note_damage(replication, log, error))?;
        line.send_encoded(&piece).await?;
        if let SeedPiece::Bytes(bytes) = &piece
            && pace.must_pause(bytes.len(), 0, end())
        {
            next_tick().await;
        }
        seed = (!matches!(piece, SeedPiece::End(_))).then_some(rest);
    }
    Ok(())
}

/// A master that has damage makes way for a replica that may not.
fn note_damage(
    Replication { tenure, .. }: &Replication,
    log: LogId,
    error: ReadError,
) -> io::Error {
    if let ReadError::Damaged(damage) = &error {
        tracing::error!("cannot give a slave a copy: {damage}");
        tenure.node.damages.lock().handle_found(log, damage, Now::read().steady_ms);
    }
    io::Error::other(error)
}

/// Joins this core's logs to the in-sync set, and that to whoever decides on it.
pub async fn keep_in_sync(replication: Rc<Replication>) {
    while replication.is_wanted() {
        review(&replication);
        let Replication { tenure, broker, .. } = &*replication;
        if !broker.is_writable() && tenure.whereabouts.is_settling(Now::read()) {
            next_moment().await;
        } else {
            next_tick().await;
        }
    }
}

fn review(Replication { tenure, broker, .. }: &Replication) {
    let (node, now) = (&tenure.node, Now::read());
    let (Duty::Lead { epoch }, Some(in_sync)) = (tenure.duty, &mut *tenure.in_sync.lock()) else {
        return;
    };
    let is_elected = node.is_elected();
    match node.in_sync(epoch) {
        Some((version, members)) => in_sync.handle_decided(version, members),
        None if is_elected => return,
        None => {}
    }
    for log in broker.logs() {
        broker.change_log(log, |replicated| in_sync.review(log, replicated, now));
        if broker.with_log(log, |log| log.has_failed()) {
            node.set_fitness(Fitness::Unfit);
        }
    }
    match in_sync.poll_proposal(now) {
        Some((version, members)) if is_elected => node.propose(version, members),
        Some((version, members)) => in_sync.handle_decided(version + 1, members),
        None => {}
    }
    broker.set_writable(in_sync.is_writable());
}
