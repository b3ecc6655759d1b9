//! The page in the docs. Only its blocks of results, each between two markers, are generated.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kerolox_harness::repository;

pub struct Page {
    path: PathBuf,
    /// The name in the markers of the block to write.
    block: &'static str,
}

impl Page {
    /// Fails unless the page has a place for the results.
    pub fn open(block: &'static str) -> Result<Self> {
        let page = Self { path: repository().join("docs/benchmarks.md"), block };
        page.text_with("")?;
        Ok(page)
    }

    pub fn update(&self, results: &str, chart: Option<&str>) -> Result<()> {
        std::fs::write(&self.path, self.text_with(results)?)?;
        if let Some(chart) = chart {
            std::fs::write(self.path.with_extension("svg"), chart)?;
        }
        eprintln!("Updated the {} in {}", self.block, self.path.display());
        Ok(())
    }

    fn text_with(&self, results: &str) -> Result<String> {
        let path = self.path.display();
        let text =
            std::fs::read_to_string(&self.path).with_context(|| format!("cannot read {path}"))?;
        let (start, end) =
            (format!("<!-- {} -->", self.block), format!("<!-- /{} -->", self.block));
        let around = text
            .split_once(&start)
            .and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
        let (before, after) =
            around.with_context(|| format!("{path} needs {start}, then {end}"))?;
        Ok(format!("{before}{start}\n\n{results}\n{end}{after}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "<!-- results -->";
    const END: &str = "<!-- /results -->";
    const OTHER: &str = "<!-- soak results -->kept<!-- /soak results -->";

    #[test]
    fn only_the_text_between_the_markers_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let page = Page { path: directory.path().join("page.md"), block: "results" };
        let read = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();

        std::fs::write(&page.path, format!("{OTHER}\n{START}old{END}\nbelow\n")).unwrap();
        page.update("new\n", Some("chart")).unwrap();
        assert_eq!(read("page.md"), format!("{OTHER}\n{START}\n\nnew\n\n{END}\nbelow\n"));
        assert_eq!(read("page.svg"), "chart");

        let backwards = format!("{END}{START}");
        std::fs::write(&page.path, &backwards).unwrap();
        assert!(page.update("new\n", Some("chart")).is_err());
        assert_eq!(read("page.md"), backwards);
    }
}
