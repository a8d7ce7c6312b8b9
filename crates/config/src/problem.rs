use std::fmt;
use std::path::Path;
use std::sync::Arc;

use raddle_types::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Error,
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}

/// Where a value, or a mistake, was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Nowhere: the key is unset, or has a default.
    Default,
    /// A `-D key=value` argument.
    Override,
    File {
        path: Arc<Path>,
        line: Option<u32>,
    },
}

impl Origin {
    pub fn file(path: &Path, line: Option<u32>) -> Self {
        Self::File { path: path.into(), line }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("the default"),
            Self::Override => f.write_str("-D"),
            Self::File { path, line: None } => write!(f, "{}", path.display()),
            Self::File { path, line: Some(line) } => write!(f, "{}:{line}", path.display()),
        }
    }
}

/// Something wrong with a configuration. Prints as one line: `file:line: key: cause; fix`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub severity: Severity,
    /// As the file spells it. Empty when the problem is with a whole file.
    pub key: String,
    /// More keys that have the same problem.
    pub other_keys: Vec<String>,
    pub origin: Origin,
    /// The cause, a semicolon, and the fix.
    pub message: String,
}

impl Problem {
    pub fn error(origin: Origin, key: &str, message: impl Into<String>) -> Self {
        let (key, message) = (key.into(), message.into());
        Self { severity: Severity::Error, key, other_keys: Vec::new(), origin, message }
    }

    pub fn warning(origin: Origin, key: &str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(origin, key, message) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn in_file(path: &Path, line: Option<u32>, message: impl Into<String>) -> Self {
        Self::error(Origin::file(path, line), "", message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.origin != Origin::Default {
            write!(f, "{}: ", printable(&self.origin.to_string()))?;
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", printable(&self.key))?;
        }
        f.write_str(&printable(&self.message))
    }
}

impl std::error::Error for Problem {}
