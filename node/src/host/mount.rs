//! Mounting and unmounting, and the empty folders and files that mounts sit on.

use std::{
    ffi::CString,
    fs::{self, DirBuilder, OpenOptions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::{
    io::Errno,
    mount::{self, MountFlags, MountPropagationFlags, UnmountFlags},
};

use super::{Device, Mount, MountOptions, MountTable, patiently};
use crate::fault::{Context, Fault, Result};

/// `path` as the mount table would show it. Its last part is not looked at, since a dead mount there would fail.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let resolved = || Some(resolve_folder(path.parent()?).join(path.file_name()?));
    resolved().unwrap_or_else(|| path.into())
}

fn resolve_folder(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| resolve(path))
}

pub(crate) fn filesystem(device: &Device, fs_type: &str, options: &MountOptions, point: &Path) -> Result<()> {
    let failed = |cause: String| Fault::Mount {
        device: device.to_string(),
        fs_type: fs_type.into(),
        options: options.to_string(),
        cause,
    };
    let data = CString::new(options.for_filesystem.join(",")).map_err(|error| failed(error.to_string()))?;
    make_folder(point)?;
    let attempt = || mount::mount(&device.path, point, fs_type, options.flags, data.as_c_str());
    patiently(attempt, |outcome| *outcome != Err(Errno::BUSY)).map_err(|error| failed(explain(error)))
}

fn explain(error: Errno) -> String {
    match error {
        Errno::INVAL => "the kernel refuses an option or the superblock; the node's dmesg says which".into(),
        Errno::NODEV => "this node's kernel lacks the filesystem".into(),
        Errno::BUSY => "it is mounted elsewhere in another mode, or a program has it".into(),
        Errno::UCLEAN | Errno::BADMSG => "the filesystem is damaged; take a snapshot, then repair it".into(),
        other => other.to_string(),
    }
}

pub(crate) fn bind_folder(source: &Mount, point: &Path, read_only: bool) -> Result<()> {
    make_folder(point)?;
    if !read_only || source.is_read_only() {
        return bind(&source.point, point);
    }
    // A remount changes only this namespace's copy of a mount, and the host's would stay writable. So the mount
    // is made read-only out of sight, and then bound into place.
    let flags = MountOptions::parse(&[&source.options])?.flags | MountFlags::BIND | MountFlags::RDONLY;
    let scratch = tempfile::tempdir().or_cannot(|| "make a temporary folder".into())?;
    // Dropping it would delete recursively, through the mount.
    let scratch = resolve(&scratch.keep());
    let bound = bind(&source.point, &scratch).and_then(|()| {
        mount::mount_change(&scratch, MountPropagationFlags::PRIVATE)
            .and_then(|()| mount::mount_remount(&scratch, flags, ""))
            .or_cannot(|| format!("make a read-only view of {}", source.point.display()))?;
        bind(&scratch, point)
    });
    bound.and(clear(&scratch))
}

pub(crate) fn bind_device(device: &Device, point: &Path) -> Result<()> {
    point.parent().map_or(Ok(()), make_folder)?;
    let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o640).open(point);
    file.or_cannot(|| format!("create {}", point.display()))?;
    bind(&device.path, point)
}

fn bind(source: &Path, point: &Path) -> Result<()> {
    mount::mount_bind(source, point).or_cannot(|| format!("bind {} to {}", source.display(), point.display()))
}

pub(crate) fn make_folder(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(path)
        .or_cannot(|| format!("create {}", path.display()))
}

/// Unmounts all that is on `point`, and removes it. Its removal also ends the copies of those mounts that other
/// namespaces took. Nothing is unmounted lazily, and nothing that holds data is deleted.
pub(crate) fn clear(point: &Path) -> Result<()> {
    unmount_all(point)?;
    let removed = match fs::remove_dir(point) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => remove_empty_file(point),
        other => other,
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Err(Fault::Leftovers(point.into())),
        other => other.or_cannot(|| format!("remove {}", point.display())),
    }
}

fn remove_empty_file(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_file() && metadata.len() > 0 {
        return Err(ErrorKind::DirectoryNotEmpty.into());
    }
    fs::remove_file(path)
}

pub(crate) fn unmount_all(point: &Path) -> Result<()> {
    let table = MountTable::read()?;
    let (own, aliases): (Vec<_>, Vec<_>) =
        table.on_folder(point).into_iter().partition(|mount| mount.point == point);
    unmount_each(own)?;
    if aliases.is_empty() {
        return Ok(());
    }
    // Most went with those, and their paths may lead through folders that cannot be searched.
    let left = MountTable::read()?;
    unmount_each(aliases.into_iter().filter(|alias| left.iter().any(|mount| mount == *alias)).collect())
}

fn unmount_each(oldest_first: Vec<&Mount>) -> Result<()> {
    for mount in oldest_first.into_iter().rev() {
        // Something as brief as a statfs makes a mount busy.
        let attempt = || mount::unmount(&mount.point, UnmountFlags::NOFOLLOW);
        match patiently(attempt, |outcome| *outcome != Err(Errno::BUSY)) {
            // An earlier unmount propagated to this one.
            Ok(()) | Err(Errno::INVAL | Errno::NOENT) => {}
            Err(Errno::BUSY) => {
                let cause =
                    "it is busy. On the node, `fuser -vm` with that path shows who has files open".into();
                return Err(Fault::Io { action: format!("unmount {}", mount.point.display()), cause });
            }
            Err(error) => return Err(error).or_cannot(|| format!("unmount {}", mount.point.display())),
        }
    }
    Ok(())
}
