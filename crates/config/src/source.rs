use std::path::PathBuf;

use crate::{Configuration, Problem};

/// Where a configuration comes from, so that it can be read again.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub folder: Option<PathBuf>,
    /// These win over the files.
    pub overrides: Vec<(String, String)>,
    /// These lose to the files.
    pub defaults: Vec<(String, String)>,
}

impl Source {
    pub fn load(&self) -> Result<Configuration, Problem> {
        let files = self.folder.as_deref().map(Configuration::load).transpose()?;
        Ok(files
            .unwrap_or_default()
            .with_overrides(self.overrides.iter().cloned())
            .with_defaults(self.defaults.iter().cloned()))
    }
}
