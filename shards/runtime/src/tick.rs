//! A shard's only timers.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, select};
use glommio::LocalExecutor;

use crate::Condition;
use crate::watchdog::Pulse;

/// How often deadlines are checked.
pub const TICK_MS: u64 = 20;

#[derive(Default)]
struct Ticks {
    count: Cell<u64>,
    advanced: Condition,
}

thread_local! {
    static TICKS: Rc<Ticks> = Rc::default();
}

/// Waits for at most [`TICK_MS`], unless the core is busy.
pub async fn next_tick() {
    let ticks = TICKS.with(Rc::clone);
    let start = ticks.count.get();
    ticks.advanced.until(|| ticks.count.get() > start).await;
}

/// `None` if `gives_up` holds first. It is asked now and on every tick.
pub async fn unless<T>(gives_up: impl Fn() -> bool, work: impl Future<Output = T>) -> Option<T> {
    let watching = async {
        while !gives_up() {
            next_tick().await;
        }
    };
    match select(pin!(work), pin!(watching)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// A millisecond, for the waits of stopping and starting, which clients feel in a failover.
pub async fn next_moment() {
    glommio::spawn_local(glommio::timer::sleep(Duration::from_millis(1))).detach().await;
}

/// Runs `main` with the tick going beside it.
pub(crate) fn run_ticking<T>(executor: &LocalExecutor, main: impl Future<Output = T>) -> T {
    let pulse = Pulse::start(executor);
    executor.run(async {
        let finished = Rc::new(Cell::new(false));
        let ticker = glommio::spawn_local(tick_until(finished.clone(), pulse));
        let output = main.await;
        finished.set(true);
        ticker.await;
        output
    })
}

async fn tick_until(finished: Rc<Cell<bool>>, pulse: Pulse) {
    let ticks = TICKS.with(Rc::clone);
    while !finished.get() {
        glommio::timer::sleep(Duration::from_millis(TICK_MS)).await;
        pulse.beat();
        ticks.count.update(|count| count + 1);
        ticks.advanced.changed();
    }
}
