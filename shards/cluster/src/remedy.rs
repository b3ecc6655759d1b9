//! What a slave does to its logs between two tenures, so that it can follow.

use std::io;

use kerolox_store::{Directory, LogId, OpenError, Planting};

use crate::node::Duty;
use crate::protocol::receive_encoded;
use crate::{Refusal, Tenure, gateway, lock};

#[derive(Clone, Copy)]
pub enum Remedy {
    CutAt(u64),
    Replace,
}

impl Tenure {
    /// Why the broker must not go on, if it must not.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.get()
    }

    /// Once the store is closed. It blocks, and gives up a copy if `is_stopping`.
    pub fn mend(
        &self,
        directory: &Directory,
        is_stopping: impl Fn() -> bool,
    ) -> Result<(), OpenError> {
        let remedies = std::mem::take(&mut *lock(&self.remedies));
        for (log, remedy) in remedies {
            match remedy {
                Remedy::CutAt(position) => {
                    tracing::info!(
                        log = log.0,
                        position,
                        "cutting off blocks that the master never had"
                    );
                    directory.home(log).cut_at(position)?;
                }
                Remedy::Replace => {
                    self.node.withdraw();
                    let is_wanted = || !is_stopping() && self.node.duty() == Duty::Follow;
                    if let Err(error) =
                        self.node.runtime.block_on(self.copy(directory, log, is_wanted))
                    {
                        tracing::warn!(
                            log = log.0,
                            "cannot copy a log from the master; trying on: {error}"
                        );
                        std::thread::sleep(std::time::Duration::from_millis(500));
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    async fn copy(
        &self,
        directory: &Directory,
        log: LogId,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let master = self.node.master().ok_or_else(|| io::Error::other("there is no master"))?;
        let (mut channel, _) = gateway::call(&self.node, &master, log, None).await?;
        let mut piece = receive_encoded(&mut channel).await?;
        tracing::info!(master = master.address, log = log.0, "copying a log from the master");
        // Only now, so that a master that cannot give a copy costs nothing.
        self.node.mark_behind()?;
        let mut planting = Planting::start(directory.home(log))?;
        while !planting.handle_piece(&piece)? {
            is_wanted().then_some(()).ok_or(io::ErrorKind::Interrupted)?;
            piece = receive_encoded(&mut channel).await?;
        }
        Ok(())
    }
}
