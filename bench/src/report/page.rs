//! The page in the docs. Only its tables of results, each between two markers, are generated.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kerolox_harness::repository;

use super::chart::chart;
use super::{Results, table};
use crate::suites::{self, Suite};

/// How a section's heading starts, in the table of shapes.
const HEADING: &str = "| **";

pub struct Page {
    path: PathBuf,
    suite: &'static Suite,
}

impl Page {
    /// Fails unless the page has a place for the results.
    pub fn open(suite: &'static Suite) -> Result<Self> {
        let page = Self { path: repository().join("docs/benchmarks.md"), suite };
        page.text_with(&Results { outcomes: Vec::new(), machine: String::new(), peer: None })?;
        Ok(page)
    }

    pub fn update(&self, results: &Results) -> Result<()> {
        std::fs::write(&self.path, self.text_with(results)?)?;
        if self.suite.name == suites::DEFAULTS {
            std::fs::write(self.path.with_extension("svg"), chart(&results.outcomes))?;
        }
        eprintln!("Updated {}", self.path.display());
        Ok(())
    }

    fn text_with(&self, results: &Results) -> Result<String> {
        let path = self.path.display();
        let text =
            std::fs::read_to_string(&self.path).with_context(|| format!("cannot read {path}"))?;
        let block = if self.suite.heading.is_some() { "shapes" } else { self.suite.name };
        let (start, end) =
            (format!("<!-- {block} results -->"), format!("<!-- /{block} results -->"));
        let parts = text
            .split_once(&start)
            .and_then(|(before, rest)| Some((before, rest.split_once(&end)?)));
        let (before, (old, after)) =
            parts.with_context(|| format!("{path} needs {start}, then {end}"))?;
        let new = match self.suite.heading {
            Some(heading) => with_section(old, heading, results),
            None => results.table(),
        };
        Ok(format!("{before}{start}\n\n{new}\n{end}{after}"))
    }
}

/// The table of shapes, with one section replaced.
fn with_section(old: &str, renewed: &str, results: &Results) -> String {
    let mut new = table::head(table::ALL);
    for heading in suites::ALL.iter().filter_map(|suite| suite.heading) {
        let start = format!("{HEADING}{heading}**");
        if heading == renewed {
            let peer = results.peer.as_deref().unwrap_or_default();
            new += &format!(
                "{start}, beside {peer} |\n{}",
                table::rows(&results.outcomes, table::ALL)
            );
        } else {
            let is_row = |line: &&str| line.starts_with('|') && !line.starts_with(HEADING);
            let mut lines = old.split_inclusive('\n').skip_while(|line| !line.starts_with(&start));
            new.extend(lines.next());
            new.extend(lines.take_while(is_row));
        }
    }
    format!("{new}\n{}\n", results.machine)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "<!-- shapes results -->";
    const END: &str = "<!-- /shapes results -->";
    const OTHER: &str = "<!-- soak results -->kept<!-- /soak results -->";

    #[test]
    fn only_the_suites_own_section_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let page = Page { path: directory.path().join("page.md"), suite: &suites::ALL[1] };
        let read = || std::fs::read_to_string(&page.path).unwrap();
        let results =
            Results { outcomes: vec![], machine: "Here.".into(), peer: Some("new".into()) };
        let text = |durable: &str, machine: &str| {
            format!(
                "{OTHER}\n{START}\n\n{}| **On their defaults**, beside a |\n| 1 |\n\
                 | **Both durable**, beside {durable} |\n| **gRPC**, beside b |\n| 3 |\n\n{machine}\n\n{END}\nbelow\n",
                table::head(table::ALL)
            )
        };
        std::fs::write(&page.path, text("old |\n| 2", "There.")).unwrap();
        page.update(&results).unwrap();
        assert_eq!(read(), text("new", "Here."));

        let backwards = format!("{END}{START}");
        std::fs::write(&page.path, &backwards).unwrap();
        assert!(page.update(&results).is_err());
        assert_eq!(read(), backwards);
    }
}
