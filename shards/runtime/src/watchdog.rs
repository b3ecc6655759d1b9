//! Rescues an executor that parked with runnable tasks. That happens when its thread is descheduled
//! at the wrong moment, and only a wake from another thread ends it.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};
use std::task::{Poll, Waker};
use std::time::Duration;

use glommio::LocalExecutor;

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
                watched().push((ticked, context.waker().clone()));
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
        watched().retain(|(ticked, _)| !Arc::ptr_eq(ticked, &self.ticked));
    }
}

fn watch() {
    loop {
        std::thread::sleep(PATIENCE);
        for (ticked, waker) in watched().iter() {
            if !ticked.swap(false, Relaxed) {
                waker.wake_by_ref();
            }
        }
    }
}

fn watched() -> std::sync::MutexGuard<'static, Vec<(Arc<AtomicBool>, Waker)>> {
    WATCHED.lock().expect("nothing panics while it holds this lock")
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Instant;

    use glommio::LocalExecutorBuilder;

    use super::*;

    /// With a short preempt timer and a rival for the CPU, the timer often expires before the
    /// executor reaches its tasks. The real timer needs a 100 ms deschedule for that.
    #[test]
    fn an_executor_that_parks_with_work_is_woken() {
        let cpu = core_affinity::get_core_ids().unwrap()[0];
        let (done, finished) = mpsc::channel();
        let subject = std::thread::spawn(move || {
            core_affinity::set_for_current(cpu);
            let builder = LocalExecutorBuilder::default().io_memory(0);
            let executor = builder.preempt_timer(Duration::from_micros(60)).make().unwrap();
            crate::tick::run_ticking(&executor, async {
                let started = Instant::now();
                while started.elapsed() < Duration::from_secs(2) {
                    glommio::timer::sleep(Duration::from_micros(1)).await;
                }
            });
            done.send(()).unwrap();
        });
        core_affinity::set_for_current(cpu);
        let started = Instant::now();
        while finished.try_recv().is_err() {
            assert!(started.elapsed() < Duration::from_secs(20), "the executor hung");
        }
        subject.join().unwrap();
    }
}
