//! Why TLS cannot be set up.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{} {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("{0:?} is not a host name or an IP address")]
    Name(String),
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Into<String>) -> Self {
        Self::File { path: path.to_owned(), problem: problem.into() }
    }
}
