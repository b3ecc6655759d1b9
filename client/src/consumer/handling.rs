//! Calls the user's handler, and sees to the messages that it fails.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;

use super::claim::{Claim, DEAD};
use super::{HandlerError, Mode, Settings, Sink};
use crate::Delivery;
use crate::delivery::Sealed;

/// A broker's default delay levels, from level 1.
const LEVELS_S: [u64; 18] =
    [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1_200, 1_800, 3_600, 7_200];
const FIRST_RETRY_LEVEL: usize = 3;
const DEFAULT_MAX_RETRIES: u32 = 16;
const DEFAULT_DELAY_IN_PLACE: Duration = Duration::from_secs(1);
/// If the broker cannot take a failed message back, the handler gets it again after this.
const SEND_BACK_RETRY: Duration = Duration::from_secs(5);

pub(super) trait Handler: Send + Sync + 'static {
    fn call(&self, delivery: Delivery) -> impl Future<Output = Result<(), HandlerError>> + Send;
}

impl<H, F> Handler for H
where
    H: Fn(Delivery) -> F + Send + Sync + 'static,
    F: Future<Output = Result<(), HandlerError>> + Send,
{
    fn call(&self, delivery: Delivery) -> impl Future<Output = Result<(), HandlerError>> + Send {
        self(delivery)
    }
}

pub(super) struct Handling<H> {
    handler: H,
    turns: Semaphore,
}

pub(super) enum Outcome {
    Done,
    Failed,
    /// The queue is no longer this member's, and the handler has not been called.
    Left,
}

impl<H: Handler> Handling<H> {
    pub fn new(handler: H, settings: &Settings) -> Self {
        Self { handler, turns: Semaphore::new(settings.concurrency) }
    }

    pub async fn attempt(&self, claim: &Claim, message: &Sealed) -> Outcome {
        let _turn = match self.turns.try_acquire() {
            Ok(turn) => Ok(turn),
            Err(_) => self.turns.acquire().await,
        };
        if !claim.wait_until_trusted().await {
            return Outcome::Left;
        }
        let call =
            AssertUnwindSafe(async { self.handler.call(message.open()?).await }).catch_unwind();
        let Err(error) = call.await.unwrap_or_else(|_| Err("it panicked".into())) else {
            return Outcome::Done;
        };
        let Delivery { offset, retries, .. } = message.delivery;
        tracing::warn!(queue = %claim.queue(), offset, retries, error, "a handler has failed");
        Outcome::Failed
    }
}

impl<H: Handler> Sink for Handling<H> {
    const FINISHES: bool = true;

    async fn take(&self, claim: &Arc<Claim>, mut message: Sealed) -> bool {
        loop {
            match self.attempt(claim, &message).await {
                Outcome::Done => return true,
                Outcome::Left => return false,
                // Boxed, so that every message does not carry its state.
                Outcome::Failed if Box::pin(pass_on_or_pause(claim, &message.delivery)).await => {
                    return true;
                }
                Outcome::Failed => {
                    message.delivery.retries = message.delivery.retries.saturating_add(1)
                }
            }
        }
    }
}

/// Returns whether this member is done with a message that has failed.
async fn pass_on_or_pause(claim: &Claim, message: &Delivery) -> bool {
    let settings = &claim.member.settings;
    let is_spent = settings.is_spent(message.retries);
    let pause = if is_spent && settings.is_broadcast {
        tracing::error!(queue = %claim.queue(), offset = message.offset, "dropping a message that has failed for good");
        return true;
    } else if !is_spent && (settings.is_broadcast || settings.mode == Mode::Ordered) {
        settings.retry_delay.unwrap_or(DEFAULT_DELAY_IN_PLACE)
    } else {
        let delay = settings.retry_delay_after(message.retries);
        let level = LEVELS_S
            .partition_point(|&level| Duration::from_secs(level) < delay)
            .min(LEVELS_S.len() - 1)
            + 1;
        let Err(error) = claim.send_back(message, if is_spent { DEAD } else { level as i32 }).await
        else {
            return true;
        };
        claim.recover_from(&error).await;
        SEND_BACK_RETRY
    };
    claim.ending.run_until_cancelled(tokio::time::sleep(pause)).await;
    false
}

impl Settings {
    pub(super) fn is_spent(&self, retries: u32) -> bool {
        let default = (self.mode != Mode::Ordered).then_some(DEFAULT_MAX_RETRIES);
        self.max_retries.or(default).is_some_and(|most| retries >= most)
    }

    pub(super) fn retry_delay_after(&self, retries: u32) -> Duration {
        let level = (FIRST_RETRY_LEVEL + retries as usize).min(LEVELS_S.len());
        self.retry_delay.unwrap_or(Duration::from_secs(LEVELS_S[level - 1]))
    }
}
