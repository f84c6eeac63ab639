//! The vendor's `cloud.conf`.

mod cloud;
mod clouds_yaml;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, path::PathBuf};

use hawser_provider::Error;
use hawser_provider_common::{
    ConfigError,
    ini::{self, Entry},
    read_file,
};

use self::cloud::Global;
pub(crate) use self::cloud::{Cloud, Domain, Login, Scope, User};

/// What the vendor takes for a limit that is negative or larger.
const HIGHEST_ATTACH_LIMIT: u32 = 256;

/// The clouds in `cloud.conf`, with the contents of the files that it names.
#[derive(Debug, PartialEq)]
pub struct Config {
    /// `[Global]` has the empty name.
    pub(crate) clouds: BTreeMap<String, Cloud>,
    pub(crate) storage: BlockStorage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct BlockStorage {
    pub(crate) attach_limit: Option<u32>,
    pub(crate) ignore_volume_az: bool,
    pub(crate) ignore_microversions: bool,
}

impl Config {
    /// Later files override earlier ones, key by key.
    pub fn load(paths: &[PathBuf]) -> Result<Self, ConfigError> {
        let mut draft = Draft::default();
        for path in paths {
            draft
                .add(&read_file(path)?)
                .map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
        }
        draft.finish()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        let mut draft = Draft::default();
        draft.add(bytes)?;
        draft.finish()
    }

    /// The name comes from a Secret, so the error does not repeat it.
    pub(crate) fn cloud(&self, name: &str) -> Result<&Cloud, Error> {
        self.clouds.get(name).ok_or_else(|| {
            let cause = match name {
                "" => "the volume's secret names no cloud, and the cloud config has only named ones",
                _ => "the volume's secret names a cloud that the cloud config does not have",
            };
            let names = Vec::from_iter(self.clouds.keys());
            Error::invalid(cause).advise(format!("Set the secret's key `cloud` to one of {names:?}"))
        })
    }
}

#[derive(Default)]
struct Draft {
    globals: BTreeMap<String, Global>,
    storage: BlockStorage,
}

impl Draft {
    /// The cloud controller manager often shares the file, so what is unknown is skipped.
    fn add(&mut self, bytes: &[u8]) -> Result<(), ConfigError> {
        for section in ini::parse(bytes)? {
            for entry in &section.entries {
                match section.name.as_str() {
                    "global" => self.globals.entry(section.subsection.clone()).or_default().set(entry)?,
                    "blockstorage" => self.storage.set(entry)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Config, ConfigError> {
        if self.globals.is_empty() {
            return Err(ConfigError("the cloud config has no [Global] section".into()));
        }
        let resolve = |(name, global): (String, Global)| match global.resolve() {
            Ok(cloud) => Ok((name, cloud)),
            Err(error) if name.is_empty() => Err(ConfigError(format!("[Global]: {error}"))),
            Err(error) => Err(ConfigError(format!("[Global {name:?}]: {error}"))),
        };
        let clouds = self.globals.into_iter().map(resolve).collect::<Result<_, _>>()?;
        Ok(Config { clouds, storage: self.storage })
    }
}

impl BlockStorage {
    fn set(&mut self, entry: &Entry) -> Result<(), ConfigError> {
        match entry.key.as_str() {
            "node-volume-attach-limit" => {
                let limit = u32::try_from(entry.number::<i64>()?).unwrap_or(HIGHEST_ATTACH_LIMIT);
                self.attach_limit = (limit > 0).then_some(limit.min(HIGHEST_ATTACH_LIMIT));
            }
            "ignore-volume-az" => self.ignore_volume_az = entry.flag()?,
            "ignore-volume-microversion" => self.ignore_microversions = entry.flag()?,
            _ => {}
        }
        Ok(())
    }
}
