//! A broker's cores, with the channels between them and the disk work that they have under way.

use std::collections::{BTreeMap, VecDeque};

use kerolox_runtime::Now;
use kerolox_simulation::{Driver, MemoryDisk};
use kerolox_store::{LogId, Replicated, WriteError};

use super::clients::Connections;
use crate::core::{Core, owner};
use crate::message::{CONTROL_CORE, Message, MessageRequest, Outbox, QueueRequest};
use crate::{Error, Role};

pub(super) struct Process {
    pub cores: Vec<Core>,
    role: Role,
    /// Counts the openings of any store.
    pub run: u32,
    /// By core.
    is_writable: Vec<bool>,
    pub is_draining: bool,
    pub connections: Connections,
    drivers: BTreeMap<LogId, Driver>,
    /// By sender and receiver. Each keeps its order, as the mesh does.
    channels: BTreeMap<(usize, usize), VecDeque<Message>>,
    /// What has reached each core for its front ends.
    pub arrived: VecDeque<(usize, Message)>,
}

enum Step {
    Deliver((usize, usize)),
    Disk(LogId),
    Errand(LogId),
}

impl Process {
    pub fn new(cores: Vec<Core>, role: Role, run: u32) -> Self {
        let logs =
            cores.iter().flat_map(|core| core.hosts.keys().copied()).chain([LogId::METADATA]);
        let drivers = logs.map(|log| (log, Driver::default())).collect();
        let is_writable = vec![role == Role::Master; cores.len()];
        let (is_draining, connections, channels, arrived) = Default::default();
        Self { cores, role, run, is_writable, is_draining, connections, drivers, channels, arrived }
    }

    pub fn owner(&self, log: LogId) -> usize {
        if log == LogId::METADATA { CONTROL_CORE } else { owner(log, self.cores.len()) }
    }

    /// The metadata log among them.
    pub fn logs(&self) -> Vec<LogId> {
        self.drivers.keys().copied().collect()
    }

    pub fn is_writable(&self, core: usize) -> bool {
        self.is_writable[core] && !self.is_draining
    }

    pub fn set_writable(&mut self, core: usize, is_writable: bool) {
        self.is_writable[core] = is_writable;
        self.cores[core].hosts.values_mut().for_each(|host| host.may_deliver = is_writable);
    }

    /// A front end's request. It is refused where `Broker` would refuse it.
    pub fn send(&mut self, from: usize, log: LogId, message: Message) -> Result<(), Error> {
        let is_allowed = match &message {
            Message::Queue(_, QueueRequest::Commit { reply: None, .. }) => self.role != Role::Slave,
            Message::Queue(_, request) if !request.needs_a_master() => true,
            Message::Mail(..) | Message::Unstage(..) => self.role != Role::Slave,
            Message::Stored(..) if log.0 > self.cores[from].catalog.logs => false,
            Message::Stored(_, MessageRequest::Find(_)) | Message::Search(..) => true,
            _ => self.is_writable(from),
        };
        if self.is_draining || !is_allowed {
            return Err(Error::TooFewReplicas);
        }
        self.channels.entry((from, self.owner(log))).or_default().push_back(message);
        Ok(())
    }

    /// For a call that leaves the log no work.
    pub fn log(&mut self, log: LogId) -> &mut dyn Replicated {
        let number = self.owner(log);
        self.cores[number].replicated(log)
    }

    /// Lends a log, and passes on all that comes of it.
    pub fn change_log<R>(
        &mut self,
        log: LogId,
        now: Now,
        action: impl FnOnce(&mut dyn Replicated) -> R,
    ) -> R {
        let result = action(self.log(log));
        self.advance(self.owner(log), now, Outbox::default());
        result
    }

    pub fn each_core(&mut self, now: Now, input: impl Fn(&mut Core, Now, &mut Outbox)) {
        for number in 0..self.cores.len() {
            let mut out = Outbox::default();
            input(&mut self.cores[number], now, &mut out);
            self.advance(number, now, out);
        }
    }

    /// Does one thing that is waiting to be done, or returns false. A `stalled` disk does nothing.
    pub fn step(
        &mut self,
        disk: &MemoryDisk,
        random: &mut fastrand::Rng,
        now: Now,
        stalled: bool,
    ) -> bool {
        let channels = self.channels.iter().filter(|(_, messages)| !messages.is_empty());
        let mut steps: Vec<_> = channels.map(|(&ends, _)| Step::Deliver(ends)).collect();
        if !stalled {
            steps.extend(
                self.drivers
                    .iter()
                    .filter(|(_, driver)| !driver.is_idle())
                    .map(|(&log, _)| Step::Disk(log)),
            );
            let hosts = self.cores.iter().flat_map(|core| &core.hosts);
            steps.extend(
                hosts
                    .filter(|(_, host)| !host.errands.is_empty())
                    .map(|(&log, _)| Step::Errand(log)),
            );
        }
        let (Some(step), mut out) = (random.choice(steps), Outbox::default()) else { return false };
        let number = match step {
            Step::Deliver((_, to)) => to,
            Step::Disk(log) | Step::Errand(log) => self.owner(log),
        };
        let core = &mut self.cores[number];
        match step {
            Step::Deliver(ends) => {
                let message = self.channels.get_mut(&ends).and_then(VecDeque::pop_front).unwrap();
                self.arrived.extend(
                    core.handle_message(message, now, &mut out).map(|message| (number, message)),
                );
            }
            Step::Disk(LogId::METADATA) => {
                _ = self.drivers.get_mut(&LogId::METADATA).unwrap().step(
                    &mut core.control().log,
                    disk,
                    random,
                    now,
                )
            }
            Step::Disk(log) => {
                _ = self.drivers.get_mut(&log).unwrap().step(
                    &mut core.host(log).log,
                    disk,
                    random,
                    now,
                )
            }
            Step::Errand(log) => {
                let host = core.host(log);
                host.errands.pop_front().unwrap()(&host.log)()(host, &mut out);
            }
        }
        self.advance(number, now, out);
        true
    }

    /// Stepping down is no failure.
    pub fn has_failed(&self) -> bool {
        let is_real = |failure| !matches!(failure, None | Some(WriteError::Unconfirmed));
        self.cores.iter().any(|core| {
            core.hosts.values().any(|host| is_real(host.log.failure()))
                || core.control.iter().any(|control| is_real(control.log.failure()))
        })
    }

    /// Whether no message is on its way between cores.
    pub fn is_quiet(&self) -> bool {
        self.channels.values().all(VecDeque::is_empty)
    }

    pub fn is_closed(&self) -> bool {
        self.cores.iter().all(|core| {
            core.hosts.values().all(|host| host.log.is_closed())
                && core.control.iter().all(|control| control.log.is_closed())
        })
    }

    pub fn kill(mut self, disk: &MemoryDisk, random: &mut fastrand::Rng) {
        self.drivers.values_mut().for_each(|driver| driver.kill(disk, random));
    }

    fn advance(&mut self, number: usize, now: Now, mut out: Outbox) {
        let (core, mut has_output) = (&mut self.cores[number], true);
        while std::mem::take(&mut has_output) {
            core.advance(now, &mut out);
            for (log, host) in &mut core.hosts {
                self.drivers.get_mut(log).unwrap().start_actions(&mut host.log, now);
                has_output |= host.log.has_output();
            }
            if let Some(control) = &mut core.control {
                self.drivers
                    .get_mut(&LogId::METADATA)
                    .unwrap()
                    .start_actions(&mut control.log, now);
            }
        }
        out.0.into_iter().for_each(|(to, message)| {
            self.channels.entry((number, to)).or_default().push_back(message)
        });
    }
}
