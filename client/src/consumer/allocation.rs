//! Which of a topic's queues are one member's. Every member works this out for itself, so Rust's and Java's
//! must come to exactly the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use md5::{Digest, Md5};

use crate::Queue;

/// Java's default.
const POINTS_PER_MEMBER: u32 = 10;

type Allocate = dyn Fn(&str, &[String], &[Queue]) -> Vec<Queue> + Send + Sync;

/// All of a group's members must use the same.
#[derive(Clone, Default)]
pub enum Allocation {
    /// A stretch of the queues each, as `AllocateMessageQueueAveragely`.
    #[default]
    Average,
    /// Dealt out in turn, as `AllocateMessageQueueAveragelyByCircle`.
    Circular,
    /// Less even, but few move when a member comes or goes, as `AllocateMessageQueueConsistentHash`.
    ConsistentHash,
    /// See [`Allocation::by`].
    Custom(Arc<Allocate>),
}

impl Allocation {
    /// `allocate` is given what [`Allocation::share`] is.
    pub fn by(
        allocate: impl Fn(&str, &[String], &[Queue]) -> Vec<Queue> + Send + Sync + 'static,
    ) -> Self {
        Self::Custom(Arc::new(allocate))
    }

    /// The queues of the member `own`. Both lists are sorted.
    pub fn share(&self, own: &str, members: &[String], queues: &[Queue]) -> Vec<Queue> {
        let Some(index) = members.iter().position(|member| member == own) else {
            return Vec::new();
        };
        match self {
            Self::Average => {
                let (each, spare) = (queues.len() / members.len(), queues.len() % members.len());
                let start = |index: usize| index * each + index.min(spare);
                queues[start(index)..start(index + 1)].to_vec()
            }
            Self::Circular => queues.iter().skip(index).step_by(members.len()).cloned().collect(),
            Self::ConsistentHash => {
                let mut ring = BTreeMap::new();
                for member in members {
                    ring.extend(
                        (0..POINTS_PER_MEMBER)
                            .map(|point| (place(&format!("{member}-{point}")), member)),
                    );
                }
                let is_own = |Queue { topic, broker, id }: &&Queue| {
                    let at = place(&format!(
                        "MessageQueue [topic={topic}, brokerName={broker}, queueId={id}]"
                    ));
                    ring.range(at..).chain(&ring).next().is_some_and(|(_, &member)| member == own)
                };
                queues.iter().filter(is_own).cloned().collect()
            }
            Self::Custom(allocate) => allocate(own, members, queues),
        }
    }
}

fn place(name: &str) -> u32 {
    let digest = Md5::digest(name);
    u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
}
