//! The page in the docs. Only the part between its two markers is generated.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kerolox_harness::repository;

const START: &str = "<!-- results -->";
const END: &str = "<!-- /results -->";

pub struct Page {
    path: PathBuf,
}

impl Page {
    /// Fails unless the page has a place for the results.
    pub fn open() -> Result<Self> {
        let page = Self { path: repository().join("docs/benchmarks.md") };
        page.text_with("")?;
        Ok(page)
    }

    pub fn update(&self, results: &str, chart: &str) -> Result<()> {
        std::fs::write(&self.path, self.text_with(results)?)?;
        std::fs::write(self.path.with_extension("svg"), chart)?;
        eprintln!("Updated {} and its chart", self.path.display());
        Ok(())
    }

    fn text_with(&self, results: &str) -> Result<String> {
        let path = self.path.display();
        let text =
            std::fs::read_to_string(&self.path).with_context(|| format!("cannot read {path}"))?;
        let around = text
            .split_once(START)
            .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
        let (before, after) =
            around.with_context(|| format!("{path} needs {START}, then {END}"))?;
        Ok(format!("{before}{START}\n\n{results}\n{END}{after}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_between_the_markers_is_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let page = Page { path: directory.path().join("page.md") };
        let read = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();

        std::fs::write(&page.path, format!("above\n{START}old{END}\nbelow\n")).unwrap();
        page.update("new\n", "chart").unwrap();
        assert_eq!(read("page.md"), format!("above\n{START}\n\nnew\n\n{END}\nbelow\n"));
        assert_eq!(read("page.svg"), "chart");

        let backwards = format!("{END}{START}");
        std::fs::write(&page.path, &backwards).unwrap();
        assert!(page.update("new\n", "chart").is_err());
        assert_eq!(read("page.md"), backwards);
    }
}
