//! Mounts and unmounts shares by system call, so that the key is in no process's arguments.

use std::{
    ffi::CString,
    net::{IpAddr, Ipv6Addr, TcpStream, ToSocketAddrs},
    path::Path,
    time::Duration,
};

use hawser_provider::{Protocol, Share, ShareAddress};
use rustix::{io::Errno, mount::UnmountFlags};

use super::{ANSWER_WITHIN, SharedVolume, options};
use crate::{
    fault::{Context, Fault, Result},
    host::{self, Errand, MountTable},
};

/// Together they stay below kubelet's two minutes, so that the cause reaches the pod's events.
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const MOST_ADDRESSES: usize = 3;
const MOUNT_WITHIN: Duration = Duration::from_secs(60);

pub(super) fn mount(share: &Share, volume: &SharedVolume, point: &Path) -> Result<()> {
    let source = source(share)?;
    let options = options::complete(&volume.options, share, volume.group)?;
    let server = reach(&share.server, options::port(&options, &share.protocol)?)?;
    let data = CString::new(options::data(&options, &share.protocol, server)?)
        .map_err(|_| Fault::Invalid("a mount option has a control character".into()))?;
    let fs_type = if share.protocol == Protocol::Nfs { "nfs" } else { "cifs" };
    host::mount::make_folder(point)?;
    let (from, point, flags) = (source.clone(), point.to_owned(), options.flags);
    let errand = Errand::start(move || rustix::mount::mount(from, point, fs_type, flags, data.as_c_str()))?;
    errand.wait(MOUNT_WITHIN)?.ok_or_else(|| Fault::Hung(source.clone()))?.map_err(|error| Fault::Mount {
        device: source,
        fs_type: fs_type.into(),
        options: options.to_string(),
        cause: explain(error, &share.protocol),
    })
}

/// Mounts it out of sight, only to see that it can be.
pub(super) fn rehearse(share: &Share, volume: &SharedVolume) -> Result<()> {
    let scratch = tempfile::tempdir().or_cannot(|| "make a temporary folder".into())?;
    // Dropping it would delete recursively, through the mount.
    let scratch = host::mount::resolve(&scratch.keep());
    mount(share, volume, &scratch).and(clear(&scratch))
}

/// The first of the server's addresses that takes a connection. The kernel resolves no names, and would try a
/// silent address for minutes.
fn reach(server: &str, port: u16) -> Result<IpAddr> {
    let unreachable = |cause: String| Fault::Unreachable { server: server.into(), port, cause };
    let addresses = (server, port).to_socket_addrs().map_err(|error| unreachable(error.to_string()))?;
    let mut cause = "it has no address".into();
    for address in addresses.take(MOST_ADDRESSES) {
        match TcpStream::connect_timeout(&address, CONNECT_WITHIN) {
            Ok(_) => return Ok(address.ip()),
            Err(error) => cause = format!("{error} at {}", address.ip()),
        }
    }
    Err(unreachable(cause))
}

fn explain(error: Errno, protocol: &Protocol) -> String {
    match (error, protocol) {
        (Errno::ACCESS | Errno::KEYREJECTED | Errno::KEYEXPIRED, Protocol::Smb { .. }) => {
            "permission denied. The key is wrong, or the server does not admit this node".into()
        }
        (Errno::ACCESS | Errno::PERM, Protocol::Nfs) => {
            "permission denied. The server does not admit this node".into()
        }
        (Errno::NOENT | Errno::NXIO, _) => "the server has no such share or folder".into(),
        (Errno::NODEV, _) => "this node's kernel lacks the filesystem".into(),
        (Errno::INVAL, _) => "the kernel refuses an option; the node's dmesg says which".into(),
        (other, _) => format!("{other}; the node's dmesg may say more"),
    }
}

