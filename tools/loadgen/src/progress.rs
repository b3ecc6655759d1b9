//! A line of live progress, shown only on a terminal.

use std::io::{IsTerminal, stderr};

const INTERVAL_NS: u64 = 500_000_000;
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    on_terminal: bool,
    shown_at: u64,
    shown_messages: u64,
}

impl Progress {
    pub fn new() -> Self {
        Self { on_terminal: stderr().is_terminal(), shown_at: 0, shown_messages: 0 }
    }

    pub fn show(&mut self, now: u64, (messages, refused): (u64, u64)) {
        if !self.on_terminal || now - self.shown_at < INTERVAL_NS {
            return;
        }
        let rate = (messages - self.shown_messages) as f64 * 1e9 / (now - self.shown_at) as f64;
        let seconds = now as f64 / 1e9;
        eprint!("{ERASE_LINE}{seconds:.1} s: {messages} messages, {rate:.0}/s, {refused} refused");
        (self.shown_at, self.shown_messages) = (now, messages);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown_at > 0 {
            eprint!("{ERASE_LINE}");
        }
    }
}
