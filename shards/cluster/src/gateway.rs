//! Setting up a connection for one log, at both ends.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use kerolox_controller::{Channel, Purpose};
use kerolox_store::{LogId, ReplicaId, Wish, codec};

use crate::node::{Duty, Master};
use crate::protocol::{Greeting, Welcome, receive_encoded};
use crate::{Node, Tenure};

/// A slave may hear of an election a moment before the new master has opened its store.
const OPENING_POLL: Duration = Duration::from_millis(2);
const OPENING_POLLS: u32 = 500;

/// A slave, on its way to the core that has the log.
pub struct Arrival {
    pub stream: TcpStream,
    pub replica: ReplicaId,
    pub log: LogId,
    pub wish: Wish,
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
    let (client_port, grpc_port) = (node.settings.client_port, node.settings.grpc_port);
    let welcome = tenure.as_ref().map(|tenure| Welcome {
        logs: tenure.message_logs(),
        client_port,
        grpc_port,
        kafka_port: node.settings.kafka_port,
        amqp_port: node.settings.amqp_port,
    });
    channel.send(&welcome).await?;
    let wish = receive_encoded(&mut channel).await?;
    let arrival = Arrival { stream: channel.into_std()?, replica, log: LogId(log), wish };
    tenure.map_err(io::Error::other)?.hand_to_core(arrival);
    Ok(())
}

async fn leading_in(node: &Node, epoch: u64) -> Option<Arc<Tenure>> {
    for _ in 0..OPENING_POLLS {
        let tenure = node.tenure.lock().upgrade();
        if let Some(tenure) =
            tenure.filter(|tenure| tenure.duty == Duty::Lead { epoch } && !tenure.is_over())
        {
            return Some(tenure);
        }
        tokio::time::sleep(OPENING_POLL).await;
    }
    None
}

/// The master answers the wish only if it has that log.
pub async fn call(
    node: &Node,
    master: &Master,
    log: LogId,
    wish: &Wish,
) -> io::Result<(Channel, Welcome)> {
    let mut channel =
        Channel::dial(&master.address, &node.settings.secret, Purpose::Replication).await?;
    let greeting = Greeting {
        broker: node.settings.broker.clone(),
        replica: node.id,
        epoch: master.epoch,
        log: log.0,
    };
    channel.send(&greeting).await?;
    let welcome = channel.receive::<Result<Welcome, String>>().await?.map_err(io::Error::other)?;
    channel.send_frame(&codec::encode(wish)).await?;
    Ok((channel, welcome))
}
