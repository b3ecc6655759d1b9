//! The task for one queue that is pulled.
//!
//! The offset that it commits is that of the first message that is not finished.

use std::collections::{BTreeSet, VecDeque};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture, poll_immediate};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::claim::Claim;
use super::{Mode, Sink};
use crate::Error;
use crate::delivery::Sealed;
use crate::source::{LONG_POLL, Pull, Pulled};

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const COMMITS_PER_RENEWAL: u32 = 10;
const LOCK_RETRY: Duration = Duration::from_millis(500);
/// A queue's task asks for no more while the messages that it holds come to this.
pub(super) const HELD_BYTES: usize = 8 << 20;
/// It asks for more once fewer messages than this are waiting for their turn.
const FEW_WAITING: usize = 32;
/// For handlers to finish, once the queue is being given up.
const GRACE: Duration = Duration::from_secs(30);

/// Which of a queue's messages are not finished.
#[derive(Default)]
struct Progress {
    waiting: VecDeque<Sealed>,
    /// Being handled, or left by the sink.
    unfinished: BTreeSet<u64>,
    next_offset: u64,
    held_bytes: usize,
}

impl Progress {
    fn finished_to(&self) -> u64 {
        let waiting = self.waiting.front().map(|message| message.delivery.offset);
        self.unfinished.first().copied().or(waiting).unwrap_or(self.next_offset)
    }
}

/// Why one spell of work on the queue has ended.
enum End {
    GivenUp,
    LockLost,
    /// It goes on from this offset.
    Moved(u64),
}

pub(super) async fn run<S: Sink>(claim: Arc<Claim>, sink: Arc<S>) -> Result<(), Error> {
    let (mut moved_to, mut seeks) = (None, claim.seek.subscribe());
    loop {
        let starting = async {
            while !claim.insist(|| claim.lock()).await {
                tokio::time::sleep(LOCK_RETRY).await;
            }
            match moved_to {
                Some(offset) => offset,
                None => claim.insist(|| claim.starting_offset()).await,
            }
        };
        let Some(offset) = claim.ending.run_until_cancelled(starting).await else {
            return claim.unlock().await;
        };
        let sought = async {
            seeks
                .wait_for(|&(count, _)| count > claim.seeks_followed.load(Relaxed))
                .await
                .map(|seek| *seek)
        };
        let finished_to = AtomicU64::new(offset);
        let end = tokio::select! {
            end = work(&claim, &*sink, &finished_to) => end,
            Ok((count, offset)) = sought => {
                claim.seeks_followed.store(count, Relaxed);
                moved_to = Some(offset);
                continue;
            }
        };
        moved_to = match end {
            End::Moved(offset) => Some(offset),
            End::LockLost => None,
            End::GivenUp => {
                let left = leave::<S>(&claim, finished_to.into_inner()).await;
                return left.inspect_err(|error| tracing::warn!(queue = %claim.queue(), %error, "cannot leave a queue in good order"));
            }
        };
        claim.upsets.fetch_add(1, Relaxed);
    }
}

async fn leave<S: Sink>(claim: &Claim, finished_to: u64) -> Result<(), Error> {
    let commit = async || {
        if S::FINISHES && claim.is_trusted() { claim.commit(finished_to).await } else { Ok(()) }
    };
    let mut committed = commit().await;
    // The route may still lead to a master that has been replaced.
    if let Err(error) = &committed {
        claim.recover_from(error).await;
        committed = commit().await;
    }
    if claim.needs_lock() {
        // A stream's reader may still be at work on what it has been given.
        let mut uncommitted = claim.uncommitted.subscribe();
        let _ = tokio::time::timeout(GRACE, async {
            drop(uncommitted.wait_for(|&count| count == 0).await)
        })
        .await;
    }
    committed.and(claim.unlock().await)
}

/// Lets handlers finish.
pub(super) async fn within_grace(claim: &Claim, calls: impl Future) {
    if tokio::time::timeout(GRACE, calls).await.is_err() {
        tracing::warn!(queue = %claim.queue(), "abandoning a handler that has not finished within 30 s of losing its queue");
    }
}

