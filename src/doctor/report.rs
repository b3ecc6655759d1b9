//! The findings, one to a line. Each is printed at once, since the next check may hang on a disk.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Result, bail};

#[derive(Default)]
pub struct Report {
    failures: usize,
}

impl Report {
    pub fn ok(&mut self, subject: &str, text: impl Display) {
        print("ok", subject, text);
    }

    /// The broker would run, but probably not as it is meant to.
    pub fn warn(&mut self, subject: &str, text: impl Display) {
        print("warning", subject, text);
    }

    /// The broker would not start, or would be of no use to its clients.
    pub fn fail(&mut self, subject: &str, text: impl Display) {
        self.failures += 1;
        print("failure", subject, text);
    }

    pub fn conclude(&self) -> Result<()> {
        match self.failures {
            0 => Ok(()),
            1 => bail!("1 check failed"),
            count => bail!("{count} checks failed"),
        }
    }
}

fn print(verdict: &str, subject: &str, text: impl Display) {
    // A path may have a line break or an escape sequence in it.
    let text = text.to_string().replace(char::is_control, "\u{fffd}");
    // With nobody reading, the exit code still tells.
    let _ = writeln!(std::io::stdout(), "{verdict:<8} {subject:<14} {text}");
}
