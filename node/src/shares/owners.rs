//! Who may use the files of a share.

use std::{
    fs::{self, File, Metadata, Permissions, ReadDir},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt, chown},
    },
    path::{Path, PathBuf},
};

use hawser_provider::Regrouping;
use rustix::fs::{Mode, OFlags};

use crate::fault::{Context, Result};

/// What kubelet adds for an `fsGroup`. New files take the group of a folder that has the set-group-ID bit.
const FOR_FILES: u32 = 0o660;
const FOR_FOLDERS: u32 = 0o2770;

pub(super) fn set_permissions(root: &Path, permissions: u32) -> Result<()> {
    let set = || {
        let now = fs::metadata(root)?.mode() & 0o7777;
        let wanted = now & !0o777 | permissions;
        if wanted == now { Ok(()) } else { fs::set_permissions(root, Permissions::from_mode(wanted)) }
    };
    set().or_cannot(|| format!("give the share the permissions {permissions:04o}"))
}

/// Hands every file to `group`, as kubelet does on a disk. The root comes last, so that a run which is cut short is
/// made again. A server that squashes root refuses, which kubelet also puts up with.
pub(super) fn regroup(root: &Path, group: u32, when: Regrouping) -> Result<()> {
    let root = Entry::open(root).or_cannot(|| format!("open {}", root.display()))?;
    if when == Regrouping::Never || (when == Regrouping::OnRootMismatch && root.belongs_to(group)) {
        return Ok(());
    }
    match walk(root, group) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            tracing::warn!(%error, group, "the server does not let root apply the pod's fsGroup");
            Ok(())
        }
        walked => walked.or_cannot(|| format!("hand the share's files to group {group}")),
    }
}

fn walk(root: Entry, group: u32) -> io::Result<()> {
    let mut folders: Vec<(ReadDir, Entry)> = vec![(fs::read_dir(root.path())?, root)];
    while let Some((children, folder)) = folders.last_mut() {
        let outcome = match children.next() {
            Some(child) => child.and_then(|child| Entry::open(&child.path())).and_then(|child| {
                if child.metadata.is_dir() {
                    folders.push((fs::read_dir(child.path())?, child));
                    Ok(())
                } else {
                    child.hand_to(group)
                }
            }),
            None => {
                let outcome = folder.hand_to(group);
                folders.pop();
                outcome
            }
        };
        match outcome {
            // Pods on other nodes go on working.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {
            }
            other => other?,
        }
    }
    Ok(())
}

/// A file that is held open, so that a pod cannot swap it for a link to one of the node's.
struct Entry {
    file: File,
    metadata: Metadata,
}

impl Entry {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::from(rustix::fs::open(
            path,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
        Ok(Self { metadata: file.metadata()?, file })
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    fn wanted_mode(&self) -> u32 {
        self.metadata.mode() | if self.metadata.is_dir() { FOR_FOLDERS } else { FOR_FILES }
    }

    fn belongs_to(&self, group: u32) -> bool {
        self.metadata.gid() == group && self.metadata.mode() == self.wanted_mode()
    }

    fn hand_to(&self, group: u32) -> io::Result<()> {
        if self.metadata.is_symlink() || self.belongs_to(group) {
            return Ok(());
        }
        chown(self.path(), None, Some(group))?;
        fs::set_permissions(self.path(), Permissions::from_mode(self.wanted_mode() & 0o7777))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_group_gets_every_file_but_nothing_that_a_link_leads_to() {
        let scratch = tempfile::tempdir().unwrap();
        let [root, folder, file, outside] =
            ["s", "s/d", "s/d/f", "secret"].map(|name| scratch.path().join(name));
        let mode = |path: &Path| path.metadata().unwrap().mode() & 0o7777;
        let make = |path: &Path| {
            fs::write(path, "").unwrap();
            set_permissions(path, 0o400).unwrap();
        };
        fs::create_dir_all(&folder).unwrap();
        set_permissions(&folder, 0o705).unwrap();
        make(&file);
        make(&outside);
        symlink(&outside, root.join("to-file")).unwrap();
        symlink(scratch.path(), root.join("to-folder")).unwrap();
        let group = root.metadata().unwrap().gid();
        let after = |when| regroup(&root, group, when).map(|()| mode(&file)).unwrap();

        assert_eq!([Regrouping::Never, Regrouping::OnRootMismatch].map(after), [0o400, 0o660]);
        assert_eq!([mode(&folder), mode(&outside)], [0o2775, 0o400]);
        make(&file);
        assert_eq!([Regrouping::OnRootMismatch, Regrouping::Always].map(after), [0o400, 0o660]);
    }
}
