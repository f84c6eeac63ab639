//! The steps of each call for a file share. A server can stop answering at any moment, so whatever touches a share
//! runs as an [`Errand`].

mod health;
mod key;
mod options;
mod owners;
mod remote;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use hawser_provider::{Properties, Secrets, Share, ShareAddress, ShareRules};
use health::{Health, Probes};
pub(crate) use options::parse_options;
pub(crate) use remote::clear;

use crate::{
    fault::{Fault, Result},
    host::{Errand, Mount, MountOptions, MountTable, mount},
    volumes::{Stats, abandon_if_vacant},
};

/// How long a mounted share gets to answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(5);

/// A share as kubelet asks for it.
pub(crate) struct SharedVolume {
    pub(crate) handle: String,
    pub(crate) attributes: Properties,
    /// Only a stage has any.
    pub(crate) secrets: Secrets,
    pub(crate) staging: PathBuf,
    pub(crate) options: MountOptions,
    /// The pod's `fsGroup`.
    pub(crate) group: Option<u32>,
}

pub(crate) struct Shares {
    client: kube::Client,
    probes: Probes,
}

impl Shares {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, probes: Probes::default() }
    }

    pub(crate) fn stage(&self, rules: &dyn ShareRules, volume: &SharedVolume) -> Result<Mount> {
        let attempt = || {
            let regrouping = rules.regrouping(&volume.attributes)?;
            let staged = match self
                .live_mount(&volume.staging, &rules.address(&volume.handle, &volume.attributes)?)?
            {
                Some(staged) => staged,
                None => self.mount_afresh(rules, volume)?,
            };
            if staged.is_read_only() && !volume.options.is_read_only() {
                return Err(Fault::OtherMode { path: staged.point, how: "read-only".into() });
            }
            // On SMB, the group is an option of the mount.
            if let Some(group) =
                volume.group.filter(|_| staged.fs_type.starts_with("nfs") && !staged.is_read_only())
            {
                self.work_on(&staged, move |staged| owners::regroup(&staged.point, group, regrouping))?;
            }
            Ok(staged)
        };
        attempt().inspect_err(|_| abandon_if_vacant(&volume.staging))
    }

    pub(crate) fn publish(
        &self,
        rules: &dyn ShareRules,
        volume: &SharedVolume,
        target: &Path,
        read_only: bool,
    ) -> Result<()> {
        let attempt = || {
            let address = rules.address(&volume.handle, &volume.attributes)?;
            // After a reboot, kubelet can take an empty folder for a staged volume.
            let staged = match self.live_mount(&volume.staging, &address)? {
                Some(staged) => staged,
                None => self.stage(rules, volume).map_err(|fault| Fault::NotStaged {
                    path: volume.staging.clone(),
                    fault: fault.into(),
                })?,
            };
            self.bind(&staged, &address, target, read_only || volume.options.is_read_only())
        };
        attempt().inspect_err(|_| abandon_if_vacant(target))
    }

    pub(crate) fn stats(&self, path: &Path) -> Result<Stats> {
        let table = MountTable::read()?;
        let Some(mount) = table.at(path) else { return Stats::without_mount(path) };
        Ok(match self.probes.health(mount)? {
            Health::Live(stats) => stats,
            Health::Dead(error) => Stats::troubled(format!("the share's mount no longer works: {error}")),
            Health::Hung => Stats::troubled(Fault::Hung(mount.source.clone()).to_string()),
        })
    }

    /// `None` if there is no mount at `point`, or a dead one. One of anything else is an error.
    fn live_mount(&self, point: &Path, address: &ShareAddress) -> Result<Option<Mount>> {
        let Some(mount) = mount_of(point, address)? else { return Ok(None) };
        match self.probes.health(&mount)? {
            Health::Live(_) => Ok(Some(mount)),
            Health::Hung => Err(Fault::Hung(mount.source)),
            Health::Dead(error) => {
                tracing::warn!(path = %point.display(), %error, "the share's mount no longer works");
                Ok(None)
            }
        }
    }

    fn mount_afresh(&self, rules: &dyn ShareRules, volume: &SharedVolume) -> Result<Mount> {
        let (share, point) = (self.share(rules, volume)?, &volume.staging);
        // A dead mount may yet recover, so it stays unless a new one would work.
        if MountTable::read()?.at(point).is_some() {
            remote::rehearse(&share, volume)?;
            remote::unmount(point)?;
        }
        let attempt = || {
            remote::mount(&share, volume, point)?;
            let staged =
                MountTable::read()?.at(point).cloned().ok_or_else(|| Fault::NotMounted(point.clone()))?;
            if let Some(permissions) = share.permissions.filter(|_| !staged.is_read_only()) {
                self.work_on(&staged, move |staged| owners::set_permissions(&staged.point, permissions))?;
            }
            Ok(staged)
        };
        attempt().inspect_err(|_| abandon(point))
    }

    fn share(&self, rules: &dyn ShareRules, volume: &SharedVolume) -> Result<Share> {
        let SharedVolume { handle, attributes, secrets, .. } = volume;
        let named = if secrets.is_empty() { rules.key_secret(handle, attributes)? } else { None };
        let read = named.map(|name| key::read(&self.client, &name)).transpose()?;
        Ok(rules.share(handle, attributes, read.as_ref().unwrap_or(secrets))?)
    }

    fn bind(&self, staged: &Mount, address: &ShareAddress, target: &Path, read_only: bool) -> Result<()> {
        match mount_of(target, address)? {
            Some(bound) if bound.is_read_only() && !read_only => {
                return Err(Fault::OtherMode { path: bound.point, how: "read-only".into() });
            }
            Some(bound) if bound.device == staged.device && bound.is_read_only() == read_only => {
                return Ok(());
            }
            // It is of an earlier stage, or was read-only in a vendor's namespace alone.
            Some(_) => remote::unmount(target)?,
            None if staged.is_read_only() && !read_only => {
                return Err(Fault::OtherMode { path: staged.point.clone(), how: "read-only".into() });
            }
            None => {}
        }
        let point = target.to_owned();
        self.work_on(staged, move |staged| mount::bind_folder(&staged, &point, read_only))
            .inspect_err(|_| abandon(target))
    }

    /// Waits for `work` for as long as the share goes on answering.
    fn work_on(&self, mount: &Mount, work: impl FnOnce(Mount) -> Result<()> + Send + 'static) -> Result<()> {
        let its_own = mount.clone();
        let errand = Errand::start(move || work(its_own))?;
        loop {
            if let Some(outcome) = errand.wait(ANSWER_WITHIN)? {
                return outcome;
            }
            if !matches!(self.probes.health(mount)?, Health::Live(_)) {
                return Err(Fault::Hung(mount.source.clone()));
            }
        }
    }
}

fn mount_of(point: &Path, address: &ShareAddress) -> Result<Option<Mount>> {
    match MountTable::read()?.at(point) {
        Some(mount) if !remote::is_source_of(&mount.source, address) => {
            Err(Fault::Occupied { path: point.into(), mounted: mount.describe() })
        }
        mount => Ok(mount.cloned()),
    }
}

/// Without its folder, nothing can take the place for the share, and a mount that was given up on cannot land there.
fn abandon(point: &Path) {
    if let Err(fault) = clear(point) {
        tracing::warn!(%fault, "cannot clean up after a failed mount");
    }
}
