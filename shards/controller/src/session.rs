//! A replica's sessions with the voters.

use std::io;
use std::time::Duration;

use tokio::sync::watch;

use crate::voter::{Call, HEARTBEAT, Hello};
use crate::{Channel, Group, Heartbeat, Voters};

const RETRY: Duration = Duration::from_millis(100);

/// Keeps every voter told of `heartbeat`, and `group` at the newest that any of them knows.
pub fn keep_sessions(
    voters: &Voters,
    heartbeat: &watch::Receiver<Heartbeat>,
    group: &watch::Sender<Option<Group>>,
) {
    for address in voters.addresses.clone() {
        let (voters, heartbeat, group) = (voters.clone(), heartbeat.clone(), group.clone());
        tokio::spawn(async move {
            let mut complaint = None;
            loop {
                let Err(error) =
                    converse(&voters, &address, &heartbeat, &group, &mut complaint).await;
                if complaint.replace(error.kind()) != Some(error.kind()) {
                    tracing::warn!(
                        address,
                        "cannot reach a controller; trying on: {error}. Check that it is running, and controllerAddr"
                    );
                }
                tokio::time::sleep(RETRY).await;
            }
        });
    }
}

async fn converse(
    voters: &Voters,
    address: &str,
    heartbeat: &watch::Receiver<Heartbeat>,
    group: &watch::Sender<Option<Group>>,
    complaint: &mut Option<io::ErrorKind>,
) -> io::Result<std::convert::Infallible> {
    let mut channel: Channel = Hello::say(voters, address).await?;
    let (mut heartbeat, mut unanswered) = (heartbeat.clone(), 0);
    loop {
        let (mut own, known) = (
            heartbeat.borrow_and_update().clone(),
            group.borrow().as_ref().map_or(0, |it| it.version),
        );
        // A proposal is for the version that it was made at.
        own.proposal.take_if(|_| own.version != known);
        own.version = known;
        channel.send(&Call::Heartbeat(own.clone())).await?;
        unanswered += 1;
        while unanswered > 0 {
            // A voter holds its answer until it has news, or hears the next heartbeat.
            tokio::select! {
                Ok(()) = heartbeat.changed(), if unanswered == 1 => break,
                _ = tokio::time::timeout(2 * HEARTBEAT, channel.stirred()) => unanswered -= 1,
            }
            let told =
                channel.receive::<Result<Group, String>>().await?.map_err(io::Error::other)?;
            *complaint = None;
            // One from before this process joined could undo what its last run was told.
            let has_joined =
                told.members.get(&own.node).is_some_and(|member| member.run == own.run);
            group.send_if_modified(|known| {
                let is_newer =
                    known.as_ref().map_or(has_joined, |known| told.version > known.version);
                is_newer.then(|| *known = Some(told)).is_some()
            });
        }
    }
}
