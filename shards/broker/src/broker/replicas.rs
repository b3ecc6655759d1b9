//! The broker as replication sees it, from one core.

use std::rc::Rc;

use kerolox_store::{LogId, Replicated, Role};

use crate::{Broker, Error};

impl Broker {
    pub fn role(&self) -> Role {
        self.role
    }

    /// Those that this core owns.
    pub fn logs(&self) -> Vec<LogId> {
        self.core.borrow().logs()
    }

    /// Lends one of them for a call that commits nothing.
    pub fn with_log<R>(&self, log: LogId, action: impl FnOnce(&mut dyn Replicated) -> R) -> R {
        action(self.core.borrow_mut().replicated(log))
    }

    /// Lends one of them, and passes on all that comes of it.
    pub fn change_log<R>(
        self: &Rc<Self>,
        log: LogId,
        action: impl FnOnce(&mut dyn Replicated) -> R,
    ) -> R {
        let result = self.with_log(log, action);
        self.step(|_, _, _| {});
        result
    }

    /// Has the logs look for work, after a call that may have left them some.
    pub fn wake_logs(&self) {
        self.log_wakes.borrow().iter().for_each(|wake| wake.raise());
    }

    /// Asks `holds` now, whenever a log may have changed, and on every tick.
    pub async fn until(&self, holds: impl FnMut() -> bool) {
        self.logs_changed.until(holds).await;
    }

    pub fn wake_waiters(&self) {
        self.logs_changed.changed();
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.is_writable.get()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    /// Whether a synchronous master has enough replicas in sync. Without, it refuses every write at once.
    pub fn set_writable(&self, is_writable: bool) {
        if self.is_writable.replace(is_writable) != is_writable {
            self.core
                .borrow_mut()
                .hosts
                .values_mut()
                .for_each(|host| host.may_deliver = is_writable);
            self.answered.changed();
            self.logs_changed.changed();
        }
    }

    /// Gives up whatever is waiting for replicas. Stopping then waits for nobody.
    pub fn step_down(self: &Rc<Self>) {
        self.step(|core, _, _| core.step_down());
    }

    #[inline]
    pub fn check_writable(&self) -> Result<(), Error> {
        self.check_running()?;
        match self.role {
            _ if self.is_writable.get() => Ok(()),
            Role::Slave => Err(Error::Slave),
            _ => Err(Error::TooFewReplicas),
        }
    }
}
