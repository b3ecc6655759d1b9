//! Reads a driver's report. Both drivers write the lines of `go test -v`: `=== RUN name`, then
//! `--- PASS: name`, or `--- FAIL: name` with the reason nearby.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Report {
    /// Scenarios that failed, hung or died with their driver.
    not_passed: BTreeSet<String>,
    passed: usize,
    /// Every line that is not mere progress.
    pub details: String,
}

impl Report {
    pub fn record(&mut self, line: &str) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["===", "RUN", scenario] => {
                self.not_passed.insert(scenario.to_owned());
            }
            ["---", "PASS:", scenario, ..] => {
                self.not_passed.remove(scenario);
                self.passed += 1;
            }
            ["===", ..] => {}
            _ => self.details.extend([line, "\n"]),
        }
    }

    pub fn verdict(&self) -> Result<()> {
        ensure!(self.not_passed.is_empty(), "these scenarios failed: {:?}", self.not_passed);
        ensure!(self.passed > 0, "no scenario ran");
        Ok(())
    }
}