/// Pulls, and keeps the sink at work.
async fn work<S: Sink>(claim: &Arc<Claim>, sink: &S, finished_to: &AtomicU64) -> End {
    let settings = &claim.member.settings;
    let most_running =
        if S::FINISHES && settings.mode != Mode::Ordered { settings.concurrency } else { 1 };
    let mut progress = Progress { next_offset: finished_to.load(Relaxed), ..Progress::default() };
    let (mut running, mut replica) = (FuturesUnordered::new(), 0);
    let mut pulling = pin!(Fuse::terminated());
    let mut ending = pin!(claim.ending.cancelled());
    let mut keeping_up = pin!(keep_up::<S>(claim, finished_to).fuse());
    let take = async |message: Sealed| {
        (message.delivery.offset, message.held_bytes(), sink.take(claim, message).await)
    };
    let left = || if claim.ending.is_cancelled() { End::GivenUp } else { End::LockLost };
    // A call that ends without waiting needs no book-keeping, and leaves its box for the next.
    let mut spare: Option<Pin<Box<_>>> = None;
    let end = 'working: loop {
        while running.len() < most_running
            && let Some(message) = progress.waiting.pop_front()
        {
            let offset = message.delivery.offset;
            let mut call = spare.take().unwrap_or_else(|| Box::pin(Fuse::terminated()));
            call.set(take(message).fuse());
            match poll_immediate(&mut call).await {
                Some((_, bytes, true)) => {
                    (progress.held_bytes, spare) = (progress.held_bytes - bytes, Some(call))
                }
                Some(_) => {
                    progress.unfinished.insert(offset);
                    break 'working left();
                }
                None => {
                    progress.unfinished.insert(offset);
                    running.push(call);
                }
            }
        }
        finished_to.store(progress.finished_to(), Relaxed);
        if pulling.is_terminated()
            && progress.waiting.len() < FEW_WAITING
            && progress.held_bytes < HELD_BYTES
        {
            pulling.set(pull(claim, progress.next_offset, replica).fuse());
        }
        tokio::select! {
            biased;
            Some((offset, bytes, is_finished)) = running.next() => {
                if !is_finished {
                    break left();
                }
                progress.unfinished.remove(&offset);
                progress.held_bytes -= bytes;
            }
            () = &mut ending => break End::GivenUp,
            () = &mut keeping_up => break End::LockLost,
            Pulled { reply, has_moved, messages } = &mut pulling => {
                if has_moved {
                    let (from, to) = (progress.next_offset, reply.next_offset);
                    tracing::warn!(queue = %claim.queue(), from, to, "the broker has moved the group's offset");
                    break End::Moved(to);
                }
                progress.held_bytes += messages.iter().map(Sealed::held_bytes).sum::<usize>();
                progress.waiting.extend(messages);
                (progress.next_offset, replica) = (reply.next_offset, reply.next_broker);
            }
        }
    };
    finished_to.store(progress.finished_to(), Relaxed);
    let finishing = async {
        while !running.is_empty() {
            tokio::select! {
                Some((offset, _, is_finished)) = running.next() => if is_finished {
                    progress.unfinished.remove(&offset);
                    finished_to.store(progress.finished_to(), Relaxed);
                },
                () = &mut keeping_up => {}
            }
        }
    };
    // A stream may not be taking any more.
    if S::FINISHES {
        within_grace(claim, finishing).await;
    }
    end
}

async fn pull(claim: &Claim, offset: u64, mut replica: u64) -> Pulled {
    loop {
        match claim.source.pull(Pull { offset, replica, wait: LONG_POLL }).await {
            Ok(pulled) => return pulled,
            Err(error) => Box::pin(claim.recover_from(&error)).await,
        }
        replica = 0;
    }
}

/// Commits, and renews the lock. It returns if another member has that.
async fn keep_up<S: Sink>(claim: &Claim, finished_to: &AtomicU64) {
    let (mut committed, mut until_renewal) = (None, COMMITS_PER_RENEWAL);
    loop {
        tokio::time::sleep(COMMIT_INTERVAL).await;
        until_renewal = until_renewal.saturating_sub(1);
        if until_renewal == 0 {
            match claim.lock().await {
                Ok(true) => (committed, until_renewal) = (None, COMMITS_PER_RENEWAL),
                Ok(false) => return,
                Err(error) => claim.recover_from(&error).await,
            }
        }
        // It is repeated now and then, since a broker that crashes may forget it.
        let offset = finished_to.load(Relaxed);
        if S::FINISHES && committed != Some(offset) && claim.is_trusted() {
            match claim.commit(offset).await {
                Ok(()) => committed = Some(offset),
                Err(error) => claim.recover_from(&error).await,
            }
        }
    }
}
