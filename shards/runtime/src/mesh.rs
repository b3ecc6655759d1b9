//! Channels between every pair of cores.
//!
//! Sending never waits: items gather per destination and cross as one batch once the tasks that are
//! already runnable have had their turn. Users bound what they send, by credit or by replies.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use glommio::channels::shared_channel::{SharedReceiver, SharedSender, new_bounded};

use crate::shard::spawn_later;
use crate::{Condition, Signal};

const BATCHES_PER_CHANNEL: usize = 16;

/// One core's ends of the channels, on their way to that core.
pub struct MeshPort<T: Send> {
    senders: Vec<Option<SharedSender<Vec<T>>>>,
    receivers: Vec<SharedReceiver<Vec<T>>>,
}

/// A port for each of `cores` cores.
pub fn mesh<T: Send>(cores: usize) -> Vec<MeshPort<T>> {
    let empty = || MeshPort { senders: Vec::new(), receivers: Vec::new() };
    let mut ports: Vec<_> = std::iter::repeat_with(empty).take(cores).collect();
    for from in 0..cores {
        for to in 0..cores {
            let (sender, receiver) = (from != to).then(|| new_bounded(BATCHES_PER_CHANNEL)).unzip();
            ports[from].senders.push(sender);
            ports[to].receivers.extend(receiver);
        }
    }
    ports
}

/// One core's place in the mesh. Items from one core to another arrive in order.
pub struct Mesh<T> {
    shared: Rc<Shared<T>>,
}

struct Shared<T> {
    lanes: Vec<(RefCell<Vec<T>>, Signal)>,
    closing: Cell<bool>,
    tasks: Cell<usize>,
    task_ended: Condition,
}

impl<T: Send + 'static> MeshPort<T> {
    /// Joins the mesh from the current shard. `deliver` is given each batch sent to this core,
    /// including those it sends itself, and never from inside this or [`Mesh::send`].
    pub fn connect(self, deliver: impl Fn(Vec<T>) + 'static) -> Mesh<T> {
        let shared = Rc::new(Shared {
            lanes: self.senders.iter().map(|_| Default::default()).collect(),
            closing: Cell::new(false),
            tasks: Cell::new(self.senders.len() + self.receivers.len()),
            task_ended: Condition::default(),
        });
        let deliver = Rc::new(deliver);
        for (to, sender) in self.senders.into_iter().enumerate() {
            let (shared, deliver) = (shared.clone(), deliver.clone());
            spawn_later(async move {
                if let Some(sender) = sender {
                    let sender = sender.connect().await;
                    while let Some(batch) = shared.next_batch(to).await {
                        sender.send(batch).await.expect("receivers outlive senders");
                    }
                } else {
                    while let Some(batch) = shared.next_batch(to).await {
                        deliver(batch);
                    }
                }
                shared.end_task();
            });
        }
        for receiver in self.receivers {
            let (shared, deliver) = (shared.clone(), deliver.clone());
            spawn_later(async move {
                let receiver = receiver.connect().await;
                while let Some(batch) = receiver.recv().await {
                    deliver(batch);
                }
                shared.end_task();
            });
        }
        Mesh { shared }
    }
}

impl<T> Shared<T> {
    async fn next_batch(&self, to: usize) -> Option<Vec<T>> {
        let (items, signal) = &self.lanes[to];
        loop {
            let batch = items.take();
            if !batch.is_empty() {
                return Some(batch);
            }
            if self.closing.get() {
                return None;
            }
            signal.wait().await;
        }
    }

    fn end_task(&self) {
        self.tasks.update(|tasks| tasks - 1);
        self.task_ended.changed();
    }
}

impl<T> Mesh<T> {
    pub fn cores(&self) -> usize {
        self.shared.lanes.len()
    }

    /// Does nothing once this core has begun to close.
    pub fn send(&self, to: usize, item: T) {
        if !self.shared.closing.get() {
            let (items, signal) = &self.shared.lanes[to];
            items.borrow_mut().push(item);
            signal.raise();
        }
    }

    /// Sends what is left, and goes on delivering until every core has closed.
    pub async fn close(&self) {
        self.shared.closing.set(true);
        self.shared.lanes.iter().for_each(|(_, signal)| signal.raise());
        self.shared.task_ended.until(|| self.shared.tasks.get() == 0).await;
    }
}
