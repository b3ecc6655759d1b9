//! Tables, JSON and questions. Whatever came from a cluster is made harmless before it is shown.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use tabwriter::TabWriter;

use super::exit::Stop;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Screen {
    /// Print JSON instead of tables
    #[arg(long, global = true)]
    pub json: bool,
    /// Go ahead without asking
    #[arg(short, long, global = true)]
    yes: bool,
}

impl Screen {
    /// `draw` is for a person.
    pub fn show(&self, value: &impl Serialize, draw: impl FnOnce(&mut Sheet)) -> Result<()> {
        let mut sheet = Sheet(String::new());
        if self.json {
            // JSON escapes only the first 32 control characters.
            for character in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
                match character {
                    '\x7f'.. if is_unsafe(character) => {
                        sheet.0 += &format!("\\u{:04x}", u32::from(character))
                    }
                    _ => sheet.0.push(character),
                }
            }
        } else {
            draw(&mut sheet);
        }
        let mut aligned = TabWriter::new(Vec::new());
        aligned.write_all(sheet.0.as_bytes())?;
        // Only now, since a row that lacked its empty cells would end their columns.
        let aligned = String::from_utf8(aligned.into_inner()?)?;
        let trimmed = String::from_iter(aligned.lines().flat_map(|line| [line.trim_end(), "\n"]));
        match io::stdout().write_all(trimmed.as_bytes()) {
            // As when the output goes to `head`.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    pub fn say(&self, done: &str) -> Result<()> {
        self.show(&serde_json::json!({ "done": done }), |sheet| sheet.line(done))
    }

    pub fn confirm(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let mut answer = String::new();
        if !io::stdin().is_terminal() {
            eprintln!("{}", printable(question));
            return Err(Stop::Unconfirmed("nothing has been changed. Add --yes to go ahead").into());
        }
        eprint!("{} [y/N] ", printable(question));
        io::stdin().read_line(&mut answer)?;
        let is_yes = ["y", "yes"].contains(&&*answer.trim().to_lowercase());
        Ok(is_yes.then_some(()).ok_or(Stop::Unconfirmed("nothing has been changed"))?)
    }
}

/// Lines whose cells are lined up with their neighbours'.
pub struct Sheet(String);

impl Sheet {
    pub fn line(&mut self, text: &str) {
        self.row([text]);
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0 +=
            &Vec::from_iter(cells.into_iter().map(|cell| printable(cell.as_ref()))).join("\t");
        self.0.push('\n');
    }

    /// After an empty line, unless it has no rows.
    pub fn table<const N: usize>(
        &mut self,
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            self.line("");
            self.row(heading);
            rows.for_each(|row| self.row(row));
        }
    }
}

/// Text must not be able to give orders to a terminal, or to turn its line around.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            safe.extend(character.escape_default())
        } else {
            safe.push(character)
        }
    }
    safe
}

fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn time(epoch_ms: u64) -> String {
    let time = Timestamp::from_millisecond(epoch_ms as i64)
        .map(|it| it.to_zoned_datetime(TimeZone::system()));
    time.map_or_else(|_| epoch_ms.to_string(), |time| time.strftime("%F %T").to_string())
}

/// In its two largest units.
pub fn age(ms: u64) -> String {
    let (seconds, minutes, hours) = (ms / 1_000, ms / 60_000, ms / 3_600_000);
    let (most, next) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3_600 => (format!("{minutes}m"), (seconds % 60, "s")),
        3_600..86_400 => (format!("{hours}h"), (minutes % 60, "m")),
        _ => (format!("{}d", hours / 24), (hours % 24, "h")),
    };
    if next.0 == 0 { most } else { format!("{most}{}{}", next.0, next.1) }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

#[test]
fn control_characters_are_shown_and_not_obeyed() {
    assert_eq!(
        printable("订单 \"1\"\x1b[2J\n\u{9b}\u{202e}"),
        r#"订单 "1"\u{1b}[2J\n\u{9b}\u{202e}"#
    );
    assert_eq!([999, 61_000, 7_200_000, 90_000_000].map(age), ["0s", "1m1s", "2h", "1d1h"]);
}
