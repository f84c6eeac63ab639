//! The calls that change a volume, and whose steps each takes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hawser_provider::{NodeRules, Reach, Size};

use super::requests;
use crate::{
    fault::{Fault, Result},
    host::mount::{self, resolve},
    shares::{self, Shares},
    volumes::{Stats, Volumes},
    wire::csi::NodeStageVolumeRequest,
};

#[derive(Clone, PartialEq)]
pub(super) enum Change {
    Stage(NodeStageVolumeRequest),
    Publish { volume: NodeStageVolumeRequest, target: PathBuf, read_only: bool },
    Expand { path: PathBuf, staging: Option<PathBuf>, required: Size },
    Unpublish { target: PathBuf },
    Unstage { staging: PathBuf, even_if_busy: bool },
}

impl Change {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Stage(_) => "stage",
            Self::Publish { .. } => "publish",
            Self::Expand { .. } => "expand",
            Self::Unpublish { .. } => "unpublish",
            Self::Unstage { .. } => "unstage",
        }
    }
}

pub(crate) struct Steps {
    pub(crate) rules: Arc<dyn NodeRules>,
    pub(crate) volumes: Volumes,
    pub(crate) shares: Shares,
}

impl Steps {
    /// An expand yields the new size.
    pub(super) fn make(&self, change: Change, handle: &str) -> Result<Option<Size>> {
        let Reach::Shared(rules) = self.rules.reach() else { return self.change_disk(change, handle) };
        match change {
            Change::Stage(volume) => _ = self.shares.stage(rules, &requests::share(volume)?)?,
            Change::Publish { volume, target, read_only } => {
                self.shares.publish(rules, &requests::share(volume)?, &resolve(&target), read_only)?;
            }
            Change::Expand { .. } => {
                return Err(Fault::Invalid("a file share grows on its server, not on the node".into()));
            }
            Change::Unpublish { target: point } | Change::Unstage { staging: point, .. } => {
                shares::clear(&resolve(&point))?;
            }
        }
        Ok(None)
    }

    fn change_disk(&self, change: Change, handle: &str) -> Result<Option<Size>> {
        let Self { rules, volumes, .. } = self;
        match change {
            Change::Stage(volume) => volumes.stage(&requests::volume(&**rules, volume)?)?,
            Change::Publish { volume, target, read_only } => {
                volumes.publish(&requests::volume(&**rules, volume)?, &resolve(&target), read_only)?;
            }
            Change::Expand { path, staging, required } => {
                let staging = staging.as_deref().map(resolve);
                return volumes.expand(handle, &resolve(&path), staging.as_deref(), required).map(Some);
            }
            Change::Unpublish { target } => mount::clear(&resolve(&target))?,
            Change::Unstage { staging, even_if_busy } => {
                volumes.unstage(handle, &resolve(&staging), even_if_busy)?
            }
        }
        Ok(None)
    }

    pub(super) fn stats(&self, path: &Path) -> Result<Stats> {
        match self.rules.reach() {
            Reach::Shared(_) => self.shares.stats(&resolve(path)),
            _ => self.volumes.stats(&resolve(path)),
        }
    }
}
