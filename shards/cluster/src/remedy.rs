//! What a slave does to its logs between two tenures, so that it can follow.

use std::io;
use std::time::Duration;

use kerolox_runtime::Now;
use kerolox_store::{Damage, Directory, LogId, Mending, OpenError, Planting, SeedPiece, Wish};

use crate::node::{Duty, Master};
use crate::protocol::receive_encoded;
use crate::{Refusal, Tenure, gateway};

const RETRY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum Remedy {
    CutAt(u64),
    Mend(Damage),
    Replace,
}

impl Tenure {
    /// Why the broker must not go on, if it must not.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.get()
    }

    /// Whether [`Tenure::mend`] may take longer than clients should be kept waiting.
    pub fn has_much_to_mend(&self) -> bool {
        self.remedies.lock().values().any(|remedy| !matches!(remedy, Remedy::CutAt(_)))
    }

    /// For damage that keeps the store from opening. Returns whether [`Tenure::mend`] may help.
    pub fn handle_unopened(&self, directory: &Directory, damage: &Damage) -> bool {
        let node = &self.node;
        let may_help = (node.is_elected() || node.master().is_some())
            && directory.log_of(damage).is_some_and(|log| {
                node.damages.lock().handle_found(log, damage, Now::read().steady_ms)
            });
        if may_help {
            tracing::error!("{damage}. Waiting for a master to mend it from");
            node.withdraw();
            self.resign();
            self.end_to_mend();
        }
        may_help
    }

    pub(crate) fn end_to_mend(&self) {
        let mut remedies = self.remedies.lock();
        for (log, damage) in self.node.damages.lock().take() {
            remedies.entry(log).or_insert(Remedy::Mend(damage));
        }
        self.end();
    }

    /// Once the store is closed. It blocks, and gives up a copy if `is_stopping`.
    pub fn mend(
        &self,
        directory: &Directory,
        is_stopping: impl Fn() -> bool,
    ) -> Result<(), OpenError> {
        let is_wanted = || !is_stopping() && self.node.duty() == Duty::Follow;
        let remedies = std::mem::take(&mut *self.remedies.lock());
        for (log, remedy) in remedies.into_iter().take_while(|_| self.refusal().is_none()) {
            if let Remedy::CutAt(position) = remedy {
                tracing::info!(
                    log = log.0,
                    position,
                    "cutting off blocks that the master never had"
                );
                directory.home(log).cut_at(position)?;
                continue;
            }
            self.node.withdraw();
            // No core looks at a log that is closed, and that is no stall.
            *self.node.stalls.lock() = Default::default();
            let mut complaint = None;
            while let Err(error) = self.fetch(directory, (log, &remedy), is_wanted) {
                if complaint.replace(error.kind()) != Some(error.kind()) {
                    tracing::warn!(log = log.0, "cannot copy from the master; trying on: {error}");
                }
                std::thread::sleep(RETRY);
                // A store that opens has reads to serve meanwhile.
                if self.has_begun() || !is_wanted() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn fetch(
        &self,
        directory: &Directory,
        (log, remedy): (LogId, &Remedy),
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let master = self.node.master().ok_or_else(|| io::Error::other("there is no master"))?;
        let replace = |wish| {
            self.node.runtime.block_on(self.copy(directory, (log, wish), &master, &is_wanted))
        };
        let Remedy::Mend(damage) = remedy else { return replace(Wish::Seed) };
        match self.patch(directory, (log, damage), &master, &is_wanted)? {
            Mending::Done => tracing::info!(path = ?damage.path, "mended from the master"),
            Mending::Unrelated => self.refuse_as_unrelated(&master, log),
            // Only a controller knows that the master has all that this log has acknowledged.
            Mending::Impossible if self.node.is_elected() => replace(Wish::SoundSeed)?,
            Mending::Impossible => tracing::error!(
                "{damage}, and the master cannot mend that. If its store is sound, start this slave empty"
            ),
        }
        Ok(())
    }

    fn patch(
        &self,
        directory: &Directory,
        (log, damage): (LogId, &Damage),
        master: &Master,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Mending> {
        let node = &self.node;
        let mut fetch = |position| {
            is_wanted().then_some(()).ok_or(io::ErrorKind::Interrupted)?;
            let excerpt = node.runtime.block_on(async {
                let (mut channel, _) =
                    gateway::call(node, master, log, &Wish::Excerpt(position)).await?;
                receive_encoded(&mut channel).await
            })?;
            // Only now, so that a master that cannot be reached costs nothing.
            node.behind.set().map(|()| excerpt)
        };
        directory.home(log).mend(damage, &mut fetch)
    }

    async fn copy(
        &self,
        directory: &Directory,
        (log, wish): (LogId, Wish),
        master: &Master,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<()> {
        let (mut channel, _) = gateway::call(&self.node, master, log, &wish).await?;
        let mut piece = SeedPiece::Checking;
        while let SeedPiece::Checking = piece {
            is_wanted().then_some(()).ok_or(io::ErrorKind::Interrupted)?;
            piece = receive_encoded(&mut channel).await?;
        }
        tracing::info!(master = master.address, log = log.0, "copying a log from the master");
        // Only now, so that a master that cannot give a copy costs nothing.
        self.node.behind.set()?;
        let mut planting = Planting::start(directory.home(log))?;
        while !planting.handle_piece(&piece)? {
            is_wanted().then_some(()).ok_or(io::ErrorKind::Interrupted)?;
            piece = receive_encoded(&mut channel).await?;
        }
        Ok(())
    }

    pub(crate) fn refuse(&self, master: &Master, reason: String) {
        _ = self.refusal.set(Refusal { master: master.address.clone(), reason });
    }

    pub(crate) fn refuse_as_unrelated(&self, master: &Master, log: LogId) {
        let reason = "is not a copy of the master's, so the store is another broker's";
        self.refuse(master, format!("log-{} {reason}", log.0));
    }
}
