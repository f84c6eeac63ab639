//! Credentials that change under a running controller.

use std::{fmt, path::PathBuf, sync::Arc};

use hawser_provider_common::{Reloading, read_file};

use super::{Config, ConfigError};

/// The configuration as it was last read.
#[derive(Clone)]
pub(crate) struct Rotation(Arc<Reloading<Config>>);

impl Config {
    /// Like [`Config::parse`], except that the credentials follow what `read` gives later. Nothing else does.
    pub fn following(
        read: impl Fn() -> Result<Vec<u8>, ConfigError> + Send + Sync + 'static,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        let latest = Arc::new(Reloading::new(move || Self::parse(&read()?, &env))?);
        let first = Self::clone(&latest.current());
        Ok(Self { rotation: Some(Rotation(latest)), ..first })
    }

    pub fn following_file(
        path: PathBuf,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, ConfigError> {
        Self::following(move || read_file(&path), env)
    }
}

impl Rotation {
    pub(crate) fn current(&self) -> Arc<Config> {
        self.0.current()
    }
}

impl PartialEq for Rotation {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Rotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rotation").finish_non_exhaustive()
    }
}