fn source(Share { protocol, server, path, .. }: &Share) -> Result<String> {
    let is_v6 = server.parse::<Ipv6Addr>().is_ok();
    if !is_v6
        && (server.is_empty() || !server.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)))
    {
        return Err(Fault::Invalid(format!(
            "the share's server {server:?} is neither a host name nor an address"
        )));
    }
    if path.contains(|c: char| c.is_control() || c == '\\')
        || path.split('/').any(|part| ["", ".", ".."].contains(&part))
    {
        return Err(Fault::Invalid(format!("the share's path {path:?} is not a plain path")));
    }
    Ok(match protocol {
        Protocol::Smb { .. } => format!("//{server}/{path}"),
        Protocol::Nfs if is_v6 => format!("[{server}]:/{path}"),
        Protocol::Nfs => format!("{server}:/{path}"),
    })
}

/// Whether a source in the mount table is this share.
pub(super) fn is_source_of(source: &str, address: &ShareAddress) -> bool {
    let is_server = |name: &str| {
        address
            .server
            .as_ref()
            .is_none_or(|server| server.eq_ignore_ascii_case(name.trim_matches(['[', ']'])))
    };
    if let Some((server, path)) = source.strip_prefix("//").and_then(|unc| unc.split_once('/')) {
        return is_server(server) && path.trim_matches('/').eq_ignore_ascii_case(&address.path);
    }
    source
        .split_once(":/")
        .is_some_and(|(server, path)| is_server(server) && path.trim_matches('/') == address.path)
}

/// Unmounts all that is on `point`, and removes it if it is empty.
pub(crate) fn clear(point: &Path) -> Result<()> {
    unmount(point)?;
    host::mount::clear(point)
}

/// Lazily, since a share has no detach to hold back, and the kernel still writes what is pending once the server
/// answers. Never by force, which would fail the I/O of every other pod on the share.
pub(super) fn unmount(point: &Path) -> Result<()> {
    for mount in MountTable::read()?.on_folder(point).into_iter().rev() {
        let path = mount.point.clone();
        let errand = Errand::start(move || {
            rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
        })?;
        match errand.wait(ANSWER_WITHIN)? {
            // An earlier unmount propagated to this one.
            Some(Ok(()) | Err(Errno::INVAL | Errno::NOENT)) => {}
            Some(Err(error)) => return Err(error).or_cannot(|| format!("unmount {}", mount.point.display())),
            None if MountTable::read()?.iter().any(|left| left == mount) => {
                return Err(Fault::Hung(mount.source.clone()));
            }
            None => {
                tracing::warn!(source = mount.source, "unmounted a share that may still have writes pending")
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nfs(server: &str, path: &str) -> Result<String> {
        let (server, path) = (server.into(), path.into());
        source(&Share {
            protocol: Protocol::Nfs,
            server,
            path,
            default_options: Vec::new(),
            permissions: None,
        })
    }

    #[test]
    fn a_server_and_a_path_stay_what_they_are() {
        assert_eq!(nfs("::1", "a/b c").unwrap(), "[::1]:/a/b c");
        for (server, path) in
            [("", "a"), ("h/x", "a"), ("h,ip=x", "a"), ("h", ""), ("h", "a/../b"), ("h", "a\\b")]
        {
            assert!(matches!(nfs(server, path), Err(Fault::Invalid(_))), "{server:?} {path:?}");
        }
    }

    #[test]
    fn a_mount_is_of_a_share_only_with_its_server_and_its_whole_path() {
        let at = |server: Option<&str>| ShareAddress { server: server.map(Into::into), path: "a/b".into() };
        for source in ["//H/A/b", "h:/a/b/"] {
            assert!(is_source_of(source, &at(Some("h"))) && is_source_of(source, &at(None)), "{source}");
        }
        assert!(is_source_of("[::1]:/a/b", &at(Some("::1"))));
        for source in ["//other/a/b", "//h/a", "//h/a/bc", "h:/A/b", "/dev/a/b", "tmpfs"] {
            assert!(!is_source_of(source, &at(Some("h"))), "{source}");
        }
    }
}
