//! A broker's cores, with the channels between them and the disk work that they have under way.

use std::collections::{BTreeMap, VecDeque};

use kerolox_runtime::Now;
use kerolox_simulation::{Driver, MemoryDisk};
use kerolox_store::LogId;

use crate::core::{Core, owner};
use crate::message::{CONTROL_CORE, Message, Outbox};

pub(super) struct Process {
    pub cores: Vec<Core>,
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
    pub fn new(cores: Vec<Core>) -> Self {
        let logs =
            cores.iter().flat_map(|core| core.hosts.keys().copied()).chain([LogId::METADATA]);
        let drivers = logs.map(|log| (log, Driver::default())).collect();
        Self { cores, drivers, channels: BTreeMap::new(), arrived: VecDeque::new() }
    }

    pub fn owner(&self, log: LogId) -> usize {
        if log == LogId::METADATA { CONTROL_CORE } else { owner(log, self.cores.len()) }
    }

    pub fn send(&mut self, from: usize, log: LogId, message: Message) {
        self.channels.entry((from, self.owner(log))).or_default().push_back(message);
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

    pub fn has_failed(&self) -> bool {
        self.cores.iter().any(|core| {
            core.hosts.values().any(|host| host.log.failure().is_some())
                || core.control.iter().any(|control| control.log.failure().is_some())
        })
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
