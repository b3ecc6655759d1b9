//! The event loop, which joins a workload to its sockets and to the clock.

use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerolox_wire::Frame;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::Target;
use crate::connection::Connection;
use crate::progress::Progress;

/// A sleep can overrun by about this much, so a loop that spins does so for the last of a wait.
const SPIN: Duration = Duration::from_millis(2);
/// Time-outs and the progress line are looked at this often, at the least.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// A state machine that makes requests and takes their replies. It has no sockets and is told the
/// time.
pub trait Workload {
    fn connections(&self) -> usize;

    /// Appends requests that are due to an empty buffer. It may leave some for the next call.
    fn write_requests(&mut self, connection: usize, now: u64, out: &mut Vec<u8>);

    fn handle_reply(&mut self, connection: usize, now: u64, reply: &Frame) -> Result<()>;

    /// When a request will fall due on this connection without waiting for a reply.
    fn next_due(&self, _connection: usize) -> Option<u64> {
        None
    }

    /// Whether the run is over. An error if it never will be.
    fn poll_finished(&mut self, now: u64) -> Result<bool>;

    /// Messages completed so far, and requests refused.
    fn progress(&self) -> (u64, u64);
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Returns the connections, for a caller that needs them to stay open.
pub fn drive(target: &Target, workload: &mut impl Workload) -> Result<Vec<Connection>> {
    let mut driver = Driver::connect(target, workload.connections())?;
    let mut events = Vec::with_capacity(workload.connections());
    let mut progress = Progress::new();
    loop {
        let mut wrote = false;
        for index in 0..driver.connections.len() {
            wrote |= driver.refill(index, workload)?;
        }
        let now = driver.now();
        if workload.poll_finished(now)? {
            return Ok(driver.connections);
        }
        progress.show(now, workload.progress());
        let sleep = if wrote { Duration::ZERO } else { driver.sleep_allowed(now, workload) };
        driver.wait(sleep, &mut events)?;
        if target.spins && events.is_empty() && !wrote {
            // While we spin, the kernel's own work on this CPU, such as finishing the broker's disk
            // writes, would otherwise wait for the end of our time slice.
            std::thread::yield_now();
        }
        for &Event { flags, data, .. } in &events {
            if flags != EventFlags::OUT {
                let index = data.u64() as usize;
                driver.receive(index, workload)?;
                // At once, so that the broker has work while the other connections are read.
                driver.refill(index, workload)?;
            }
        }
    }
}

struct Driver {
    connections: Vec<Connection>,
    epoll: OwnedFd,
    start: Instant,
    spins: bool,
}

impl Driver {
    fn connect(target: &Target, count: usize) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let connect = |index: usize| {
            let connection = Connection::new(target.connect()?)?;
            let data = EventData::new_u64(index as u64);
            epoll::add(&epoll, &connection.socket.tcp, data, EventFlags::IN)?;
            Ok(connection)
        };
        let connections = (0..count).map(connect).collect::<Result<_>>()?;
        if !target.spins {
            // By default the kernel may add 50 µs to each sleep, which would count as latency.
            rustix::thread::set_current_timer_slack(NonZero::new(1))?;
        }
        Ok(Self { connections, epoll, start: Instant::now(), spins: target.spins })
    }

    fn now(&self) -> u64 {
        nanoseconds(self.start.elapsed())
    }

    /// Makes at most one write. Returns whether it emptied the buffer, so that more may follow.
    fn refill(&mut self, index: usize, workload: &mut impl Workload) -> Result<bool> {
        let now = self.now();
        let connection = &mut self.connections[index];
        let was_blocked = !connection.output.is_empty();
        if !was_blocked {
            workload.write_requests(index, now, &mut connection.output);
            if connection.output.is_empty() {
                return Ok(false);
            }
        }
        connection.flush()?;
        let blocked = !connection.output.is_empty();
        if blocked != was_blocked {
            let wanted = if blocked { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            let data = EventData::new_u64(index as u64);
            epoll::modify(&self.epoll, &connection.socket.tcp, data, wanted)?;
        }
        Ok(!blocked)
    }

    fn receive(&mut self, index: usize, workload: &mut impl Workload) -> Result<()> {
        self.connections[index].receive()?;
        let now = self.now();
        self.connections[index].take_replies(|reply| workload.handle_reply(index, now, reply))
    }

    fn sleep_allowed(&self, now: u64, workload: &impl Workload) -> Duration {
        let spin = if self.spins { SPIN } else { Duration::ZERO };
        (0..self.connections.len())
            .filter(|&index| self.connections[index].output.is_empty())
            .filter_map(|index| workload.next_due(index))
            .map(|due| Duration::from_nanos(due.saturating_sub(now)).saturating_sub(spin))
            .fold(LONGEST_SLEEP, Duration::min)
    }

    fn wait(&self, sleep: Duration, events: &mut Vec<Event>) -> Result<()> {
        events.clear();
        let mut timeout = sleep.try_into()?;
        if !self.spins && !sleep.is_zero() {
            // epoll would round the time up to a millisecond.
            let mut ready = [PollFd::new(&self.epoll, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut ready, Some(&timeout)))?;
            timeout = Default::default();
        }
        match epoll::wait(&self.epoll, spare_capacity(events), Some(&timeout)) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
