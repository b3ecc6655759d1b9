//! Alone in its process, because it counts allocations.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use kerolox_runtime::{Shard, next_tick};

#[test]
fn waiting_for_ticks_leaves_nothing_behind() {
    let shard = Shard::light("ticks".into()).unwrap().run(async || {
        let mut held = Vec::new();
        for _ in 0..5 {
            let mut abandoned = pin!(next_tick());
            poll_fn(|context| {
                let counted = allocation_counter::measure(|| {
                    assert!((0..10_000).all(|_| abandoned.as_mut().poll(context).is_pending()));
                });
                held.push(counted.bytes_current);
                Poll::Ready(())
            })
            .await;
            next_tick().await;
        }
        held
    });
    // The first round may grow the list of waiters, which each tick empties for reuse.
    assert_eq!(shard.join()[1..], [0; 4]);
}
