//! How long a connection may go without progress before it is closed.

/// Clients send a heartbeat every 30 s.
const SILENCE_SECONDS: u32 = 120;
/// Unsent parts pin segment files, so even a peer that goes on sending must take its replies.
const UNREAD_SECONDS: u32 = 120;
const UNREAD_OVER_BUDGET_SECONDS: u32 = 5;
/// While others wait for its buffer, a peer must finish its frame or send this much in this time.
const FRAME_PROGRESS_BYTES: usize = 64 << 10;
const FRAME_SECONDS: u32 = 3;
/// From its first byte, however it trickles in.
const HANDSHAKE_SECONDS: u32 = 10;

/// How things stand at the end of a second.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// It holds a buffer, and it is the peer that it waits for and not us.
    pub frame_waits_for_peer: bool,
    pub buffer_is_awaited: bool,
    pub is_shaking_hands: bool,
    pub has_unsent: bool,
    pub unsent_is_over_budget: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lapse {
    Silent,
    StalledHandshake,
    StalledFrame,
    UnreadReplies,
}

#[derive(Default)]
pub(super) struct Patience {
    /// In place of [`SILENCE_SECONDS`].
    pub silence_limit_seconds: Option<u32>,
    silent_seconds: u32,
    handshake_seconds: u32,
    unread_seconds: u32,
    frame_seconds: u32,
    frame_bytes: usize,
}

impl Patience {
    pub fn handle_received(&mut self, bytes: usize) {
        self.silent_seconds = 0;
        self.frame_bytes += bytes;
        if self.frame_bytes >= FRAME_PROGRESS_BYTES {
            self.handle_frame_progress();
        }
    }

    pub fn handle_frame_progress(&mut self) {
        (self.frame_seconds, self.frame_bytes) = (0, 0);
    }

    pub fn handle_sent(&mut self) {
        self.unread_seconds = 0;
    }

    /// Returns why the connection must now be closed, if it must.
    pub fn handle_second(&mut self, standing: Standing) -> Option<Lapse> {
        self.silent_seconds += 1;
        self.handshake_seconds += u32::from(standing.is_shaking_hands);
        self.unread_seconds += u32::from(standing.has_unsent);
        self.frame_seconds += u32::from(standing.frame_waits_for_peer);
        let unread_limit = match standing.unsent_is_over_budget {
            true => UNREAD_OVER_BUDGET_SECONDS,
            false => UNREAD_SECONDS,
        };
        let is_in_the_way = standing.frame_waits_for_peer && standing.buffer_is_awaited;
        if self.unread_seconds > unread_limit {
            Some(Lapse::UnreadReplies)
        } else if self.handshake_seconds > HANDSHAKE_SECONDS {
            Some(Lapse::StalledHandshake)
        } else if is_in_the_way && self.frame_seconds > FRAME_SECONDS {
            Some(Lapse::StalledFrame)
        } else {
            (self.silent_seconds > self.silence_limit_seconds.unwrap_or(SILENCE_SECONDS))
                .then_some(Lapse::Silent)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many whole seconds it is closed, and why.
    fn fate(standing: Standing, each_second: impl Fn(&mut Patience)) -> Option<(u32, Lapse)> {
        let mut patience = Patience::default();
        (0..1_000).find_map(|second| {
            each_second(&mut patience);
            Some((second, patience.handle_second(standing)?))
        })
    }

    fn trickle(patience: &mut Patience) {
        patience.handle_received(1);
    }

    #[test]
    fn silence_ends_a_connection() {
        assert_eq!(fate(Standing::default(), |_| {}), Some((120, Lapse::Silent)));
        assert_eq!(fate(Standing::default(), trickle), None);
    }

    #[test]
    fn a_handshake_may_not_trickle() {
        let shaking = Standing { is_shaking_hands: true, ..Standing::default() };
        assert_eq!(fate(shaking, trickle), Some((10, Lapse::StalledHandshake)));
    }

    #[test]
    fn sending_does_not_excuse_unread_replies() {
        let unread = Standing { has_unsent: true, ..Standing::default() };
        let over_budget = Standing { unsent_is_over_budget: true, ..unread };
        assert_eq!(fate(unread, trickle), Some((120, Lapse::UnreadReplies)));
        assert_eq!(fate(over_budget, trickle), Some((5, Lapse::UnreadReplies)));
        let read_slowly = |patience: &mut Patience| {
            trickle(patience);
            patience.handle_sent();
        };
        assert_eq!(fate(over_budget, read_slowly), None);
    }

    #[test]
    fn a_frame_may_trickle_only_while_nobody_waits_for_its_buffer() {
        let alone = Standing { frame_waits_for_peer: true, ..Standing::default() };
        let awaited = Standing { buffer_is_awaited: true, ..alone };
        assert_eq!(fate(alone, trickle), None);
        assert_eq!(fate(awaited, trickle), Some((3, Lapse::StalledFrame)));
        assert_eq!(fate(awaited, |patience| patience.handle_received(32 << 10)), None);
        assert_eq!(fate(Standing { frame_waits_for_peer: false, ..awaited }, trickle), None);
    }
}
