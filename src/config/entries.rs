//! Settings as they were written, each with where it was.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail};
use java_properties::{LineContent, PropertiesIter};

use crate::text_file::read_text;

const MAX_FILE_MEBIBYTES: u64 = 1;

struct Entry {
    value: String,
    origin: String,
}

/// Each key's last value. Reading one removes it, so what is left at the end was not understood.
#[derive(Default)]
pub struct Entries(BTreeMap<String, Entry>);

impl Entries {
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add_text(&path.display().to_string(), &read_text(path, MAX_FILE_MEBIBYTES)?)
    }

    /// For a key that is not honoured, and that it would be unsafe to pass over.
    pub fn refuse_unless(&mut self, key: &str, harmless: &str, remedy: &str) -> Result<()> {
        let check = |text: &str| {
            text.eq_ignore_ascii_case(harmless).then_some(()).ok_or_else(|| remedy.to_owned())
        };
        self.take(key, check).map(drop)
    }

    fn add_text(&mut self, name: &str, text: &str) -> Result<()> {
        // One kind of line ending, so that we count lines as the parser does. It also needs one at
        // the end, or it drops a last line that ends in a backslash.
        let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        let is_comment = |number: usize| {
            text.lines()
                .nth(number - 1)
                .is_some_and(|line| line.trim_start().starts_with(['#', '!']))
        };
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = match line {
                // Unlike Java, it also expands escapes in comments, such as the \u of C:\users.
                Err(error) if error.line_number().is_some_and(is_comment) => continue,
                line => line.with_context(|| name.to_owned())?,
            };
            if let LineContent::KVPair(key, value) = line.content() {
                self.add(key, value, format!("{name} line {}", line.line_number()))?;
            }
        }
        Ok(())
    }

    pub fn add_argument(&mut self, argument: &str) -> Result<()> {
        let (key, value) =
            argument.split_once('=').with_context(|| format!("{argument:?} is not KEY=VALUE"))?;
        self.add(key, value, "the command line".to_owned())
    }

    fn add(&mut self, key: &str, value: &str, origin: String) -> Result<()> {
        // Pages and word processors leave no-break and zero-width spaces in what is pasted from them.
        let trim = |text: &str| {
            text.trim_matches(|c: char| c.is_whitespace() || "\u{200b}\u{feff}".contains(c))
                .to_owned()
        };
        let (key, value) = (trim(key), trim(value));
        // Such as a full-width equals sign. Passing over the line could pass over a safety setting.
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!(
                "{origin}: {key:?} is not a key. Write KEY=VALUE in plain ASCII, or start a comment with #"
            );
        }
        if !key.is_empty() {
            self.0.insert(key, Entry { value, origin });
        }
        Ok(())
    }

    /// An empty value is the same as none. An error from `parse` says what the value should be.
    pub fn take<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some(Entry { value, origin }) =
            self.0.remove(key).filter(|entry| !entry.value.is_empty())
        else {
            return Ok(None);
        };
        let parsed = if value.contains(char::REPLACEMENT_CHARACTER) {
            Err("save the file as UTF-8".to_owned())
        } else {
            parse(&value)
        };
        let hint = if value.contains(" #") { " (a comment needs a line of its own)" } else { "" };
        let shown = value.escape_debug();
        parsed.map(Some).map_err(|problem| anyhow!("{origin}: {key}={shown}: {problem}{hint}"))
    }

    /// Like [`Entries::take`], and no message shows the value.
    pub fn take_secret(&mut self, key: &str) -> Result<Option<String>> {
        let Some(Entry { value, origin }) = self.0.remove(key) else { return Ok(None) };
        if value.contains(char::REPLACEMENT_CHARACTER) || value.contains(" #") {
            bail!("{origin}: {key} must be in UTF-8, and a comment needs a line of its own");
        }
        Ok(Some(value))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        key: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        self.take(key, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| {
                format!("expected a whole number from {} to {}", range.start(), range.end())
            })
        })
    }

    pub fn boolean(&mut self, key: &str) -> Result<Option<bool>> {
        self.take(key, |text| choose(text, &[("true", true), ("false", false)]))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn into_keys(self) -> impl Iterator<Item = String> {
        self.0.into_keys()
    }
}

pub fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        format!(
            "expected {}",
            choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(" or ")
        )
    })
}
