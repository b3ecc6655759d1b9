//! Rescues an executor that parked with runnable tasks. That happens when its thread is descheduled
//! at the wrong moment, and only a wake from another thread ends it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::task::{Poll, Waker};
use std::time::Duration;

use glommio::LocalExecutor;
use parking_lot::Mutex;

use crate::TICK_MS;

const PATIENCE: Duration = Duration::from_millis(3 * TICK_MS);

/// Each shard's flag, with the waker of a task there that does nothing.
static WATCHED: Mutex<Vec<(Arc<AtomicBool>, Waker)>> = Mutex::new(Vec::new());

/// Keeps a shard under watch until it is dropped.
pub(crate) struct Pulse {
    ticked: Arc<AtomicBool>,
}

impl Pulse {
    pub fn start(executor: &LocalExecutor) -> Self {
        static WATCHDOG: Once = Once::new();
        WATCHDOG.call_once(|| drop(std::thread::spawn(watch)));

        let ticked = Arc::new(AtomicBool::new(true));
        let mut unregistered = Some(ticked.clone());
        let sleeper = executor.spawn(poll_fn(move |context| {
            if let Some(ticked) = unregistered.take() {
                WATCHED.lock().push((ticked, context.waker().clone()));
            }
            Poll::<()>::Pending
        }));
        sleeper.detach();
        Self { ticked }
    }

    pub fn beat(&self) {
        self.ticked.store(true, Relaxed);
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        WATCHED.lock().retain(|(ticked, _)| !Arc::ptr_eq(ticked, &self.ticked));
    }
}

fn watch() {
    loop {
        std::thread::sleep(PATIENCE);
        for (ticked, waker) in WATCHED.lock().iter() {
            if !ticked.swap(false, Relaxed) {
                waker.wake_by_ref();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;
    use std::time::Instant;

    use glommio::LocalExecutorBuilder;

    use super::*;

    /// A preempt timer of microseconds sometimes expires before the executor reaches its tasks, as
    /// the real one does when the thread is descheduled. How short it must be depends on the
    /// machine, so this tries many, and ignores those too short to let anything run.
    #[test]
    fn an_executor_that_parks_with_work_is_woken() {
        let start = |micros| {
            let ticks = Arc::new(AtomicU32::new(0));
            let counted = Arc::downgrade(&ticks);
            std::thread::spawn(move || {
                let builder = LocalExecutorBuilder::default().io_memory(0);
                let executor = builder.preempt_timer(Duration::from_micros(micros)).make().unwrap();
                crate::tick::run_ticking(&executor, async {
                    while counted.upgrade().map(|ticks| ticks.fetch_add(1, Relaxed)).is_some() {
                        crate::next_tick().await;
                    }
                });
            });
            ticks
        };
        let executors: Vec<_> = (10..50).step_by(3).chain([1_000]).map(start).collect();
        std::thread::sleep(Duration::from_secs(2));
        let working: Vec<_> = executors.iter().filter(|ticks| ticks.load(Relaxed) >= 10).collect();
        assert!(!working.is_empty());
        for ticks in working {
            let (before, since) = (ticks.load(Relaxed), Instant::now());
            while ticks.load(Relaxed) == before {
                assert!(since.elapsed() < Duration::from_secs(30), "an executor hung");
                std::thread::sleep(Duration::from_millis(TICK_MS));
            }
        }
    }
}
