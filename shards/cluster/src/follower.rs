//! A slave's task for one log.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;

use kerolox_runtime::{Now, next_tick, unless};
use kerolox_store::{LogId, Verdict, Wish};

use crate::node::Master;
use crate::protocol::{Line, Welcome, receive_encoded};
use crate::remedy::Remedy;
use crate::{Replication, gateway};

const RETRY_MS: u64 = 200;

pub async fn follow(replication: Rc<Replication>, log: LogId) {
    let node = &replication.tenure.node;
    // The master that failed last, why, and when to try it again.
    let mut failed: Option<(Master, String, u64)> = None;
    while replication.is_wanted() {
        let is_resting = |master: &Master| {
            failed.as_ref().is_some_and(|(last, _, retry_ms)| {
                last == master && Now::read().steady_ms < *retry_ms
            })
        };
        if replication.broker.with_log(log, |log| log.has_failed()) {
            node.withdraw();
        } else if let Some(master) = node.master().filter(|master| !is_resting(master))
            && let Err(error) = follow_master(&replication, log, &master).await
        {
            let reason = error.to_string();
            if failed.as_ref().is_none_or(|(last, told, _)| *last != master || *told != reason) {
                tracing::warn!(
                    master = master.address,
                    log = log.0,
                    "cannot follow the master; trying on: {reason}"
                );
            }
            failed = Some((master, reason, Now::read().steady_ms + RETRY_MS));
            continue;
        }
        next_tick().await;
    }
}

async fn follow_master(replication: &Replication, log: LogId, master: &Master) -> io::Result<()> {
    let Replication { tenure, broker, .. } = replication;
    let is_wanted = || replication.is_wanted() && tenure.node.master().as_ref() == Some(master);
    let (node, called, standing) =
        (tenure.node.clone(), master.clone(), broker.with_log(log, |log| log.rejoin()));
    let mut call = tenure.node.runtime.spawn(async move {
        let (mut channel, welcome) =
            gateway::call(&node, &called, log, &Wish::Follow(standing)).await?;
        let verdict = if log.0 <= welcome.logs {
            receive_encoded(&mut channel).await?
        } else {
            Verdict::Unrelated
        };
        io::Result::Ok((channel.into_std()?, welcome, verdict))
    });
    // No log is mended before the others have their verdicts, since one may be a refusal.
    let gives_up = || {
        tenure.node.master().as_ref() != Some(master)
            || !is_wanted() && tenure.remedies.lock().is_empty()
    };
    let Some(answer) = unless(gives_up, &mut call).await else {
        call.abort();
        return Ok(());
    };
    let (stream, Welcome { logs, client_port, grpc_port, kafka_port, amqp_port }, verdict) =
        answer??;
    let missing = (tenure.message_logs() + 1..=logs).map(|id| (LogId(id), Remedy::Replace));
    tenure.remedies.lock().extend(missing);
    match verdict {
        Verdict::Follow(end) if logs <= tenure.message_logs() => {
            // One of the logs speaks for all.
            let whereabouts = (log == LogId::METADATA).then_some(&tenure.whereabouts);
            let address = SocketAddr::new(stream.peer_addr()?.ip(), client_port);
            let for_clients = kerolox_broker::Master { address, grpc_port, kafka_port, amqp_port };
            whereabouts.inspect(|it| it.set_master(Some(for_clients), Now::read()));
            let copied = copy(replication, (log, end), stream, is_wanted).await;
            whereabouts.inspect(|it| it.set_master(None, Now::read()));
            return copied;
        }
        Verdict::Follow(_) => {}
        Verdict::CutAt(position) => _ = tenure.remedies.lock().insert(log, Remedy::CutAt(position)),
        Verdict::Replace => _ = tenure.remedies.lock().insert(log, Remedy::Replace),
        Verdict::Unrelated => tenure.refuse_as_unrelated(master, log),
        Verdict::DivergedAt(position) => tenure.refuse(master, format!(
            "log-{} has diverged at position {position}, and has acknowledged messages that the master lacks",
            log.0
        )),
    }
    tenure.end();
    Ok(())
}

/// `end` is where the master's log ended when it gave its verdict.
async fn copy(
    Replication { broker, tenure, .. }: &Replication,
    (log, end): (LogId, u64),
    stream: TcpStream,
    is_wanted: impl Fn() -> bool,
) -> io::Result<()> {
    let line = Line::new(stream)?;
    let receiving = async {
        loop {
            let shipment = line.receive_shipment().await?;
            broker
                .change_log(log, |log| log.handle_shipment(shipment))
                .map_err(io::Error::other)?;
        }
    };
    let mut end = Some(end);
    let telling = async {
        while !line.is_closed() {
            let stored = || broker.with_log(log, |log| log.stored());
            let told = stored().map_err(io::Error::other)?;
            if end.take_if(|end| told >= *end).is_some() {
                tenure.handle_caught_up(log);
            }
            line.send_position(told).await?;
            broker
                .until(|| {
                    stored().ok() != Some(told) || line.is_closed() || line.is_keepalive_due()
                })
                .await;
        }
        Ok(())
    };
    line.run(telling, receiving, is_wanted).await
}
