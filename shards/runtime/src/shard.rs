//! Threads that each run one executor.

use std::cell::Cell;
use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;

use glommio::{GlommioError, LocalExecutor, LocalExecutorBuilder, PoolPlacement};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Enough that backlog reads, look-ups and index work leave one free for the log's writes.
const HELPERS_PER_CORE: usize = 7;
/// glommio does not start with less.
const LEAST_LOCKED_KIB: u64 = 512;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "the limit on locked memory ({limit_kib} KiB) is too low for io_uring. Raise it to 8 MiB, \
         or more for over 16 cores: `ulimit -l 8192`, `LimitMEMLOCK=8M` in a systemd unit, or \
         `--ulimit memlock=8388608` for Docker"
    )]
    LockedMemory { limit_kib: u64 },
    #[error(
        "io_uring is not available: {0}. Under Docker, add `--security-opt seccomp=seccomp.json` with \
         the profile that comes with Kerolox, which allows io_uring_setup, io_uring_enter and \
         io_uring_register. On a host, set `sysctl kernel.io_uring_disabled=0`. `kerolox doctor` says \
         which applies"
    )]
    IoUring(io::Error),
    #[error("cannot start an executor")]
    Other(#[from] io::Error),
}

impl From<GlommioError<()>> for StartError {
    fn from(error: GlommioError<()>) -> Self {
        let limit_kib = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX) >> 10;
        let error = io::Error::from(error);
        match error.kind() {
            _ if limit_kib < LEAST_LOCKED_KIB => Self::LockedMemory { limit_kib },
            io::ErrorKind::OutOfMemory => Self::LockedMemory { limit_kib },
            io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied => Self::IoUring(error),
            _ => Self::Other(error),
        }
    }
}

thread_local! {
 static BUSY_HELPERS: Cell<usize> = const { Cell::new(0) };
}

type Job = Box<dyn FnOnce(&LocalExecutor) + Send>;

/// An executor that exists but has nothing to run yet. Making them all first means that none is
/// left waiting for a peer that could not start.
pub struct Shard {
    job: mpsc::Sender<Job>,
    thread: JoinHandle<()>,
}

impl Shard {
    /// A shard that has `cpu` to itself as far as we can arrange, and helper threads.
    pub fn core(name: String, cpu: usize) -> Result<Self, StartError> {
        Self::start(name, Some(cpu), HELPERS_PER_CORE)
    }

    /// A shard that runs wherever there is room.
    pub fn light(name: String) -> Result<Self, StartError> {
        Self::start(name, None, 1)
    }

    fn start(name: String, cpu: Option<usize>, helpers: usize) -> Result<Self, StartError> {
        let (job, jobs) = mpsc::channel::<Job>();
        let (report, reports) = mpsc::channel();
        let thread = std::thread::Builder::new().name(name).spawn(move || {
            // Registered buffers count against the locked-memory limit, so take the fewest.
            let builder = LocalExecutorBuilder::default().io_memory(0);
            match builder.blocking_thread_pool_placement(PoolPlacement::Unbound(helpers)).make() {
                Err(error) => drop(report.send(StartError::from(error))),
                Ok(executor) => {
                    drop(report);
                    // Pinned only now, so that the helpers did not inherit it.
                    let pin = |id| core_affinity::set_for_current(core_affinity::CoreId { id });
                    if cpu.is_some_and(|id| !pin(id)) {
                        tracing::warn!(cpu, "cannot pin a core's thread to its CPU; check the cpuset, or lower `cores`");
                    }
                    jobs.into_iter().for_each(|job| job(&executor));
                }
            }
        })?;
        reports.recv().map_or(Ok(Self { job, thread }), Err)
    }

    pub fn run<T: Send + 'static>(
        self,
        main: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> Running<T> {
        let (result, results) = mpsc::channel();
        let job = move |executor: &LocalExecutor| {
            // Nobody may be waiting for the result.
            let _ = result.send(crate::tick::run_ticking(executor, then_wait_for_helpers(main())));
        };
        self.job.send(Box::new(job)).expect("the shard waits for its job");
        Running { results, thread: self.thread }
    }
}

pub struct Running<T> {
    results: mpsc::Receiver<T>,
    thread: JoinHandle<()>,
}

impl<T> Running<T> {
    pub fn join(self) -> T {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.results.recv().expect("the shard ran its job")
    }
}

/// Starts a task on this shard. It runs at once, up to its first wait, so the caller must hold no
/// `RefCell` borrow that the task needs.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local(task).detach();
}

/// Like [`spawn`], but the task first runs once the current one waits.
pub fn spawn_later(task: impl Future<Output = ()> + 'static) {
    let queue = glommio::executor().current_task_queue();
    glommio::spawn_local_into(task, queue).expect("the current queue exists").detach();
}

/// Runs work that may block on one of this shard's helper threads.
pub async fn on_helper<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    BUSY_HELPERS.set(BUSY_HELPERS.get() + 1);
    let result = glommio::executor().spawn_blocking(work).await;
    BUSY_HELPERS.set(BUSY_HELPERS.get() - 1);
    result
}

/// A helper that finishes after its executor has gone panics, so a shard ends only after its helpers.
async fn then_wait_for_helpers<T>(main: impl Future<Output = T>) -> T {
    let output = main.await;
    while BUSY_HELPERS.get() > 0 {
        crate::next_tick().await;
    }
    output
}

/// The CPUs that this process may use, no more of them than its cgroup's quota pays for.
pub fn usable_cpus() -> io::Result<Vec<usize>> {
    let cpus = core_affinity::get_core_ids().ok_or_else(io::Error::last_os_error)?;
    let quota = std::thread::available_parallelism()?.get();
    Ok(cpus.into_iter().map(|cpu| cpu.id).take(quota).collect())
}

/// Raises the soft limits on descriptors and locked memory to the hard ones.
pub fn raise_limits() -> io::Result<()> {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let maximum = getrlimit(resource).maximum;
        setrlimit(resource, Rlimit { current: maximum, maximum })?;
    }
    Ok(())
}
