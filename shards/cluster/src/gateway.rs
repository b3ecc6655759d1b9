//! Setting up a connection for one log, at both ends.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use kerolox_controller::{Channel, Purpose};
use kerolox_store::{LogId, ReplicaId, Standing, codec};

use crate::node::{Duty, Master};
use crate::protocol::{Greeting, Welcome, receive_encoded};
use crate::{Node, Tenure, lock};

/// A slave may hear of an election a moment before the new master has opened its store.
const OPENING_POLL: Duration = Duration::from_millis(2);
const OPENING_POLLS: u32 = 500;

/// A slave, on its way to the core that has the log.
pub struct Arrival {
    pub stream: TcpStream,
    pub replica: ReplicaId,
    pub log: LogId,
    /// Without one, it wants a seed.
    pub standing: Option<Standing>,
}

pub async fn admit(node: Arc<Node>, mut channel: Channel) -> io::Result<()> {
    let Greeting { broker, replica, epoch, log } = channel.receive().await?;
    let tenure = if broker == node.settings.broker {
        leading_in(&node, epoch).await.ok_or_else(|| {
            "it is not the master, or only one of the two has enableControllerMode".to_owned()
        })
    } else {
        Err(format!("it is of the broker {:?}, and not of {broker:?}", node.settings.broker))
    };
    let welcome: Welcome =
        tenure.as_ref().map(|tenure| tenure.message_logs()).map_err(String::clone);
    channel.send(&welcome).await?;
    let standing = receive_encoded(&mut channel).await?;
    let arrival = Arrival { stream: channel.into_std()?, replica, log: LogId(log), standing };
    tenure.map_err(io::Error::other)?.hand_to_core(arrival);
    Ok(())
}

async fn leading_in(node: &Node, epoch: u64) -> Option<Arc<Tenure>> {
    for _ in 0..OPENING_POLLS {
        let tenure = lock(&node.tenure).upgrade();
        if let Some(tenure) =
            tenure.filter(|tenure| tenure.duty == Duty::Lead { epoch } && !tenure.is_over())
        {
            return Some(tenure);
        }
        tokio::time::sleep(OPENING_POLL).await;
    }
    None
}

/// Returns the master's count of logs too. It answers the standing only if it has that log.
pub async fn call(
    node: &Node,
    master: &Master,
    log: LogId,
    standing: Option<Standing>,
) -> io::Result<(Channel, u16)> {
    let mut channel =
        Channel::dial(&master.address, &node.settings.secret, Purpose::Replication).await?;
    let greeting = Greeting {
        broker: node.settings.broker.clone(),
        replica: node.id,
        epoch: master.epoch,
        log: log.0,
    };
    channel.send(&greeting).await?;
    let logs = channel.receive::<Welcome>().await?.map_err(io::Error::other)?;
    channel.send_frame(&codec::encode(&standing)).await?;
    Ok((channel, logs))
}
